"""Seeded photos of maize, sorghum and wheat collars, whose angles are known exactly."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from numpy.random import Generator

from anglecam_scale.imaging.resize import Pixels
from anglecam_scale.maize.collar import TURNED_DEG, Collar, Point, prominence
from anglecam_scale.scenes.camera import Camera, Frame, develop
from anglecam_scale.scenes.cereals import textures
from anglecam_scale.scenes.cereals.backdrops import laid_on, vegetation, wall
from anglecam_scale.scenes.cereals.plants import Joint, Pose, Variety, cereal_plant, random_cereal
from anglecam_scale.scenes.geometry import Array, Mesh, log_uniform, pick, smooth_noise, unit
from anglecam_scale.scenes.rasteriser import random_lighting, rasterise
from anglecam_scale.scenes.surroundings import photo_view

SETTINGS = {
    "field": 2.2, "cluttered": 2.0, "close": 1.3, "masked": 1.2, "pasted": 2.4, "plain": 1.6,
    "whole": 0.3,
}  # fmt: skip
_MOST_TURN_DEG = 68.0  # past it, the leaf hides the stem or the stem the leaf
# The length of midrib that is measured, in frame widths.
_REACHES = {
    "field": (0.17, 0.55), "close": (0.55, 1.7), "masked": (0.55, 1.3),
    "plain": (0.08, 0.6), "whole": (0.045, 0.13), "bare": (0.3, 1.7),
    "cluttered": (0.08, 0.5),
}  # fmt: skip


@dataclass(frozen=True)
class CollarScene:
    pixels: Pixels
    setting: str
    collars: list[Collar]  # as the photo shows them, the main one first
    masks: list[Array]  # the stem and leaf around each collar
    turns_deg: list[float]  # of each leaf out of the picture's plane, from 0 to 90
    true_angles_deg: list[float]  # from the stem in space, which a turned leaf misrepresents
    feet: list[Point] = field(default_factory=list)  # of the stems, where those are in view
    emerging: list[Collar] = field(default_factory=list)  # neither right nor wrong to list


@dataclass(frozen=True)
class _Sighting:
    collar: Collar
    stem_px: float
    distance: float
    turn_deg: float
    true_angle_deg: float


def render_collars(
    seed: int,
    size: tuple[int, int] = (384, 512),
    setting: str | None = None,
    held_out: bool = False,
    turn_deg: float | None = None,
    backdrops: Sequence[Pixels] = (),
) -> CollarScene:
    """`size` is width and height. `setting` is one of SETTINGS, or "bare" for no collar in view.

    `held_out` has its own stream of seeds, and blade widths that no other scene has.
    `backdrops` are photos, one of which may stand behind the plants. In "cluttered" one always
    does, and "pasted" is a cut-out laid on one.
    """
    rng = np.random.default_rng([seed, held_out, 6])
    setting = setting or pick(rng, SETTINGS)
    drawn = "masked" if setting == "pasted" else setting
    while not (scene := _attempt(rng, size, drawn, held_out, turn_deg, backdrops)):
        pass
    return _pasted(rng, scene, backdrops) if setting == "pasted" else scene


def _pasted(rng: Generator, scene: CollarScene, photos: Sequence[Pixels]) -> CollarScene:
    """The cut-out at any size and place, and often with its stem at the frame's edge."""
    size = np.array(scene.pixels.shape[1::-1])
    kept = np.asarray(scene.pixels.any(axis=2) & (scene.pixels < 255).any(axis=2), np.uint8)
    corner, extent = np.array(cv2.boundingRect(kept)).reshape(2, 2)
    scale = min(log_uniform(rng, 0.17, 0.6) * size.max() / extent.max(), *(size / extent))
    collar = scene.collars[0]
    place = rng.random(2)
    if rng.random() < 0.35:
        place[0] = collar.leaf[0] < collar.junction[0]
    shift = place * (size - scale * extent) - scale * corner
    rgba = np.dstack([scene.pixels * kept[..., None], 255 * kept])
    small = cv2.resize(rgba, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    shift = shift.round()
    figure: Array = cv2.warpAffine(small, np.column_stack([np.eye(2), shift]), size.tolist())
    junction, leaf, stem = (
        tuple((scale * np.array(point) + shift).tolist())
        for point in (collar.junction, collar.leaf, collar.stem)
    )
    return replace(
        scene,
        pixels=laid_on(figure, vegetation(rng, photos, (int(size[0]), int(size[1])))),
        setting="pasted",
        collars=[replace(collar, junction=junction, leaf=leaf, stem=stem)],
        masks=[figure[..., 3] > 127],
    )


def _attempt(
    rng: Generator,
    size: tuple[int, int],
    setting: str,
    held_out: bool,
    turn_deg: float | None,
    backdrops: Sequence[Pixels],
) -> CollarScene | None:
    """None when the collar that was aimed at is hidden, or is not clearly the main one."""
    slender = rng.random() < {"plain": 0.6, "field": 0.12, "masked": 0.05}.get(setting, 0)
    green = textures.random_green(rng)
    variety = Variety(
        random_cereal(rng, slender, held_out),
        textures.leaf_skin(rng, green),
        textures.stem_skin(rng, green),
    )
    camera = Camera(rng.normal(0, 9), rng.normal(0, 4), log_uniform(rng, 1.0, 2.6), *size)
    pose = _pose(rng, camera, variety, setting, turn_deg)
    meshes, joints = cereal_plant(rng, variety, pose, subject=True)
    indoors = setting == "plain" or rng.random() < {"whole": 0.7, "bare": 0.3}.get(setting, 0)
    if not indoors and (setting != "cluttered" or rng.random() < 0.4):
        for neighbour in _neighbours(rng, camera, pose):
            more_meshes, more_joints = cereal_plant(rng, variety, neighbour, subject=False)
            meshes, joints = meshes + more_meshes, joints + more_joints

    def sightings(frame: Frame | None) -> list[_Sighting] | None:
        seen = [_sight(joint, camera, pose.scale, frame) for joint in joints]
        if setting == "bare":
            return None if any(seen) else []
        return _ranked(seen, size, clear_margin={"whole": 1, "cluttered": 0}.get(setting, 1.3))

    if sightings(None) is None:  # saves drawing the scene
        return None
    frame = rasterise(_in_view(meshes, camera), camera, random_lighting(rng, indoors, False))
    if (seen := sightings(frame)) is None:
        return None
    if setting == "cluttered" or (backdrops and rng.random() < (0.12 if indoors else 0.5)):
        backdrop = photo_view(vegetation(rng, backdrops, size), camera)
    else:
        backdrop = photo_view(
            wall(rng) if indoors else textures.far_field(rng, green, size), camera
        )
    focus = float(np.linalg.norm(pose.place - camera.position))
    pixels = develop(rng, frame, backdrop * log_uniform(rng, 0.4, 1.8), focus, night=False)

    masks = [
        collar_outline(each.collar, each.stem_px, pixels.shape)
        & (np.abs(frame.distance - each.distance) < pose.scale * variety.cereal.reach)
        for each in seen
    ]
    if setting == "masked":
        kept, seen = _cut_out(rng, seen, frame)
        if not seen:
            return None
        pixels[~kept] = 0 if rng.random() < 0.8 else 255
        masks = [mask & kept for mask in masks[: len(seen)]]
    return CollarScene(
        pixels,
        setting,
        [each.collar for each in seen],
        masks,
        [each.turn_deg for each in seen],
        [each.true_angle_deg for each in seen],
    )


def _pose(
    rng: Generator, camera: Camera, variety: Variety, setting: str, turn_deg: float | None
) -> Pose:
    reach = log_uniform(rng, *_REACHES[setting])
    upright = rng.random() < (0.35 if variety.cereal.slender else 0.7)
    angle = np.radians(rng.uniform(10, 60) if upright else rng.uniform(10, 160))
    if turn_deg is None:
        turn_deg = abs(rng.normal(0, 12)) if rng.random() < 0.82 else rng.uniform(25, 60)
    side = rng.choice([-1, 1])
    # The photographer frames the leaf, so a near stem ends up at the side of the picture.
    shift = min(reach, 0.9) * rng.uniform(0.1, 0.6) * np.array([-side, np.cos(angle)])
    half_frame = np.array([camera.width_px, camera.height_px]) / camera.unit_px / 2
    spot = np.clip(shift + rng.normal(0, 0.1, 2), -0.96 * half_frame, 0.96 * half_frame)
    if setting == "cluttered":
        spot = rng.uniform(-0.95, 0.95, 2) * half_frame
    if setting == "bare":
        spot = rng.uniform(0.7, 1.4) * unit(rng.normal(0, 1, 2))
    place = spot @ camera.axes[:2]
    sight = place - camera.position
    square_on = np.arctan2(sight[1], sight[0]) - side * np.pi / 2
    scale = reach / variety.cereal.reach
    azimuth = square_on + rng.choice([-1, 1]) * np.radians(turn_deg)
    lean = rng.normal(0, 0.1) if rng.random() < 0.85 else rng.uniform(-0.5, 0.5)
    return Pose(place, scale, azimuth, angle, lean, 0.8 / scale)


def _neighbours(rng: Generator, camera: Camera, pose: Pose) -> list[Pose]:
    poses = []
    for _ in range(rng.integers(1, 6)):
        farther = log_uniform(rng, 1.9, 4.5) if rng.random() < 0.85 else rng.uniform(1.0, 1.9)
        spot = farther * rng.uniform(-0.75, 0.75, 2)
        place = spot @ camera.axes[:2] + (farther - 1) * camera.distance * camera.axes[2]
        if np.linalg.norm((place - pose.place)[:2]) > 9 * pose.scale:
            angles = rng.uniform(0, 2 * np.pi), rng.uniform(0.25, 1.2), rng.normal(0, 0.1)
            poses.append(Pose(place, pose.scale, *angles, pose.span * farther))
    return poses


def _in_view(meshes: list[Mesh], camera: Camera) -> list[Mesh]:
    def shows(mesh: Mesh) -> bool:
        spots = camera.project(mesh.points.reshape(-1, 3)[::3])[0]
        return bool((spots.min(axis=0) < 1.3).all() and (spots.max(axis=0) > -1.3).all())

    return [mesh for mesh in meshes if shows(mesh)]


def _sight(joint: Joint, camera: Camera, radius: float, frame: Frame | None) -> _Sighting | None:
    """The joint as the camera sees it, if it does. Without a frame, nothing hides it."""
    size = np.array([camera.width_px, camera.height_px])
    spots, depths = camera.project(np.vstack([joint.midrib, joint.stem]))
    spots = (spots + 1) / 2 * size
    inside = np.logical_and.accumulate(((spots >= 0) & (spots < size)).all(axis=1)[:-1])
    if inside.sum() < 5:
        return None
    midrib, line = joint.midrib[inside], spots[:-1][inside]
    whole_px = np.linalg.norm(spots[-2] - spots[0])
    if np.linalg.norm(line[-1] - line[0]) < min(0.55 * whole_px, 0.3 * camera.unit_px):
        return None
    joint = Joint(midrib, joint.stem)
    turn_deg = joint.turn_deg(camera.position)
    distances = np.linalg.norm(midrib - camera.position, axis=1)
    if frame is not None:
        drawn = frame.distance[*line.astype(int).T[::-1]]
        if np.mean((drawn > 0) & (drawn < distances - 6 * radius)) > 0.3:
            return None
    if turn_deg > _MOST_TURN_DEG:
        return None
    upward = unit(spots[-1] - line[0])
    room = np.min((np.where(upward > 0, size, 0) - line[0]) / upward)
    stem = line[0] + upward * min(0.99 * room, np.linalg.norm(line[-1] - line[0]))
    junction, leaf, top = ((float(x), float(y)) for x, y in (line[0], line[-1], stem))
    return _Sighting(
        Collar(junction, leaf, top, turned=turn_deg > TURNED_DEG),
        2 * radius * camera.unit_px * camera.distance / depths[0],
        float(distances[0]),
        turn_deg,
        joint.angle_deg,
    )


def _ranked(
    seen: list[_Sighting | None], size: tuple[int, int], clear_margin: float
) -> list[_Sighting] | None:
    """The collars of the foreground, if the first is the most prominent by the margin."""
    main, *others = seen
    if main is None:
        return None
    near = [each for each in others if each and each.stem_px > 0.55 * main.stem_px]
    near.sort(key=lambda each: -prominence(each.collar, *size))
    if near and clear_margin * prominence(near[0].collar, *size) > prominence(main.collar, *size):
        return None
    return [main, *near]


def _cut_out(rng: Generator, seen: list[_Sighting], frame: Frame) -> tuple[Array, list[_Sighting]]:
    """What stays of the photo, and of its collars: the main one, as far as its midrib shows."""
    main = seen[0]
    if rng.random() < 0.8:
        kept = rough_cutout(rng, main.collar, main.stem_px, frame.distance.shape)
    else:
        kept = collar_outline(main.collar, main.stem_px, frame.distance.shape)
        kept &= (frame.distance > 0) & (frame.distance < 1.35 * main.distance)
    junction, leaf, stem = np.array([main.collar.junction, main.collar.leaf, main.collar.stem])
    shares = np.linspace(0.3, 1, 15)
    x, y = (junction + shares[:, None] * (leaf - junction)).astype(int).T
    if kept[y, x].sum() < 3:
        return kept, []
    share = shares[kept[y, x]].max()
    leaf, stem = (tuple((junction + share * (end - junction)).tolist()) for end in (leaf, stem))
    return kept, [replace(main, collar=replace(main.collar, leaf=leaf, stem=stem))]


def collar_outline(collar: Collar, stem_px: float, shape: tuple[int, ...]) -> Array:
    """A generous polygon around the stem and the base of the blade, as a mask."""
    junction, leaf, stem = np.array([collar.junction, collar.leaf, collar.stem])
    corners = np.array([leaf, stem, junction - 0.4 * (stem - junction)])
    hull = corners.round().astype(np.int32)
    mask = np.zeros(shape[:2], np.uint8)
    cv2.fillConvexPoly(mask, hull, (1,))
    cv2.polylines(mask, [hull], True, (1,), int(np.clip(2.2 * stem_px, 1, 2000)))
    return mask.astype(bool)


def rough_cutout(rng: Generator, collar: Collar, stem_px: float, shape: tuple[int, ...]) -> Array:
    """A ragged wedge that hugs the blade's underside, and keeps anything from a sliver of stem."""
    junction, leaf, stem = np.array([collar.junction, collar.leaf, collar.stem])
    along, up = unit(leaf - junction), unit(stem - junction)
    outward = unit(along - up * (along @ up))
    under = outward * (along @ up) - up * (along @ outward)
    reach = float(np.linalg.norm(leaf - junction)) * rng.uniform(0.38, 1.1)
    margins = np.maximum(rng.uniform(0.02, 0.3, 3), rng.normal(0, 0.3)) * stem_px
    tip = junction + reach * along + margins[0] * under
    foot = junction + up * reach * (0.12 - min(1.2, rng.exponential(0.45)))
    # The other sides follow a box, as a segmentation model's do, and so tell nothing of the stem.
    back = junction[0] - np.sign(outward[0]) * stem_px * rng.uniform(0.2, 1.3)
    top = min(tip[1], junction[1] - 0.4 * reach)
    corners = [tip, junction + margins[1] * under, foot + margins[2] * outward]
    corners += [[back, foot[1]], [back, top], [(tip[0] + back) / 2, top]]
    outline = np.array(corners) + rng.normal(0, 0.025 * reach, (6, 2))
    mask = np.zeros(shape[:2], np.float32)
    cv2.fillPoly(mask, [outline.round().astype(np.int32)], (1,))
    blur = 2 * int(0.03 * reach) + 3
    ragged = cv2.resize(smooth_noise(rng, int(rng.integers(25, 70)), 128), shape[1::-1])
    return cv2.blur(mask, (blur, blur)) * (1 + rng.uniform(0, 0.2) * ragged) > 0.45
