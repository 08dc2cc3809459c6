"""Seeded photos of whole maize plants, grown or scanned, with every leaf's number and angle."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from anglecam_scale.imaging.resize import Pixels
from anglecam_scale.maize.collar import TURNED_DEG, Collar, Point
from anglecam_scale.scenes.camera import Camera, develop
from anglecam_scale.scenes.cereals import textures
from anglecam_scale.scenes.cereals.backdrops import laid_on, room, vegetation
from anglecam_scale.scenes.cereals.grown import grown_plant
from anglecam_scale.scenes.cereals.plants import Joint, Stalk, Variety, random_cereal
from anglecam_scale.scenes.cereals.scans import Scan
from anglecam_scale.scenes.geometry import UP, Array, Mesh, log_uniform, pick, unit
from anglecam_scale.scenes.maize import CollarScene
from anglecam_scale.scenes.rasteriser import random_lighting, rasterise

Move = Callable[[Array], Array]


def render_grown(
    seed: int,
    size: tuple[int, int],
    held_out: bool = False,
    backdrops: Sequence[Pixels] = (),
    young: bool = False,
) -> CollarScene:
    """One plant, or sometimes a few side by side. `size` is width and height."""
    rng = np.random.default_rng([seed, held_out, 9 if young else 7])
    green, camera = textures.random_green(rng), _camera(rng, size)
    variety = Variety(
        random_cereal(rng, False, held_out),
        textures.leaf_skin(rng, green),
        textures.stem_skin(rng, green),
    )
    count = pick(rng, {1: 8, 2: 1, 3: 1})
    meshes: list[Mesh] = []
    stalks = []
    for index in range(count):
        parts, stalk = grown_plant(rng, variety, young)
        points = np.concatenate([each.points.reshape(-1, 3) for each in parts])
        place = _placing(rng, camera, points, stalk, None, (index + 0.5) / count - 0.5, count == 1)
        meshes += [replace(each, points=place(each.points)) for each in parts]
        stalks.append(stalk.moved(place))
    frame = rasterise(meshes, camera, random_lighting(rng, rng.random() < 0.5, False))
    grey = np.full_like(frame.radiance, np.median(frame.radiance[frame.distance > 0]))
    pixels = develop(rng, frame, grey, camera.distance, night=False)
    drawn = (frame.distance > 0).astype(np.uint8)
    figure = np.dstack([pixels * drawn[..., None], 255 * drawn])
    return _scene("grown", camera, stalks, _photographed(rng, figure, backdrops))


def render_scan(
    seed: int,
    size: tuple[int, int],
    scan: Scan,
    backdrops: Sequence[Pixels] = (),
    turn_deg: float | None = None,
    whole: bool = False,
) -> CollarScene:
    """`turn_deg` is that of the plane of the leaves. `whole` keeps all of the stem in view."""
    rng = np.random.default_rng([seed, 8])
    camera = _camera(rng, size)
    place = _placing(rng, camera, scan.points, scan.stalk, turn_deg, 0, not whole)
    spots, depths = _in_pixels(camera, place(scan.points))
    spacing_px = np.linalg.norm(np.diff(place(np.outer([0, scan.spacing], UP)), axis=0))
    radius_px = rng.uniform(0.6, 1.5) * spacing_px * camera.unit_px
    figure = _dotted(spots, depths, scan.colours, max(1, round(radius_px)), size)
    if rng.random() < 0.5:  # as a surface through the points would look
        smooth = cv2.GaussianBlur(figure, (0, 0), 0.8 * radius_px).astype(np.float32)
        colours = 255 * smooth[..., :3] / (smooth[..., 3:] + 1e-3)
        figure[..., :3] = colours.clip(0, 255) * (figure[..., 3:] > 0)
    stalks = [scan.stalk.moved(place)]
    return _scene("scanned", camera, stalks, _photographed(rng, figure, backdrops))


def _camera(rng: Generator, size: tuple[int, int]) -> Camera:
    return Camera(rng.normal(-3, 6), rng.normal(0, 2.5), log_uniform(rng, 1.5, 6), *size)


def _placing(
    rng: Generator,
    camera: Camera,
    points: Array,
    stalk: Stalk,
    turn_deg: float | None,
    across: float,
    may_overflow: bool,
) -> Move:
    """Turns a plant, and fits it to the frame. `across` runs from −0.5 to 0.5."""
    if turn_deg is None:
        turn_deg = rng.normal(0, 15) if rng.random() < 0.65 else rng.uniform(-90, 90)
    leaves = np.array([(x.midrib[-1] - x.midrib[0]) @ [1, 1j, 0] for x in stalk.joints])
    plane = np.angle(np.sum(leaves**2)) / 2
    azimuth = np.radians(turn_deg) - plane + np.pi * rng.integers(2)
    turn = Rotation.from_rotvec(azimuth * UP).as_matrix()
    low, high = points[:, 2].min(), points[:, 2].max()
    stem = np.mean([stalk.foot, stalk.joints[-1].midrib[0]], axis=0)
    middle = np.array([*stem[:2], (low + high) / 2])
    frame = np.array([camera.width_px, camera.height_px]) / camera.unit_px
    fill = rng.uniform(0.4, 0.95) if rng.random() < 0.4 else rng.uniform(0.8, 0.95)
    if may_overflow and rng.random() < 0.25:
        fill = rng.uniform(1, 2.2)
    scale = fill * frame[1] / (high - low)
    slack = np.array([0.12 if across else 0.25, abs(1 - fill) / 2])
    x, y = frame * (slack * rng.uniform(-1, 1, 2) + [across, 0])
    return lambda some: scale * (some - middle) @ turn.T + [x, 0, y]


def _in_pixels(camera: Camera, points: Array) -> tuple[Array, Array]:
    spots, depths = camera.project(points)
    return (spots + 1) / 2 * [camera.width_px, camera.height_px], depths


def _dotted(
    spots: Array, depths: Array, colours: Array, radius_px: int, size: tuple[int, int]
) -> Pixels:
    """RGBA, with a disc for each point. The nearest ranks highest, and so covers the rest."""
    order = np.argsort(-depths)
    order = order[((spots[order] >= 0) & (spots[order] < size)).all(axis=1)]
    ranks = np.zeros(size[::-1], np.float32)
    columns, rows = spots[order].astype(int).T
    np.maximum.at(ranks, (rows, columns), np.arange(1, len(order) + 1, dtype=np.float32))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius_px + 1,) * 2)
    palette = np.zeros((len(order) + 1, 4), np.uint8)
    palette[1:, :3], palette[1:, 3] = colours[order], 255
    return palette[cv2.dilate(ranks, disc).astype(int)]


def _photographed(rng: Generator, figure: Pixels, photos: Sequence[Pixels]) -> Pixels:
    size = figure.shape[1], figure.shape[0]
    indoors = rng.random() < 0.4
    backdrop = room(rng, size) if indoors else vegetation(rng, photos, size)
    if not indoors and rng.random() < 0.25:
        backdrop = np.asarray(cv2.GaussianBlur(backdrop, (0, 0), rng.uniform(1, 5)))
    if rng.random() < 0.6:  # before a lit screen, a plant is little more than its outline
        gain = log_uniform(rng, 0.25 if backdrop.mean() > 180 else 0.65, 1.6)
        figure = np.asarray(cv2.multiply(figure, (*(gain * rng.normal(1, 0.08, 3)), 1)))
    photo = laid_on(figure, backdrop)
    return np.asarray(cv2.GaussianBlur(photo, (0, 0), rng.uniform(0.2, 0.9)))


def _scene(setting: str, camera: Camera, stalks: list[Stalk], pixels: Pixels) -> CollarScene:
    def shown(point: Array) -> Point:
        x, y = _in_pixels(camera, point)[0].tolist()
        return x, y

    def is_in_view(point: Point) -> bool:
        return 0 <= point[0] < camera.width_px and 0 <= point[1] < camera.height_px

    def collar(joint: Joint) -> Collar:
        junction, leaf, stem = map(shown, (joint.midrib[0], joint.midrib[-1], joint.stem))
        # Lengthened, since a leaf that points at the camera would say nothing of the plant's size.
        x, y = junction + math.dist(junction, stem) * unit(np.subtract(leaf, junction))
        turned = joint.turn_deg(camera.position) > TURNED_DEG
        return Collar(junction, (float(x), float(y)), stem, turned=turned)

    seen = [
        (joint, replace(collar(joint), stem_number=plant, leaf_number=number))
        for plant, stalk in enumerate(stalks, 1)
        for number, joint in enumerate(stalk.joints, 1)
        if is_in_view(shown(joint.midrib[0]))
    ]
    return CollarScene(
        pixels,
        setting,
        [each for _, each in seen],
        [],
        [joint.turn_deg(camera.position) for joint, _ in seen],
        [joint.angle_deg for joint, _ in seen],
        [foot for stalk in stalks if is_in_view(foot := shown(stalk.foot))],
        [collar(joint) for stalk in stalks for joint in stalk.emerging],
    )
