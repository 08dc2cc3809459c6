"""Leaf angles from geometry.

A blade's inclination is the area-weighted mean, over its surface, of the angle between the
normal and the vertical. Each visible blade or leaflet counts once, however large it looks and
however squarely it faces the camera.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from anglecam_scale.models.liad import NODES_DEG
from anglecam_scale.scenes.camera import Camera
from anglecam_scale.scenes.meshes import Mesh
from anglecam_scale.scenes.vectors import Array, unit

VISIBLE_SHARE = 0.35  # of the pixels that a blade would fill with nothing in its way
DISTINCT_LENGTH = 0.035  # in frame widths, were the blade turned to face the camera


@dataclass(frozen=True)
class Truth:
    angles_deg: Array  # of each visible blade
    lengths: Array  # of the same blades, in frame widths
    angle_map_deg: Array  # for each pixel, the inclination of its blade; NaN off the plant

    @property
    def mean_angle_deg(self) -> float:
        return float(self.angles_deg.mean()) if len(self.angles_deg) else float("nan")

    @property
    def distinct_leaves(self) -> int:
        return int(np.sum(self.lengths >= DISTINCT_LENGTH))

    @property
    def liad(self) -> Array:
        """Each blade is shared between its two nearest nodes, which keeps the mean exact."""
        shares = 1 - np.abs(self.angles_deg[:, None] - NODES_DEG) / NODES_DEG[1]
        return np.clip(shares, 0, None).sum(axis=0) / max(1, len(self.angles_deg))

    def patches(self, grid: int) -> tuple[Array, Array]:
        """Foliage cover, and the mean angle of that foliage (0 without any), on a square grid."""
        layers = np.dstack([np.isfinite(self.angle_map_deg), np.nan_to_num(self.angle_map_deg)])
        cells = cv2.resize(layers.astype(np.float32), (grid, grid), interpolation=cv2.INTER_AREA)
        return cells[..., 0], cells[..., 1] / np.maximum(cells[..., 0], 1e-6)


def measure(blades: Mesh | None, camera: Camera, blade_map: Array) -> Truth:
    if blades is None:
        return Truth(np.empty(0), np.empty(0), np.full(blade_map.shape, np.nan, np.float32))
    points = blades.points
    rows, columns = points.shape[1:3]
    facets = (
        np.cross(points[:, 1:, 1:] - points[:, :-1, :-1], points[:, 1:, :-1] - points[:, :-1, 1:])
        / 2
    )
    outline = blades.material.texture[..., 3].astype(np.float32) / 255
    facets *= cv2.resize(outline, (columns - 1, rows - 1), interpolation=cv2.INTER_AREA)[..., None]
    areas = np.linalg.norm(facets, axis=-1)
    slopes = np.degrees(
        np.arctan2(np.hypot(facets[..., 0], facets[..., 1]), np.abs(facets[..., 2]))
    )
    angles = (slopes * areas).sum(axis=(1, 2)) / areas.sum(axis=(1, 2))

    sight = unit(blades.centres - camera.position)
    magnification = camera.distance / camera.project(blades.centres)[1]
    facing = np.abs(np.einsum("nrci,ni->nrc", facets, sight)).sum(axis=(1, 2))
    off_axis = np.maximum(sight @ camera.axes[2], 1e-3)
    unhidden_px = facing * (magnification * camera.frame_px) ** 2 / off_axis
    seen_px = np.bincount(blade_map.ravel(), minlength=len(points) + 1)[1:]
    visible = seen_px > VISIBLE_SHARE * unhidden_px
    lengths = np.linalg.norm(points[:, -1].mean(axis=1) - points[:, 0].mean(axis=1), axis=1)
    angle_map = np.concatenate([[np.nan], angles]).astype(np.float32)[blade_map]
    return Truth(angles[visible], (lengths * magnification)[visible], angle_map)
