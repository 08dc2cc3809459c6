"""iNaturalist's monthly open data: the bucket, a mirror, loose files or the bundle."""

import json
import shutil
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from duckdb import DuckDBPyRelation

from anglecam_scale.errors import UnavailableError, UsageError
from anglecam_scale.progress import reporting, warn
from anglecam_scale.sources import licences, taxa
from anglecam_scale.sources.inat import open_data_files, plant_catalogue
from anglecam_scale.sources.inat.open_data_files import OpenDataFiles
from anglecam_scale.sources.inat.plant_catalogue import scan
from anglecam_scale.sources.photo_urls import BUCKET_URL, is_bucket, mirror_root
from anglecam_scale.sources.places import LocalPlace, WebPlace, locate
from anglecam_scale.sources.source import Request, Source
from anglecam_scale.storage.cache import cache_entry
from anglecam_scale.storage.cached_files import digest, lock_beside, sha256
from anglecam_scale.tables.database import literal, unique_name

_NOTES = "notes.json"


class InatOpenData(Source):
    kind = "inat_open_data"
    complete = True

    def __init__(self, location: str, request: Request, files: OpenDataFiles | None = None) -> None:
        super().__init__(location, request)
        self._found = files

    def snapshot(self) -> str | None:
        return self._key and digest([self._key, self._own_photos])

    def records(self) -> DuckDBPyRelation:
        request, folder = self.request, self._catalogue()
        notes = json.loads((folder / _NOTES).read_bytes())
        self.left_out = Counter(notes["left_out"])
        for warning in notes["warnings"]:
            warn(warning)
        tree = request.db.sql(f"FROM {scan(folder, 'taxa')}")
        in_taxa = _under_taxa(tree, request.selection.taxon)
        photos = literal(self._own_photos or f"{BUCKET_URL}/photos")
        # Cultivated plants are graded casual, and nothing else in the files marks them.
        casual_wanted = "casual" in request.selection.quality_grade
        credited = "coalesce(nullif(trim(observers.name), ''), login)"
        return request.db.sql(f"""
            SELECT photo_id::VARCHAR AS photo_id,
                concat({photos}, '/', photo_id, '/medium.', extension) AS uri,
                {self._own_photos is not None} AS trusted, true AS has_sizes,
                coalesce(odd_id, observation::VARCHAR) AS observation_id,
                coalesce(login, observer_id) AS observer, licence,
                {licences.attribution(credited, "licence")} AS attribution,
                {taxa.undisputed(taxa.RANKS)},
                latitude, longitude, accuracy::DOUBLE AS coordinate_uncertainty_m, observed_on,
                quality_grade, in_taxa, {licences.is_open("licence")} AS open_licence,
                {"false" if casual_wanted else "quality_grade = 'casual'"} AS cultivated
            FROM (SELECT *, {in_taxa} AS in_taxa FROM {scan(folder, "photos")})
            LEFT JOIN {scan(folder, "taxa")} USING (taxon)
            LEFT JOIN {scan(folder, "observers")} USING (observer_id)
        """)

    @cached_property
    def _files(self) -> OpenDataFiles:
        if self._found:
            return self._found
        root = locate(mirror_root(self.request.photo_base_url or BUCKET_URL))
        if files := open_data_files.find(root):
            return files
        raise UsageError(
            f"{root} does not serve photos.csv.gz, observations.csv.gz and taxa.csv.gz. "
            "Download them, and give their folder as the source in place of inat."
        )

    @cached_property
    def _own_photos(self) -> str | None:
        """Where the photos are, unless in the bucket, for which --photo-base-url stands in."""
        root = self._files.root
        if root is None or self.request.photo_base_url or is_bucket(root.location):
            return None
        photos = root.child("photos")
        return photos.location if isinstance(root, WebPlace) or photos.is_folder() else None

    @cached_property
    def _versions(self) -> list[str | None]:
        return self._files.versions()

    @property
    def _key(self) -> str | None:
        if None in self._versions:
            return None
        return digest([plant_catalogue.FORMAT, list(self._files.places), self._versions])

    def _catalogue(self) -> Path:
        try:
            if self._key is None:
                warn("The mirror dates none of its files, so each run reads them anew.")
                return self._build(self.request.scratch / unique_name("open_data") / "catalogue")
            first = next(iter(self._files.places.values()))
            home = cache_entry(f"open-data/{digest([str(first)])}")
            if not _is_whole(home / self._key):
                self._build_once(home / self._key)
            return home / self._key
        except OSError as error:
            raise UnavailableError(
                f"Could not build the plant catalogue: {error}.\n"
                "Free some space or set ANGLECAM_CACHE to another folder, then rerun."
            ) from error

    def _build_once(self, folder: Path) -> None:
        with lock_beside(folder.parent, "building the plant catalogue"):
            if not _is_whole(folder):
                if folder.exists():
                    warn("The cached plant catalogue was damaged, and is built again.")
                    shutil.rmtree(folder)
                self._build(folder)
                for superseded in set(folder.parent.iterdir()) - {folder}:
                    shutil.rmtree(superseded, ignore_errors=True)

    def _build(self, folder: Path) -> Path:
        """`folder` appears only when whole. Downloads outlive a failure, unless they caused it."""
        downloads, work = folder.with_suffix(".downloads"), folder.with_suffix(".building")
        shutil.rmtree(work, ignore_errors=True)
        downloads.mkdir(parents=True, exist_ok=True)
        work.mkdir()
        try:
            files = self._files.on_disk(downloads)
            self._check_unchanged(downloads)
            with reporting() as warnings:  # kept, and given by each run that reads the catalogue
                left_out = plant_catalogue.build(files, work)
            marks = {
                file.name: [LocalPlace(str(file)).version(), sha256(file)]
                for file in work.glob("*.parquet")
            }
            notes = {"warnings": warnings, "left_out": left_out, "files": marks}
            (work / _NOTES).write_text(json.dumps(notes))
            work.rename(folder)
        except UsageError:
            shutil.rmtree(downloads)
            raise
        finally:
            shutil.rmtree(work, ignore_errors=True)
        shutil.rmtree(downloads)
        return folder

    def _check_unchanged(self, downloads: Path) -> None:
        if self._files.versions() != self._versions:
            shutil.rmtree(downloads)
            raise UnavailableError("The open data was replaced while it was being read. Rerun.")


def _is_whole(folder: Path) -> bool:
    """A large file is read through only if its size or times have changed since it was built."""
    try:
        files = json.loads((folder / _NOTES).read_bytes())["files"]
        return all(
            LocalPlace(str(folder / name)).version() == version or sha256(folder / name) == content
            for name, (version, content) in files.items()
        )
    except (OSError, ValueError, KeyError, UsageError):
        return False


def _under_taxa(tree: DuckDBPyRelation, names: Sequence[str]) -> str:
    """SQL on the column `taxon`, in ranges, which Parquet's statistics can answer."""
    if not names:
        return "true"
    known = [name for (name,) in tree.filter("name IS NOT NULL").select("name").fetchall()]
    spelt = ", ".join(map(literal, taxa.spellings(names, known)))
    found = tree.filter(f"name IN ({spelt})").order("taxon")
    found = found.select("name, taxon_id, rank, active, family")
    namesakes: dict[str, list[tuple[str, str, bool, str | None]]] = {}
    for name, *facts in found.fetchall():
        namesakes.setdefault(taxa.name_key(name), []).append(tuple(facts))
    ids = []
    for name in names:
        # A section can share its name with a genus, and a complex with one of its species.
        every = namesakes[taxa.name_key(name)]
        meant = [t for t in every if t[1] in taxa.PRINCIPAL_RANKS and t[2]]
        meant = meant or [t for t in every if t[2]]
        if not meant:
            warn(f"iNaturalist has retired the name {name}: most photos will be under a newer one.")
        elif len(meant) > 1:
            which = "; ".join(f"{rank} in {family or 'Plantae'}" for _, rank, _, family in meant)
            warn(f"{name} names several plant taxa ({which}). All of them are selected.")
        ranks = {rank for _, rank, _, _ in meant or every}
        ids += [literal(taxon_id) for taxon_id, rank, _, _ in every if rank in ranks]
    runs = (
        tree.filter(f"list_has_any(path, [{', '.join(ids)}])")
        .select("taxon, taxon - row_number() OVER (ORDER BY taxon) AS run")
        .aggregate("min(taxon) AS first, max(taxon)", "run")
        .order("first")
        .fetchall()
    )
    ranges = " OR ".join(f"taxon BETWEEN {first} AND {last}" for first, last in runs)
    return f"(taxon BETWEEN {runs[0][0]} AND {runs[-1][1]} AND ({ranges}))"
