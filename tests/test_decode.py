import io
import struct
import zlib
from datetime import date

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from photos import encoded, usable_jpeg
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from anglecam_scale.imaging import decode
from anglecam_scale.imaging.exif import Capture
from anglecam_scale.reasons import PhotoError

READERS = pytest.mark.parametrize("read", [decode.preview, decode.full])
# Four corners that tell every turn and mirror apart.
CORNERS = np.array([[[250, 20, 20], [20, 250, 20]], [[20, 20, 250], [240, 240, 240]]], np.uint8)
PICTURE = Image.fromarray(CORNERS.repeat(240, axis=0).repeat(320, axis=1))


def corners(decoded):
    side = len(decoded.pixels)
    return decoded.pixels[side // 4 :: side // 2, side // 4 :: side // 2].astype(int)


@READERS
@pytest.mark.parametrize(
    ("format", "mode"),
    [
        *((format, "RGB") for format in decode.FORMATS),
        *[("JPEG", "CMYK"), ("TIFF", "CMYK"), ("PNG", "RGBA"), ("WEBP", "RGBA")],
    ],
)
def test_every_format_gives_the_same_picture(read, format, mode):
    decoded = read(encoded(PICTURE.convert(mode), format))
    assert np.abs(corners(decoded) - CORNERS).max() <= 6
    assert decoded.longer_side_px == 640


@READERS
@pytest.mark.parametrize(
    ("format", "dtype", "white"),
    [("JPEG", "u1", 255), ("PNG", "u2", 65535), ("TIFF", ">u2", 4095), ("TIFF", "f4", 1)],
)
def test_grey_of_any_depth_keeps_its_tones(read, format, dtype, white):
    tones = np.array([[0.1, 0.4], [0.7, 1.0]])
    grey = (tones * white).astype(dtype).repeat(100, axis=0).repeat(100, axis=1)
    assert np.abs(corners(read(encoded(grey, format))) - 255 * tones[..., None]).max() <= 2


@READERS
def test_what_lies_under_transparency_is_not_seen(read):
    hidden = PICTURE.convert("RGBA")
    hidden.putalpha(0)
    assert (read(encoded(hidden, "PNG")).pixels == 255).all()


@READERS
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF"])
@pytest.mark.parametrize(
    ("orientation", "as_stored"),
    [(2, "FLIP_LEFT_RIGHT"), (3, "ROTATE_180"), (6, "ROTATE_90"), (8, "ROTATE_270")],
)
def test_orientation_is_applied_once(read, format, orientation, as_stored):
    tags = Image.Exif()
    tags[Base.Orientation] = orientation
    stored = PICTURE.reduce(4).transpose(Image.Transpose[as_stored])
    decoded = read(encoded(stored, format, exif=tags.tobytes()))
    assert np.abs(corners(decoded) - CORNERS).max() <= 8
    assert decoded.aspect == pytest.approx(4 / 3)


def with_tags(taken, gps):
    tags = Image.Exif()
    tags[Base.DateTime] = "2026:01:01 00:00:00"
    tags[IFD.Exif] = {Base.DateTimeOriginal: taken}
    names = GPS.GPSLatitudeRef, GPS.GPSLatitude, GPS.GPSLongitudeRef, GPS.GPSLongitude
    tags[IFD.GPSInfo] = dict(zip(names, gps, strict=True))
    return encoded(PICTURE, exif=tags)


def test_date_and_position_are_read():
    data = with_tags("2021:07:04 10:00:00", ("S", (33.0, 30.0, 0.0), "W", (70.0, 15.0, 0.0)))
    assert decode.preview(data).capture == Capture(date(2021, 7, 4), -33.5, -70.25)


@pytest.mark.parametrize("latitude", [0.0, 200.0])
def test_unset_or_impossible_tags_give_nothing(latitude):
    data = with_tags("0000:00:00 00:00:00", ("N", (latitude, 0.0, 0.0), "E", (0.0, 0.0, 0.0)))
    assert decode.preview(data).capture == Capture()


def png_claiming(width, height):
    data = bytearray(encoded(PICTURE, "PNG"))
    data[16:24] = struct.pack(">II", width, height)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)


@READERS
@pytest.mark.parametrize(
    ("reason", "data"),
    [
        ("empty", b""),
        ("not_an_image", b"<html>Not found</html>"),
        ("not_an_image", b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 99 99\n"),
        ("truncated", usable_jpeg()[:9000]),
        ("truncated", encoded(PICTURE, "PNG")[:-900]),
        ("too_large", png_claiming(13_000, 13_000)),
        ("too_large", png_claiming(100_000, 100_000)),
        ("too_small", encoded(PICTURE.resize((1, 1)), "GIF")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_has_a_reason(read, reason, data):
    with pytest.raises(PhotoError) as raised:
        read(data)
    assert raised.value.reason == reason


def test_the_quick_jpeg_path_gives_pillows_pixels():
    data = usable_jpeg()
    trailing = data + b"\0"  # which the quick path leaves to Pillow
    assert (
        np.abs(decode.preview(data).pixels - decode.preview(trailing).pixels.astype(int)).max() <= 1
    )


SMALL = [encoded(Image.open(io.BytesIO(usable_jpeg())).reduce(6), f) for f in decode.FORMATS]


@given(st.sampled_from(SMALL), st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255))))
@pytest.mark.filterwarnings("ignore")
def test_damage_gives_pixels_or_a_photo_error_and_nothing_else(data, changes):
    damaged = bytearray(data)
    for position, value in changes:
        damaged[position] = value
    try:
        assert decode.preview(bytes(damaged)).pixels.shape == (196, 196, 3)
    except PhotoError as error:
        assert error.detail


def test_a_small_photo_reaches_a_first_release_screen_as_it_did():
    photo = np.random.default_rng(0).integers(0, 256, (150, 200, 3), np.uint8)
    expected = cv2.resize(cv2.resize(photo, (280, 280)), (140, 140), interpolation=cv2.INTER_AREA)
    assert np.array_equal(decode.preview(encoded(photo, "PNG"), 140).pixels, expected)
