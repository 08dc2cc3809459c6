"""Which of a source's photos a user wants."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

OPEN_LICENCES = (
    "CC0",
    "PD",
    "CC-BY",
    "CC-BY-SA",
    "CC-BY-ND",
    "CC-BY-NC",
    "CC-BY-NC-SA",
    "CC-BY-NC-ND",
)


def _words(value: Any) -> Any:
    """One word, or several with commas between them, counts as a list."""
    items = [value] if isinstance(value, str | int | float) else value
    if not isinstance(items, list | tuple):
        return value
    words = (" ".join(word.split()) for item in items for word in str(item).split(","))
    return [word for word in words if word]


def _codes(value: Any) -> Any:
    return [word.upper().replace(" ", "-").replace("_", "-") for word in _words(value)]


def _grades(value: Any) -> Any:
    return [code.lower().replace("-", "_") for code in _codes(value)]


Words = Annotated[tuple[str, ...], BeforeValidator(_words)]
Grades = Annotated[tuple[Literal["research", "needs_id", "casual"], ...], BeforeValidator(_grades)]
Codes = Annotated[tuple[str, ...], BeforeValidator(_codes)]
Box = Annotated[tuple[float, float, float, float], BeforeValidator(_words)]


class Selection(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    taxon: Words = ()  # none means all plants
    limit: int | None = Field(None, gt=0)
    seed: int = 0
    target: int | None = Field(None, gt=0)
    bbox: Box | None = None  # west, south, east, north; west > east crosses the 180th meridian
    country: Codes = ()
    place_id: int | None = None
    since: date | None = None
    until: date | None = None
    quality_grade: Grades = ()
    licence: Codes = ()  # none means every open licence; ANY switches the filter off
    include_cultivated: bool = False
    include_specimens: bool = False
    include_leafless: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.since and self.until and self.since > self.until:
            raise ValueError(f"since ({self.since}) is after until ({self.until})")
        if self.bbox:
            west, south, east, north = self.bbox
            if not (-90 <= south <= north <= 90 and abs(west) <= 180 and abs(east) <= 180):
                raise ValueError("bbox is west,south,east,north in degrees, such as 5,47,15,55")
        if unknown := set(self.licence) - {*OPEN_LICENCES, "ANY"}:
            raise ValueError(f"licence {min(unknown)} is not any or {', '.join(OPEN_LICENCES)}")
        if any(len(code) != 2 for code in self.country):
            raise ValueError("country takes two-letter ISO codes, such as DE")
        return self
