"""Points from a LAS or LAZ file: in metres, near the origin, with z up."""

import re
import struct
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import laspy
import lazrs
import numpy as np
from laspy.vlrs.known import GeoKeyDirectoryVlr, WktCoordinateSystemVlr
from numpy.typing import NDArray

from anglecam_scale.errors import UsageError
from anglecam_scale.monitoring import cloud_file

METRES_PER = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048}
MAX_POINTS = 50_000_000  # inside the box
_CHUNK_POINTS = 1_000_000
# GeoTIFF's keys, and EPSG's codes for units.
_MODEL_KEY, _LEVEL_UNIT_KEY, _HEIGHT_UNIT_KEY = 1024, 3076, 4099
_EPSG_METRES = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}
_GPS_EPOCH = datetime(1980, 1, 6, tzinfo=UTC) + timedelta(seconds=1e9)  # LAS's adjusted one
_LEAPS = [datetime(y, m, 1, tzinfo=UTC) for y, m in ((2012, 7), (2015, 7), (2017, 1))]
_LEAPS_BEFORE = 15
_DAMAGE = (laspy.LaspyException, lazrs.LazrsError, struct.error, OSError, ValueError, MemoryError)


class ScanError(UsageError):
    """One scan cannot be used. The others still are."""


@dataclass(frozen=True)
class Cloud:
    points: NDArray[np.float64]
    step_m: float  # to which the file rounds its coordinates
    time: datetime | None


def read_cloud(file: Path, box: tuple[float, ...] | None, units: str | None) -> Cloud:
    """`box` is the lowest x, y and z and then the highest, in the file's own coordinates."""
    try:
        with cloud_file.opened(file) as reader:
            return _read(reader, box, units)
    except _DAMAGE as error:
        raise ScanError(f"It is no whole LAS or LAZ file ({error}). Export it again.") from None


def _read(reader: laspy.LasReader, box: tuple[float, ...] | None, units: str | None) -> Cloud:
    header = reader.header
    step = header.scales * (METRES_PER[units] if units else _declared_metres(header))
    has_time = header.global_encoding.gps_time_type == laspy.header.GpsTimeType.STANDARD
    has_time &= "gps_time" in header.point_format.dimension_names
    too_many = ScanError(f"It has over {MAX_POINTS:,} points. Cut out the plant with --box.")
    if not box and header.point_count > MAX_POINTS:
        raise too_many
    parts, seconds = [np.empty((0, 3), np.int32)], []
    for chunk in reader.chunk_iterator(_CHUNK_POINTS):
        stored = np.c_[chunk.X, chunk.Y, chunk.Z]
        if box:
            places = stored * header.scales + header.offsets
            stored = stored[((places >= box[:3]) & (places <= box[3:])).all(axis=1)]
        parts.append(stored)
        if sum(map(len, parts)) > MAX_POINTS:
            raise too_many
        if has_time:
            seconds.append(np.median(chunk.gps_time))
    if not len(stored := np.concatenate(parts)):
        if not header.point_count:
            raise ScanError("It is empty.")
        extent = ",".join(f"{number:.10g}" for number in (*header.mins, *header.maxs))
        raise ScanError(f"None of its points is in the box. They span {extent}.")
    # The stored integers lose nothing to a map's offsets of millions of metres.
    points = (stored - stored.min(axis=0).astype(np.float64)) * step
    return Cloud(points, float(step.max()), _utc(float(np.median(seconds))) if seconds else None)


def _declared_metres(header: Any) -> NDArray[np.float64]:
    """The size of a unit of x, y and z. A file with no coordinate system is taken as metres."""
    level, height, is_flat = 1.0, None, True
    for record in (*header.vlrs, *(header.evlrs or [])):
        if isinstance(record, WktCoordinateSystemVlr):
            flat, *vertical = re.split(r"VERT_?CS|VERTCRS", record.string)
            is_flat = "PROJ" in flat or not re.search("GEO[GCD]", flat)
            level, height = _last_unit(flat) or 1.0, _last_unit("".join(vertical))
        elif isinstance(record, GeoKeyDirectoryVlr):
            keys = {key.id: key.value_offset for key in record.geo_keys}
            is_flat = keys.get(_MODEL_KEY) not in (2, 3)
            level = _EPSG_METRES.get(keys.get(_LEVEL_UNIT_KEY, 0), 1.0)
            height = _EPSG_METRES.get(keys.get(_HEIGHT_UNIT_KEY, 0))
    if not is_flat:
        raise ScanError("Its coordinates are degrees or Earth-centred. Export projected ones.")
    return np.array([level, level, height or level])


def _last_unit(wkt: str) -> float | None:
    sizes = re.findall(r'\b(?:LENGTH)?UNIT\["[^"]*",\s*([\d.]+)', wkt)
    return float(sizes[-1]) if sizes else None


def _utc(gps_seconds: float) -> datetime | None:
    # Files that were given no time hold zeros, or count from the start of the scan or week.
    if not 7 * 86400 < gps_seconds < 2e9:
        return None
    time = _GPS_EPOCH + timedelta(seconds=round(gps_seconds))
    return time - timedelta(seconds=_LEAPS_BEFORE + sum(time >= leap for leap in _LEAPS))
