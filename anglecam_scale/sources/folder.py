"""One photo, or every photo under a folder."""

import hashlib
import os
import re
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from duckdb import DuckDBPyRelation

from anglecam_scale.errors import UsageError
from anglecam_scale.sources import local_files, photo_urls
from anglecam_scale.sources.places import LocalPlace, Place, WebPlace, locate, stamp_of
from anglecam_scale.sources.source import Request, Source
from anglecam_scale.sources.staging import stage

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".gif", ".heic", ".heif")
# Hidden files, and the folders in which systems keep thumbnails and deleted files.
_SKIPPED = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN")
_SIGNATURE = re.compile(
    rb"(?s)\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|II[*+]\0|MM\0[*+]|....ftyp(hei|hev|m[is]f1)"
)

Row = tuple[str, str, str | None]  # photo_id, uri, stamp


def is_photo(head: bytes) -> bool:
    return _SIGNATURE.match(head) is not None


def has_photo_suffix(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


class Folder(Source):
    kind = "folder"

    def __init__(self, location: str, request: Request, place: Place | None = None) -> None:
        super().__init__(location, request)
        self.place = place or locate(location)

    def snapshot(self) -> str:
        total = self.records().aggregate("bit_xor(md5_number(concat_ws('|', uri, stamp)))")
        return hashlib.sha256(str(total.fetchall()).encode()).hexdigest()[:24]

    def records(self) -> DuckDBPyRelation:
        return self._listing

    def is_empty(self) -> bool:
        with self.place.explained():
            return next(self._rows(), None) is None

    @cached_property
    def _listing(self) -> DuckDBPyRelation:
        place, db = self.place, self.request.db
        url = db.sql("SELECT ?::VARCHAR AS url", params=[local_files.printable(place.location)])
        if photo_urls.is_inat_photo(place.location):
            return url.select(photo_urls.columns("url"))
        if isinstance(place, WebPlace) and not place.is_folder():
            return url.select(f"{photo_urls.columns('url')}, true AS trusted")
        self.request.say(f"Listing {place}")
        with place.explained():
            listing = db.table(stage(db, ("photo_id", "uri", "stamp"), self._rows()))
        if not listing.limit(1).fetchall():
            kinds = ", ".join(suffix[1:] for suffix in SUFFIXES)
            raise UsageError(f"There are no photos ({kinds}) in {place} or under it.")
        return listing.select("*, true AS trusted")

    def _rows(self) -> Iterator[Row]:
        place = self.place
        if not isinstance(place, LocalPlace):
            yield from _remote_rows(place)
            return
        root = place.path if place.is_folder() else place.path.parent
        start = len(str(root / "_")) - 1
        for path in self._walk(root) if place.is_folder() else [place.location]:
            relative = local_files.printable(path[start:].replace(os.sep, "/"))
            yield relative, local_files.uri(path), local_files.stamp(path)

    def _walk(self, root: Path) -> Iterator[str]:
        """Each folder once, under its own name rather than a link's where it has both."""
        folders, links = deque([root]), deque[Path]()
        seen = set(root.resolve().parents)  # a link upwards would take in the neighbours
        unread = []
        while folders or links:
            folder = (folders or links).popleft()
            if (real := folder.resolve()) in seen:
                continue
            seen.add(real)
            below: list[Path] = []
            try:
                yield from _photos_in(folder, below)
            except OSError as error:
                if folder == root:
                    raise
                unread.append(f"{local_files.printable(str(folder))} ({error.strerror})")
            for child in sorted(below):
                (links if child.is_symlink() else folders).append(child)
        if unread:
            self.request.warn(f"Folders that could not be read: {len(unread)}, first {unread[0]}.")


def _photos_in(folder: Path, subfolders: list[Path]) -> Iterator[str]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(_SKIPPED):
                continue
            # A path, unlike an entry, answers no for a link that leads nowhere or to itself.
            target = Path(entry) if entry.is_symlink() else entry
            if target.is_dir():
                subfolders.append(Path(entry))
            elif has_photo_suffix(entry.name) and (target.is_file() or not Path(entry).exists()):
                yield entry.path


def _remote_rows(place: Place) -> Iterator[Row]:
    if not place.is_folder():
        yield place.name, place.location, place.version()
        return
    fs, root = place.filesystem
    root = root.rstrip("/")
    on_web = isinstance(place, WebPlace)
    folders = [f"{root}/" if on_web else root]
    seen = {root}
    while folders:
        for info in fs.ls(folders.pop(), detail=True):
            path = info["name"].rstrip("/")
            relative = path.removeprefix(root).lstrip("/")
            relative = unquote(relative) if on_web else relative
            if not relative or any(part.startswith(_SKIPPED) for part in relative.split("/")):
                continue
            if info["type"] == "directory":
                if path not in seen:
                    seen.add(path)
                    folders.append(info["name"])
            elif has_photo_suffix(relative):
                yield relative, place.child(relative).location, stamp_of(info)
