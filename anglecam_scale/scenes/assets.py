"""The CC0 scans and panoramas in the data folder."""

from functools import cache

import cv2
import numpy as np

from anglecam_scale.errors import UsageError
from anglecam_scale.locations import data_dir
from anglecam_scale.scenes.vectors import Array

PANORAMAS = (
    "bryanston_park_sunrise",
    "forest_slope",
    "hilly_terrain_01",
    "noon_grass",
    "phalzer_forest_01",
    "rainforest_trail",
)
HELD_OUT_PANORAMAS = ("chinese_garden", "rooitou_park")
BARKS = ("bark_oak_color_1k", "bark_willow_color_1k", "Bark001_2K-JPG_Color")
LEAF_SCANS = {"hornbeam": "LeafSet014", "ivy": "LeafSet017", "beech": "LeafSet024"}


def _read(name: str) -> Array:
    path = data_dir() / name
    pixels = cv2.imread(str(path), cv2.IMREAD_UNCHANGED) if path.is_file() else None
    if pixels is None:
        raise UsageError(f"Rendering needs {path}. docs/scenes.md lists the files and sources.")
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)


@cache
def panorama(name: str) -> Array:
    """Linear radiance, equirectangular."""
    return _read(f"panoramas/{name}_1k.hdr")


@cache
def bark(name: str) -> Array:
    pixels = cv2.resize(_read(f"textures/{name}.jpg"), (512, 512), interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)


@cache
def scanned_leaves(shape: str, size_px: int) -> list[Array]:
    """Each leaf of a scanned sheet as a square RGBA image, its base in the first row."""
    sheet = _read(f"textures/{LEAF_SCANS[shape]}_rgba.png")
    boxes = cv2.connectedComponentsWithStats((sheet[..., 3] > 127).astype(np.uint8))[2][1:]
    return [
        cv2.resize(sheet[y : y + h, x : x + w][::-1], (size_px,) * 2, interpolation=cv2.INTER_AREA)
        for x, y, w, h, area in boxes
        if area > 5000
    ]
