"""A GBIF search, cut into parts that each fit under the cap on offsets.

A split whose parts add up is preferred, so that records with no year, say, are kept. Where none
does, overlapping splits are read, and search.py checks the distinct keys against GBIF's count.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date

from anglecam_scale.sources.gbif import api
from anglecam_scale.sources.json_api import Json

# Every record has a dataset. Any other field can be empty, and no search finds an empty field,
# so a cut is only taken as whole when its parts add up.
FACETS = ("datasetKey", "year", "month", "country", "basisOfRecord", "day", "speciesKey")
FACET_LIMIT = 5000
MICRODEGREES = 1_000_000  # GBIF rounds coordinates to these
# The lowest and highest value of a field in whole steps, and the steps in one unit.
RANGES = {
    "year": (1000, date.today().year + 1, 1),
    "month": (1, 12, 1),
    "decimalLatitude": (-90 * MICRODEGREES, 90 * MICRODEGREES, MICRODEGREES),
    "decimalLongitude": (-180 * MICRODEGREES, 180 * MICRODEGREES, MICRODEGREES),
}


@dataclass(frozen=True)
class Part:
    query: Json
    count: int


class Partition:
    def __init__(self, summarise: Callable[[Json], Json]) -> None:
        """`summarise` gives a search's `count`, and its `facet` as a count for each value."""
        self.summarise = summarise
        self.exact = True  # false once records may be in no part, or in two

    def part(self, query: Json) -> Part:
        return Part(query, self.summarise(query)["count"])

    def leaves(self, part: Part) -> Iterator[Part]:
        if part.count <= api.OFFSET_CAP:
            yield part
        elif pieces := self._whole_cut(part):
            for piece in pieces:
                yield from self.leaves(piece)
        else:
            # Between them, the head and the cuts that miss some records may still find all.
            self.exact = False
            yield Part(part.query, api.OFFSET_CAP)
            for pieces in self._cuts(part):
                for piece in pieces:
                    yield from self._plain_leaves(piece)

    def locate(self, part: Part, position: int) -> tuple[Part, int]:
        """The leaf and offset of a record, cutting only the parts on the way to it."""
        if part.count <= api.OFFSET_CAP:
            return part, position
        pieces = self._whole_cut(part) or max(self._cuts(part), key=_total, default=[])
        if not pieces:
            return Part(part.query, api.OFFSET_CAP), position % api.OFFSET_CAP
        position = position * _total(pieces) // part.count
        for piece in pieces:
            if position < piece.count:
                break
            position -= piece.count
        return self.locate(piece, position)

    def _plain_leaves(self, part: Part) -> Iterator[Part]:
        """Follows the best cut alone, since trying every cut at every depth has no useful end."""
        pieces = []
        if part.count > api.OFFSET_CAP:
            pieces = self._whole_cut(part) or max(self._cuts(part), key=_total, default=[])
        if not pieces:
            yield Part(part.query, min(part.count, api.OFFSET_CAP))
        for piece in pieces:
            yield from self._plain_leaves(piece)

    def _whole_cut(self, part: Part) -> list[Part]:
        return next((cut for cut in self._cuts(part) if _total(cut) >= part.count), [])

    def _cuts(self, part: Part) -> Iterator[list[Part]]:
        """Each way to cut `part` into smaller ones."""
        for cut in self._attempts(part):
            cut = [piece for piece in cut if piece.count]
            if cut and all(piece.count < part.count for piece in cut):
                yield cut

    def _attempts(self, part: Part) -> Iterator[list[Part]]:
        for field in FACETS:
            yield self._by_facet(part, field)
        if "hasCoordinate" not in part.query:
            yield [self.part(part.query | {"hasCoordinate": has}) for has in (True, False)]
        for field in RANGES:
            yield self._by_halves(part, field)

    def _by_facet(self, part: Part, field: str) -> list[Part]:
        counts = self.summarise(part.query | {"facet": field, "facetLimit": FACET_LIMIT})["facet"]
        pieces = [Part(part.query | {field: value}, counts[value]) for value in sorted(counts)]
        if len(pieces) > 1 and self.part(pieces[0].query).count >= part.count:
            return []  # the server counts by this field but does not filter by it
        return pieces

    def _by_halves(self, part: Part, field: str) -> list[Part]:
        low, high, steps = RANGES[field]
        if field in part.query:
            ends = str(part.query[field]).split(",")
            low, high = (round(float(end) * steps) for end in (ends[0], ends[-1]))
        digits = len(str(steps)) - 1

        def between(first: int, last: int) -> Part:
            span = f"{first / steps:.{digits}f},{last / steps:.{digits}f}"
            return self.part(part.query | {field: span})

        while low < high:
            middle = (low + high) // 2
            lower, upper = between(low, middle), between(middle + 1, high)
            if bool(lower.count) == bool(upper.count):
                return [lower, upper]
            low, high = (low, middle) if lower.count else (middle + 1, high)
        return []


def _total(parts: list[Part]) -> int:
    return sum(part.count for part in parts)
