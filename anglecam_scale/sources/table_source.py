"""What manifests and exports share: one table, on disk."""

from functools import cached_property
from pathlib import Path

from duckdb import DuckDBPyRelation

from anglecam_scale.errors import UsageError
from anglecam_scale.sources import cell_dates, cell_numbers, taxa
from anglecam_scale.sources.places import Place, content_hash
from anglecam_scale.sources.source import Request, Source
from anglecam_scale.sources.staging import materialised
from anglecam_scale.sources.tables import Header, Table


class TableSource(Source):
    def __init__(
        self, location: str, request: Request, place: Place, path: Path, header: Header
    ) -> None:
        super().__init__(location, request)
        self.place, self.path, self.header = place, path, header

    def snapshot(self) -> str:
        return content_hash(self.path)[:24]

    @cached_property
    def table(self) -> Table:
        table = Table(self.path, str(self.place), self.header, self.request)
        if not table.first_where("true"):
            raise UsageError(f"{self.place} has column names but no rows. Add a row a photo.")
        return table

    def with_settled_names(self, query: str) -> DuckDBPyRelation:
        """The records from a query, in which any `lineage` becomes `in_taxa`."""
        db = self.request.db
        records = taxa.settle_shared_photos(materialised(db.sql(query), db))
        if "lineage" not in records.columns:
            return records
        return taxa.mark_taxa(records, self.request.selection.taxon)

    def place_and_time(
        self, latitude: str | None, longitude: str | None, observed_on: str | None
    ) -> list[str]:
        """For a SELECT list, from those of the columns that the table has."""
        table, selected = self.table, []
        if latitude:
            selected.append(f"{cell_numbers.latitude(table, latitude)} AS latitude")
        if longitude:
            selected.append(f"{cell_numbers.longitude(table, longitude)} AS longitude")
        if observed_on:
            selected.append(cell_dates.date_and_month(table, observed_on))
        return selected
