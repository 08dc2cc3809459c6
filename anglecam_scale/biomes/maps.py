"""A raster or polygons as plain arrays, which can be hashed, kept in a folder and looked up."""

import hashlib
import io
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import CRS, Transformer
from scipy.spatial import KDTree

_STRIP_ROWS = 256
EARTH_RADIUS_KM = 6371.0
_SPACING_KM = 0.25
_WORLDWIDE_KM = 10_000  # a map of all land is wider and taller than this
_FEWEST_POINTS, _MOST_POINTS = 100_000, 8_000_000

Floats = NDArray[np.float64]
Codes = NDArray[np.unsignedinteger]
# The two ends of each straight piece of the land's outline, as (n, 2), and the class inside it.
Edges = tuple[Floats, Floats, Codes]


class Shore:
    """The nearest land to a point that a map leaves blank.

    It holds points along the outline, on a sphere: no projection, pole or date line bends distance.
    They are about 250 m apart, so a point off an islet smaller than that may not find it.
    """

    def __init__(self, edges: Edges, from_degrees: Transformer, km_a_unit: float) -> None:
        starts, ends, codes = edges
        lengths = np.hypot(*(ends - starts).T)
        reached = lengths.cumsum()
        count = int(np.clip(reached[-1] * km_a_unit / _SPACING_KM, _FEWEST_POINTS, _MOST_POINTS))
        along = (np.arange(count) + 0.5) * (reached[-1] / count)
        edge = reached.searchsorted(along)
        short_of_end = ((reached[edge] - along) / lengths[edge])[:, None]
        x, y = (ends[edge] + short_of_end * (starts[edge] - ends[edge])).T
        longitude, latitude = from_degrees.transform(x, y, direction="INVERSE")
        on_earth = np.isfinite(longitude + latitude)
        points = _on_sphere(latitude[on_earth], longitude[on_earth])
        self._tree = KDTree(points, leafsize=64, balanced_tree=False)
        # The tree answers "none in reach" with the index after its last.
        self._codes = np.append(codes[edge[on_earth]], 0)

    def codes(self, latitude: Floats, longitude: Floats, within_km: float) -> Codes:
        _, nearest = self._tree.query(
            _on_sphere(latitude, longitude), distance_upper_bound=within_km
        )
        return self._codes[nearest]


def _on_sphere(latitude: Floats, longitude: Floats) -> Floats:
    north, east = np.radians(latitude), np.radians(longitude)
    return EARTH_RADIUS_KM * np.column_stack(
        [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
    )


class BiomeMap(ABC):
    """`codes` count from 1 into `names`; 0 is no biome. `crs` is WKT."""

    def __init__(self, **arrays: Any) -> None:
        self.arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        self._codes: Codes = self.arrays["codes"]
        self._crs = CRS(str(self.arrays["crs"]))
        self._from_degrees = Transformer.from_crs("EPSG:4326", self._crs, always_xy=True)

    def biomes(
        self,
        latitude: Floats,
        longitude: Floats,
        coast_km: float,
        coastal: NDArray[np.bool_] | bool = True,
    ) -> list[str | None]:
        """A `coastal` point that the map leaves blank takes the nearest land within `coast_km`."""
        x, y = self._from_degrees.transform(longitude, latitude)
        codes = np.zeros(len(latitude), self._codes.dtype)
        projected = np.isfinite(x) & np.isfinite(y)
        x, y = x[projected], y[projected]
        if self._crs.is_geographic:  # some maps run from 0° to 360°
            x = np.where((x < self._west) | (x >= self._west + 360), self._wrapped(x), x)
        codes[projected] = self._codes_at(x, y)
        blank = (codes == 0) & np.isfinite(latitude + longitude) & coastal
        if coast_km and blank.any():
            codes[blank] = self._shore.codes(latitude[blank], longitude[blank], coast_km)
        return np.array([None, *self.arrays["names"].tolist()], object)[codes].tolist()

    def is_regional(self) -> bool:
        return bool(np.ptp(self._outermost(), axis=0).min() * self._km_a_unit < _WORLDWIDE_KM)

    @cached_property
    def sha256(self) -> str:
        digest = hashlib.sha256()
        for name, array in sorted(self.arrays.items()):
            digest.update(f"{name} {array.dtype} {array.shape}".encode())
            digest.update(array.reshape(-1).view(np.uint8).data)
        return digest.hexdigest()

    def encoded(self) -> bytes:
        np.savez_compressed(file := io.BytesIO(), allow_pickle=False, **self.arrays)
        return file.getvalue()

    @staticmethod
    def decoded(data: bytes) -> "BiomeMap":
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            return (RasterMap if "transform" in arrays else PolygonMap)(**arrays)

    def _wrapped(self, x: Floats) -> Floats:
        return (x - self._west) % 360 + self._west

    @property
    def _km_a_unit(self) -> float:
        unit: float = self._crs.axis_info[0].unit_conversion_factor  # in radians or in metres
        return unit * (EARTH_RADIUS_KM if self._crs.is_geographic else 1e-3)

    @cached_property
    def _shore(self) -> Shore:
        return Shore(self._edges(), self._from_degrees, self._km_a_unit)

    @cached_property
    def _west(self) -> float:
        return float(self._outermost()[:, 0].min())

    @abstractmethod
    def _outermost(self) -> Floats:
        """Points, as (n, 2), among which are those at the map's limits."""

    @abstractmethod
    def _codes_at(self, x: Floats, y: Floats) -> Codes: ...

    @abstractmethod
    def _edges(self) -> Edges: ...


class RasterMap(BiomeMap):
    """`codes` is the grid, and the 3×3 `transform` takes (column, row, 1) to (x, y, 1)."""

    def _codes_at(self, x: Floats, y: Floats) -> Codes:
        cells = np.linalg.inv(self.arrays["transform"]) @ np.stack([x, y, np.ones_like(x)])
        (column, row, _), (height, width) = np.floor(cells), self._codes.shape
        inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
        codes = np.zeros(len(x), self._codes.dtype)
        codes[inside] = self._codes[row[inside].astype(int), column[inside].astype(int)]
        return codes

    def _outermost(self) -> Floats:
        height, width = self._codes.shape
        return self._place(np.array([0, 0, width, width]), np.array([0, height, 0, height]))

    def _edges(self) -> Edges:
        found = []
        for top in range(0, len(self._codes), _STRIP_ROWS):
            strip = self._codes[top : top + _STRIP_ROWS]
            above = min(top, 1)
            blank = self._codes[top - above : top + _STRIP_ROWS + 1] == 0
            blank = np.pad(blank, ((1 - above, 1), (1, 1)), constant_values=True)
            for down, right in ((-1, 0), (1, 0), (0, -1), (0, 1)):
                beside = blank[1 + down :, 1 + right :][: len(strip), : strip.shape[1]]
                row, column = np.nonzero(beside & (strip != 0))
                x, y = column + (right > 0), top + row + (down > 0)
                ends = self._place(x + abs(down), y + abs(right))
                found.append((self._place(x, y), ends, strip[row, column]))
        starts, ends, codes = map(np.concatenate, zip(*found, strict=True))
        return starts, ends, codes

    def _place(self, column: NDArray[np.intp], row: NDArray[np.intp]) -> Floats:
        return np.column_stack([column, row, np.ones(len(row))]) @ self.arrays["transform"][:2].T


class PolygonMap(BiomeMap):
    """`vertices`, `rings` and `polygons` are Shapely's ragged arrays, with a code a polygon."""

    @cached_property
    def _tree(self) -> shapely.STRtree:
        offsets = (self.arrays["rings"], self.arrays["polygons"])
        polygons = shapely.from_ragged_array(
            shapely.GeometryType.POLYGON, self.arrays["vertices"], offsets
        )
        shapely.prepare(polygons)
        return shapely.STRtree(polygons)

    def _codes_at(self, x: Floats, y: Floats) -> Codes:
        """Where polygons overlap, the first wins."""
        point, polygon = self._tree.query(shapely.points(x, y))
        within = shapely.intersects_xy(self._tree.geometries[polygon], x[point], y[point])
        first = np.full(len(x), len(self._codes))
        np.minimum.at(first, point[within], polygon[within])
        return np.append(self._codes, 0)[first]

    def _outermost(self) -> Floats:
        return self.arrays["vertices"]

    def _edges(self) -> Edges:
        vertices, rings = self.arrays["vertices"], self.arrays["rings"]
        codes = self._codes.repeat(np.diff(rings[self.arrays["polygons"]]))
        starts = np.delete(np.arange(len(vertices)), rings[1:] - 1)
        return vertices[starts], vertices[starts + 1], codes[starts]
