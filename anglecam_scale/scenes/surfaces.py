"""Painted textures that tile: ground, far thickets and walls."""

from functools import cache

import cv2
import numpy as np

from anglecam_scale.scenes.vectors import Array, smooth_noise

_SIZE_PX = 512
_BROWN, _STRAW, _GREEN, _GREY = (135, 105, 80), (175, 150, 115), (90, 125, 60), (140, 135, 128)

# Base colour (None is see-through), then layers of strokes: count, length, width, colour.
_RECIPES = {
    "litter": ((45, 35, 28), [(1800, 16, 9, _BROWN), (250, 45, 1, _STRAW), (250, 14, 8, _STRAW)]),
    "needles": ((55, 40, 30), [(5000, 26, 0, _BROWN), (900, 30, 0, _STRAW), (40, 14, 8, _GREY)]),
    "lawn": ((45, 55, 30), [(9000, 10, 0, _GREEN), (900, 12, 0, _STRAW)]),
    "weeds": ((35, 32, 22), [(900, 14, 8, _BROWN), (300, 40, 0, _STRAW), (1500, 7, 4, _GREEN)]),
    "soil": ((115, 100, 85), [(6000, 2, 2, _BROWN), (700, 4, 3, _GREY), (80, 25, 0, _STRAW)]),
    "thicket": (None, [(120, 110, 0, _BROWN), (9000, 5, 2, _GREEN)]),
    "brush": (None, [(700, 80, 0, _GREY), (80, 130, 1, _BROWN), (1200, 4, 2, _GREEN)]),
    "plaster": ((200, 200, 200), []),
    "bricks": ((150, 105, 90), [(4000, 3, 2, _BROWN)]),
    "boards": ((160, 140, 115), []),
}
GROUNDS = {"litter": 4, "needles": 2, "lawn": 2, "weeds": 3, "soil": 1.5}


@cache
def surface(name: str) -> Array:
    """8-bit RGBA."""
    rng = np.random.default_rng(list(_RECIPES).index(name))
    base, layers = _RECIPES[name]
    canvas = np.full((_SIZE_PX, _SIZE_PX, 4), (*base, 255) if base else (50, 65, 35, 0), np.uint8)
    clumps = smooth_noise(rng, 12, _SIZE_PX)
    for count, length, width, colour in layers:
        for x, y in rng.integers(_SIZE_PX, size=(count, 2)).tolist():
            if base is None and clumps[y, x] < rng.normal(-0.5, 0.4):
                continue
            axes = int(length * rng.uniform(0.4, 1.2)), round(width * rng.uniform(0.3, 1.2))
            shade = np.exp(rng.normal(0.12 * clumps[y, x], 0.25)) * rng.normal(1, 0.04, 3)
            paint = (*np.clip(shade * colour, 0, 255).tolist(), 255)
            turn = rng.uniform(0, 180)
            if width > 3:
                cv2.ellipse(canvas, (x + 1, y + 2), axes, turn, 0, 360, (25, 20, 15, 255), -1)
            cv2.ellipse(canvas, (x, y), axes, turn, 0, 360, paint, -1)
    if name == "bricks":
        for row in range(0, _SIZE_PX, 32):
            canvas[row : row + 3, :, :3] = 185
            canvas[row : row + 32, (np.arange(_SIZE_PX) + row * 2) % 128 < 3, :3] = 185
    if name == "boards":
        canvas[:, np.arange(_SIZE_PX) % 64 < 3, :3] = 50
    grain = 0.015 if name == "plaster" else 0.09
    mottle = 1 + grain * (smooth_noise(rng, 160, _SIZE_PX) + smooth_noise(rng, 20, _SIZE_PX))
    canvas[..., :3] = np.clip(canvas[..., :3] * mottle[..., None], 0, 255)
    return canvas
