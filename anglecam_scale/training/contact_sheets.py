"""Numbered contact sheets, for labelling photos and for comparing renders with them."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps


def contact_sheet(
    photos: Sequence[Path], captions: Sequence[str], columns: int = 3, cell_px: int = 366
) -> Image.Image:
    """The photos in reading order, upright, each with its caption in the corner."""
    rows = -(-len(photos) // columns)
    sheet = Image.new("RGB", (columns * cell_px, rows * cell_px))
    pen = ImageDraw.Draw(sheet)
    for index, (path, caption) in enumerate(zip(photos, captions, strict=True)):
        with Image.open(path) as photo:
            upright = ImageOps.exif_transpose(photo).convert("RGB")
        corner = (index % columns * cell_px, index // columns * cell_px)
        sheet.paste(ImageOps.contain(upright, (cell_px - 4, cell_px - 4)), corner)
        pen.text(corner, caption, "yellow", font_size=22, stroke_width=3, stroke_fill="black")
    return sheet
