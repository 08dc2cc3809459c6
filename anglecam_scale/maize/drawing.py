"""Collars drawn on their photo, for checking by eye."""

import math
from collections.abc import Sequence
from dataclasses import replace

from PIL import Image, ImageDraw, ImageFont

from anglecam_scale.imaging.drawing import fitted
from anglecam_scale.imaging.resize import Pixels
from anglecam_scale.maize.collar import Collar, Point, is_whole_plant
from anglecam_scale.progress import count

Box = tuple[float, float, float, float]

LONGER_SIDE_PX = 1200
# Told apart with any colour vision, and none is a leaf's green.
COLLAR, MIDRIB, STEM, TURNED = "#ffffff", "#ffd43b", "#4dc3ff", "#ff7ab8"
_OTHER_PLANT = "#b8b8b8"


def draw_collars(
    pixels: Pixels,
    collars: Sequence[Collar],
    longer_side_px: int = LONGER_SIDE_PX,
    note: str = "",
) -> Image.Image:
    """A collar that the photo is of is bold, with its angles under the photo. Others get labels."""
    photo, scale = fitted(pixels, longer_side_px), longer_side_px / max(pixels.shape[:2])
    pen, drawn = ImageDraw.Draw(photo), [_scaled(collar, scale) for collar in collars]
    is_whole = is_whole_plant(collars)
    thin, bold = (max(longer_side_px / share, 1) for share in (600, 240))
    _draw_stems(pen, drawn)
    for index, collar in reversed(list(enumerate(drawn))):
        _draw(pen, collar, thin if index or is_whole else bold)
    if is_whole or len(drawn) > 1:
        _label(pen, drawn, photo.size)
    return _captioned(photo, _caption(collars, note))


def _scaled(collar: Collar, scale: float) -> Collar:
    def at(point: Point) -> Point:
        return point[0] * scale, point[1] * scale

    stem = collar.stem and at(collar.stem)
    return replace(collar, junction=at(collar.junction), leaf=at(collar.leaf), stem=stem)


def _draw_stems(pen: ImageDraw.ImageDraw, collars: list[Collar]) -> None:
    """A hairline ties the collars that were numbered together."""
    for number in {collar.stem_number for collar in collars if collar.stem_number}:
        own = sorted((x.leaf_number or 0, x.junction) for x in collars if x.stem_number == number)
        pen.line([junction for _, junction in own], COLLAR if number == 1 else _OTHER_PLANT)


def _draw(pen: ImageDraw.ImageDraw, collar: Collar, width: float) -> None:
    # A small collar must stay visible under its own mark.
    width = max(min(width, collar.reach_px / 8), 1)
    junction, radius = collar.junction, 2.5 * width
    for end, colour in ((collar.stem, STEM), (collar.leaf, TURNED if collar.turned else MIDRIB)):
        if end is not None:
            pen.line([junction, end], "black", math.ceil(width) + 2)
            pen.line([junction, end], colour, math.ceil(width))
    pen.circle(junction, radius + 1, outline="black", width=math.ceil(width / 2) + 2)
    pen.circle(junction, radius, outline=COLLAR, width=math.ceil(width / 2))


def _label(pen: ImageDraw.ImageDraw, collars: list[Collar], size: tuple[int, int]) -> None:
    """Each stands beyond its leaf's end, or in the nearest free place, with a line to it."""
    text_px = max(max(size) // 64, 8)
    font, taken = ImageFont.load_default(text_px), [_box(x.junction, 8, 8) for x in collars]
    labels = []
    for collar in sorted(collars, key=lambda x: (x.stem_number or 0, -x.junction[1])):
        words, (x, y) = _words(collar), collar.leaf
        width, height = font.getlength(words) + text_px / 2, 1.3 * text_px
        side = math.copysign(1, x - collar.junction[0])
        places = [
            (
                min(
                    max(x + side * (text_px + (column + 0.5) * width), width / 2),
                    size[0] - width / 2,
                ),
                min(max(y + row * height / 2, height / 2), size[1] - height / 2),
            )
            for column in range(3)
            for row in range(-12, 13)
        ]
        places.sort(key=lambda place: math.dist(place, collar.leaf))
        free = (p for p in places if not any(_overlap(_box(p, width, height), b) for b in taken))
        place = next(free, places[0])
        taken.append(box := _box(place, width, height))
        colour = TURNED if collar.turned else COLLAR
        colour = _OTHER_PLANT if (collar.stem_number or 1) > 1 else colour
        pen.line([collar.leaf, (place[0] - side * width / 2, place[1])], colour)
        labels.append((box, place, words, colour))
    for box, place, words, colour in labels:  # over every line
        pen.rectangle(box, "black")
        pen.text(place, words, colour, font, anchor="mm")


def _words(collar: Collar) -> str:
    angle = collar.angle_from_stem_deg
    words = f"{collar.angle_from_horizontal_deg if angle is None else angle:.0f}°"
    words = f"{collar.leaf_number}: {words}" if collar.leaf_number else words
    stem = f"stem {collar.stem_number}, " * ((collar.stem_number or 1) > 1)
    return stem + words + " turned" * bool(collar.turned)


def _box(centre: Point, width: float, height: float) -> Box:
    x, y = centre
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _overlap(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def _caption(collars: Sequence[Collar], note: str) -> list[str]:
    if not collars:
        return ["no collar", note]
    collar = collars[0]
    if is_whole_plant(collars):
        own = sum(each.stem_number == collar.stem_number for each in collars)
        starts = {True: "the foot", False: "the frame's edge", None: "the lowest found (check)"}
        start = starts[collar.from_foot]
        return [f"{count(own, 'collar')}, numbered from {start}", note or "angles from the stem"]
    angles = f"{collar.angle_from_horizontal_deg:.1f}° from the horizontal"
    if collar.angle_from_stem_deg is not None:
        angles = f"{collar.angle_from_stem_deg:.1f}° from the stem, {angles}"
    return [
        angles,
        (note or f"confidence {collar.confidence:.2f}") + ", turned" * bool(collar.turned),
    ]


def _captioned(photo: Image.Image, lines: list[str]) -> Image.Image:
    text_px = max(min(photo.width // 25, max(photo.size) // 36), 6)
    page = Image.new("RGB", (photo.width, photo.height + round(3.1 * text_px)))
    page.paste(photo)
    corner = (text_px // 2, photo.height + text_px // 3)
    font = ImageFont.load_default(text_px)
    ImageDraw.Draw(page).text(corner, "\n".join(lines), "white", font, spacing=text_px // 4)
    return page
