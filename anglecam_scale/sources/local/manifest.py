"""A user's own list of photos, by file name or URL.

`filename` wins in a row that has both. In a list that is itself given by URL, it reaches only the
list's own folder and those under it.
"""

import hashlib
import os
import posixpath
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property

from duckdb import DuckDBPyRelation

from anglecam_scale.errors import UsageError
from anglecam_scale.fetching.policy import is_http
from anglecam_scale.progress import warn
from anglecam_scale.sources import licences, photo_urls, taxa
from anglecam_scale.sources.places import LocalPlace
from anglecam_scale.sources.source import EXTRA_PREFIX
from anglecam_scale.sources.table_source import TableSource
from anglecam_scale.storage import filesystems
from anglecam_scale.storage.filesystems import local_path
from anglecam_scale.tables import cells
from anglecam_scale.tables.database import identifier, stage
from anglecam_scale.tables.headers import header_key

# Each column, with the names that stand in for it when it is absent.
COLUMNS: dict[str, Sequence[str]] = {
    "filename": ("file", "filepath", "path"),
    "url": ("image_url", "photo_url"),
    "species": ("scientific_name",),
    "genus": (),
    "family": (),
    "latitude": cells.coordinate_names("latitude"),
    "longitude": cells.coordinate_names("longitude"),
    "coordinate_uncertainty_m": ("coordinate_uncertainty_in_meters",),
    "observed_on": ("event_date", "date"),
    "observation_id": (),
    "observer": (),
    "licence": ("license",),
    "attribution": (),
    "dataset_key": (),
}
NAMES = [name for column, others in COLUMNS.items() for name in (column, *others)]
PHOTO_NAMES = ("filename", *COLUMNS["filename"], "url", *COLUMNS["url"])

_IDS = ("observation_id", "observer", "dataset_key")
_FOOTER = "(?i)^(```|(grand )?totals?:?|sum)$"
# Extra columns by which photos are grouped or joined, and which so must keep their digits.
_NAMES_AN_ID = re.compile(
    r"(?i:(^|[\W_])(id|plot|plant|genotype|accession|barcode|key|code|tag|no|number))$|[a-z]I[dD]$"
)
# Three plain words are a subspecies only if they look Latin, unlike "Eastern white pine".
_EPITHET = r"[a-z][a-z-]+(?:a|ae|i|us|um|is|ns|or|x|es)"
_SUBSPECIES = (
    rf"^[A-Z][a-z]+ (?:[a-z]\S+ (?:.* )?(?:{taxa.INFRASPECIFIC_MARKS})(?:\. ?| )[a-z]"
    rf"|{_EPITHET} {_EPITHET}$)"
)


class Manifest(TableSource):
    kind = "manifest"

    def snapshot(self) -> str:
        state = [super().snapshot()]
        if self._lists_files:
            # Two spellings of one file would otherwise cancel out.
            total = "bit_xor(DISTINCT md5_number(concat_ws('|', uri, stamp)))"
            state += self.request.db.table(self._files).aggregate(total).fetchall()[0]
        return hashlib.sha256(str(state).encode()).hexdigest()[:24]

    def records(self) -> DuckDBPyRelation:
        table, found = self.table, self._columns
        filename, url = self._filename, table.verbatim(found["url"])
        table.leave_out(f"{filename} IS NULL AND {url} IS NULL", "with no filename or url")
        if not table.first_where("true"):
            raise UsageError(f"No row of {self.place} has a filename or url. Fill in one of them.")
        self._report_missing_files()
        if read_as := [f"{table.names[c]} as {name}" for c, name in self._stand_ins.items()]:
            warn(f"{self.place}: reading {', '.join(read_as)}.")
        # Each spelling of a licence or a name is worked out once.
        written, given = (f"{found[name] or 'NULL'}::VARCHAR" for name in ("licence", "species"))
        link = f"coalesce({filename}, {url})"
        facts = ", ".join(["line", *self._facts(), *self._extras()])
        return self.with_settled_names(f"""
            WITH spellings AS (
                SELECT written, {licences.normalised(table.text("written"))} AS licence
                FROM (SELECT DISTINCT {written} AS written FROM {table.name})
            ), cased AS (
                SELECT given, {taxa.species_cased("spaced")} AS typed
                FROM (SELECT given, {table.text("given")} AS spaced
                    FROM (SELECT DISTINCT {given} AS given FROM {table.name}))
            ), names AS MATERIALIZED (
                SELECT *, {taxa.genus_of("typed")} AS its_genus,
                    CASE WHEN regexp_matches(typed, '{_SUBSPECIES}')
                    THEN coalesce({taxa.binomial("typed")}, typed) ELSE typed END AS its_species
                FROM cased
            ), listed AS (
                SELECT {facts}, {filename} AS filename, {link} AS link, licence FROM {table.name}
                LEFT JOIN spellings ON written = {written} LEFT JOIN names ON given = {given}
            )
            SELECT coalesce(file.photo_id, {photo_urls.photo_id("link")}) AS photo_id,
                coalesce(file.uri, {photo_urls.uri("link", licences.is_open("licence"))}) AS uri,
                file.uri IS NOT NULL AS trusted,
                file.uri IS NULL AND {photo_urls.has_sizes("link")} AS has_sizes,
                file.stamp,
                listed.* EXCLUDE (line, filename, link{"" if found["licence"] else ", licence"})
            FROM listed LEFT JOIN {self._files} file USING (filename) ORDER BY line::BIGINT
        """)

    @property
    def _lists_files(self) -> bool:
        """Beside a URL, a column such as `path` may mean anything."""
        return self.header.has("filename") or not self.header.has("url", *COLUMNS["url"])

    @cached_property
    def _columns(self) -> dict[str, str | None]:
        found = {name: self.table.column(name, *others) for name, others in COLUMNS.items()}
        # Beside a column that is plainly the photo's URL, `url` is a page about it.
        found["url"] = self.table.column(*COLUMNS["url"]) or found["url"]
        found["filename"] = found["filename"] if self._lists_files else None
        return found

    @cached_property
    def _stand_ins(self) -> dict[str, str]:
        """The columns that are read under another name, with that name."""
        return {
            column: name
            for name, column in self._columns.items()
            if column and header_key(self.table.names[column]) not in (header_key(name), "license")
        }

    @property
    def _filename(self) -> str:
        cell = self.table.verbatim(self._columns["filename"])
        return f"if(regexp_matches({cell}, '{_FOOTER}'), NULL, {cell})"

    def _facts(self) -> list[str]:
        table, found = self.table, self._columns
        text = {name: table.text(column) for name, column in found.items()}
        text |= {name: table.label(found[name]) for name in _IDS}
        text["species"] = "its_species"
        text["family"] = taxa.capitalised(text["family"])
        text["genus"] = f"coalesce({taxa.capitalised(text['genus'])}, its_genus)"
        known = {**found, "genus": found["genus"] or found["species"]}
        facts = [f"{text[n]} AS {n}" for n in (*taxa.RANKS, *_IDS, "attribution") if known[n]]
        facts += self.place_and_time(found["observed_on"])
        if column := found["coordinate_uncertainty_m"]:
            facts.append(f"{cells.metres(table, column)} AS coordinate_uncertainty_m")
        if any(found[rank] for rank in taxa.RANKS):
            names = f"""['Plantae', {text["family"]}, {text["genus"]}, typed,
                split_part(typed, ' ', 1), {taxa.binomial("typed")}]"""
            facts.append(f"{names if self.request.selection.taxon else 'NULL'} AS lineage")
        return facts

    def _extras(self) -> Iterator[str]:
        table, found = self.table, self._columns
        used = set(found.values()) - set(self._stand_ins)
        if found["filename"]:
            used.discard(found["url"])
        taken: set[str] = set()
        for position, (column, name) in enumerate(table.names.items(), 1):
            if column in used or not (name or table.first_where(f"{column} IS NOT NULL")):
                continue
            if _NAMES_AN_ID.search(name):
                table.check_ids(column)
            # The user's ids need not be unique beside iNaturalist's or another list's.
            name = "manifest_photo_id" if header_key(name) == "photoid" else name
            name = name or f"column_{position}"
            while name.lower() in taken:
                name = f"{name}_{position}"
            taken.add(name.lower())
            value = f"nfc_normalize({column})" if table.is_text else column
            yield f"{value} AS {identifier(EXTRA_PREFIX + name)}"

    @cached_property
    def _files(self) -> str:
        """A table of the file names that are trusted. Any other is fetched as a URL, or fails."""
        return stage(self.request.db, ("filename", "photo_id", "uri", "stamp"), self._resolved())

    def _resolved(self) -> Iterator[tuple[str, str, str, str | None]]:
        if not self._columns["filename"]:
            return
        folder = self.place.parent
        # A cursor of its own reads the names while the connection stores the results.
        with self.request.db.cursor() as cursor:
            names = cursor.sql(f"SELECT DISTINCT {self._filename} FROM {self.table.name}")
            for batch in names.to_arrow_reader(10_000):
                for name in batch[0].to_pylist():
                    if name is None or is_http(name):
                        continue
                    if isinstance(folder, LocalPlace):
                        yield name, *_on_disk(folder.location, name)
                    elif relative := _below(name):
                        yield name, relative, folder.child(relative).location, None

    def _report_missing_files(self) -> None:
        gone = f"SELECT filename FROM {self._files} WHERE stamp IS NULL AND uri NOT LIKE '%://%'"
        if missing := self.table.first_where(f"{self._filename} IN ({gone})", self._filename):
            count, where, name = missing
            warn(
                f"{self.place}: files that do not exist: {count:,}, the first {name!r} on {where}. "
                "A filename is relative to the manifest's folder."
            )


def _on_disk(folder: str, name: str) -> tuple[str, str, str | None]:
    if "://" in name:
        if not (local := local_path(name)):
            return name, name, None
        name = str(local)
    # A list made on Windows or a Mac spells the same name with other slashes or accents.
    slashed = name.replace("\\", "/")
    spellings = (name, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD")))
    paths = [
        os.path.join(folder, os.fsdecode(spelling.encode(errors="surrogateescape")))  # noqa: PTH118 - Path is slow
        for spelling in dict.fromkeys(spellings)
    ]
    stamped = ((path, stamp) for path in paths if (stamp := filesystems.stamp(path)))
    path, stamp = next(stamped, (paths[0], None))
    relative = os.path.normpath(path)
    path = path if ".." in name else relative  # after a link, ".." is not the folder before it
    if not os.path.isabs(name) or relative.startswith(folder + os.sep):  # noqa: PTH117
        relative = os.path.relpath(path, folder)
    return filesystems.printable(relative.replace(os.sep, "/")), filesystems.uri(path), stamp


def _below(name: str) -> str | None:
    """A remote manifest may name what is in its own folder, and nothing else."""
    relative = posixpath.normpath(name.replace("\\", "/"))
    escapes = relative.startswith("/") or relative.split("/")[0] == ".."
    return None if escapes or "::" in name or ":/" in relative else relative
