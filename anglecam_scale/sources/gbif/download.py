"""Photos in an archive that GBIF prepares on request. It has a DOI and no cap on its size."""

import json
import os
import re
import time
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import requests
from duckdb import DuckDBPyRelation

from anglecam_scale.errors import UnavailableError, UsageError
from anglecam_scale.fetching.session import download
from anglecam_scale.locations import cache_dir
from anglecam_scale.progress import begin, reporting, warn
from anglecam_scale.sources.gbif.api import GbifApi, Taxon, match_taxa, search_query
from anglecam_scale.sources.gbif.archive_files import DamagedZipError
from anglecam_scale.sources.gbif.darwin_core import DarwinCoreArchive, is_archive
from anglecam_scale.sources.gbif.search import GbifSearch
from anglecam_scale.sources.json_api import Json, NotServedError
from anglecam_scale.sources.source import Request, Source
from anglecam_scale.storage.cache import cache_entry
from anglecam_scale.storage.cached_files import digest, lock_beside
from anglecam_scale.storage.whole_file import replace_file

CREDENTIALS = ("GBIF_USER", "GBIF_PWD", "GBIF_EMAIL")
FIRST_POLL_S = 2.0
SLOWEST_POLL_S = 60.0
LONGEST_WAIT_S = 6 * 3600
DRY_RUN_PHOTOS = 5000
TOO_MANY_DOWNLOADS = 420
_DOWNLOADS = "/v1/occurrence/download"
_DEAD = {"CANCELLED", "KILLED", "FAILED", "FILE_ERASED"}


class GbifDownload(Source):
    kind = DarwinCoreArchive.kind
    ignores_selection = False

    def __init__(self, location: str, request: Request) -> None:
        super().__init__(location, request)
        self.api = GbifApi(request.api_url)

    def snapshot(self) -> str | None:
        """The DOI. Only a finished download has one, so the first call waits for GBIF."""
        return self._finished["name"] if self._finished else None

    def records(self) -> DuckDBPyRelation:
        if not self._finished:
            return self._preview()
        key = self._finished["key"]
        archive = _archive(key)
        download(f"{self.api.root}{_DOWNLOADS}/request/{key}.zip", archive)
        if not is_archive(archive):
            archive.unlink()
            raise self.api.unavailable(f"sent something other than an archive for download {key}")
        taxa_selected = bool(self._matched) or not self.request.selection.taxon
        try:
            return self._records_of(DarwinCoreArchive(str(archive), self.request, taxa_selected))
        except DamagedZipError:
            archive.unlink()
            raise UnavailableError(f"{archive} was damaged. A rerun downloads it again.") from None

    def _preview(self) -> DuckDBPyRelation:
        """A dry run looks through the search, which creates nothing."""
        selection = self.request.selection
        count = self.api.search(self._query | {"limit": 0})["count"]
        limit = min(selection.limit or DRY_RUN_PHOTOS, DRY_RUN_PHOTOS)
        warn(
            f"A real run would ask GBIF for a download of {count:,} occurrences. These figures "
            f"come from its search, and cover only a sample where that finds over {limit:,} photos."
        )
        sample = selection.model_copy(update={"limit": limit})
        with reporting():  # its warnings are about a search, which a real run does not make
            return self._records_of(GbifSearch("gbif", replace(self.request, selection=sample)))

    def _records_of(self, source: Source) -> DuckDBPyRelation:
        records = source.records()
        self.left_out = source.left_out
        return records

    @cached_property
    def _matched(self) -> list[Taxon]:
        return match_taxa(self.api, self.request.selection.taxon)

    @cached_property
    def _query(self) -> Json:
        return search_query(self.request.selection, self._matched)

    @cached_property
    def _note(self) -> Path:
        """Remembers the download for this query, so that a rerun does not ask for another."""
        return cache_dir("gbif-downloads") / f"{digest([self.api.root, self._query])}.json"

    @cached_property
    def _finished(self) -> Json | None:
        """The download's `key` and `name`. None only in a dry run."""
        if not self.api.root.startswith("https://"):
            raise UsageError(
                "A GBIF download needs your password, which is only ever sent over HTTPS.\n"
                "Give an https:// address as --api-url, or leave it out."
            )
        with lock_beside(self._note, "asking GBIF for the same download"):
            note = self._remembered()
            if "name" not in note:
                if self.request.dry_run:
                    return None
                note = self._save(note or {"key": self._submit()})
                note = self._save(self._wait_for(note["key"]))
        warn(f"Cite the GBIF download as {note['name']}. For newer records, delete {self._note}.")
        return note

    def _remembered(self) -> Json:
        """Empty if there is no download, or GBIF no longer has it and neither have we."""
        try:
            note: Json = json.loads(self._note.read_text())
        except (FileNotFoundError, ValueError):
            return {}
        if "name" in note and _archive(note["key"]).exists():
            return note
        return {} if self._state(note["key"]).get("status") in _DEAD else note

    def _save(self, note: Json) -> Json:
        replace_file(self._note, json.dumps(note).encode())
        return note

    def _submit(self) -> str:
        if missing := [name for name in CREDENTIALS if not os.environ.get(name)]:
            raise UsageError(
                f"A GBIF download needs a free account at gbif.org: set {', '.join(missing)}.\n"
                "Or sweep `gbif`, which needs none."
            )
        user, password, email = (os.environ[name] for name in CREDENTIALS)
        order = {
            "creator": user,
            "notificationAddresses": [email],
            "sendNotification": True,
            "format": "DWCA",
            "checklistKey": self._query["checklistKey"],
            "predicate": _predicate(self._query),
        }
        try:
            # pygbif would send this over plain HTTP. A redirect could lead there too.
            reply = self.api.session.post(
                f"{self.api.root}{_DOWNLOADS}/request",
                json=order,
                auth=requests.auth.HTTPBasicAuth(os.fsencode(user), os.fsencode(password)),
                allow_redirects=False,
            )
        except requests.RequestException as error:
            raise self.api.unreachable(error) from None
        self._check(reply)
        key = reply.text.strip().strip('"')
        if not re.fullmatch(r"[\w-]{1,80}", key):
            raise self.api.unavailable("answered the request with no download key")
        return key

    def _check(self, reply: requests.Response) -> None:
        if 300 <= reply.status_code < 400:
            raise UsageError(
                "GBIF's address redirects, and your password is not sent on.\n"
                "Give the final https:// address as --api-url."
            )
        if reply.status_code in (401, 403):
            raise UsageError(
                "GBIF refused the login. Check GBIF_USER (the user name, not the email address) "
                "and GBIF_PWD."
            )
        if reply.status_code == TOO_MANY_DOWNLOADS:
            raise UnavailableError(
                "Your GBIF account has too many downloads under way.\n"
                "Rerun when one has finished, or cancel one at gbif.org/user/download."
            )
        self.api.check(reply)

    def _wait_for(self, key: str) -> Json:
        deadline, pause_s = time.monotonic() + LONGEST_WAIT_S, FIRST_POLL_S
        while (state := self._state(key)).get("status") != "SUCCEEDED":
            status = state.get("status")
            if status in _DEAD:
                raise UnavailableError(
                    f"GBIF download {key} is {status}. A rerun asks for another."
                )
            if not status or time.monotonic() > deadline:
                raise self.api.unavailable(f"has not finished download {key}")
            begin(f"GBIF is preparing download {key}, which can take hours")
            time.sleep(pause_s)
            pause_s = min(1.5 * pause_s, SLOWEST_POLL_S)
        doi = re.search(r"10\.\d+/\S+", str(state.get("doi")))
        return {"key": key, "name": f"doi:{doi[0]}" if doi else f"download {key}"}

    def _state(self, key: str) -> Json:
        try:
            return self.api.get(f"{_DOWNLOADS}/{key}")
        except NotServedError:
            return {"status": "FILE_ERASED"}


def _archive(key: str) -> Path:
    return cache_entry(f"gbif-downloads/{key}.zip")


def _predicate(query: Json) -> Json:
    parts: list[Json] = []
    for name, value in query.items():
        if name == "checklistKey":
            continue
        field = {"key": re.sub("(?=[A-Z])", "_", name).upper()}
        if name == "taxonKey":  # the checklist at the top of the request does not reach down here
            field["checklistKey"] = query["checklistKey"]
        if isinstance(value, list):
            parts.append({"type": "in", **field, "values": value})
        elif "," in value:
            ends = zip(("greaterThanOrEquals", "lessThanOrEquals"), value.split(","), strict=True)
            parts += [{"type": side, **field, "value": end} for side, end in ends if end != "*"]
        else:
            parts.append({"type": "equals", **field, "value": value})
    return {"type": "and", "predicates": parts}
