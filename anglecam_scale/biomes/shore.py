"""The nearest land to a point that a map leaves blank."""

import numpy as np
from numpy.typing import NDArray
from pyproj import Transformer
from scipy.spatial import KDTree

EARTH_RADIUS_KM = 6371.0
_SPACING_KM = 0.25
_FEWEST_POINTS, _MOST_POINTS = 100_000, 8_000_000

Floats = NDArray[np.float64]
Codes = NDArray[np.unsignedinteger]
# The two ends of each straight piece of the land's outline, as (n, 2), and the class inside it.
Edges = tuple[Floats, Floats, Codes]


class Shore:
    """Points along the outline, on a sphere: no projection, pole or date line bends a distance."""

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
