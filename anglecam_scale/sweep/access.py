"""Where workers fetch photos from, and what they may reach."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from anglecam_scale.errors import UsageError
from anglecam_scale.fetching.policy import FetchPolicy, host_of
from anglecam_scale.storage.filesystems import local_path

if TYPE_CHECKING:
    from anglecam_scale.sweep.settings import Settings


@dataclass(frozen=True)
class Access:
    policy: FetchPolicy
    mirror: str | None
    fetch_size: str


def access_for(settings: "Settings") -> Access:
    mirror = settings.photo_base_url
    if mirror and (folder := local_path(mirror)):
        if not folder.is_dir():
            raise UsageError(f"--photo-base-url {mirror} is neither a URL nor a folder.")
        mirror = str(folder.resolve())
    named = {host_of(place) for place in (*settings.source, mirror, settings.api_url) if place}
    policy = FetchPolicy(
        named_hosts=frozenset(named - {""}),
        allow_private_hosts=settings.allow_private_hosts,
        deadline_s=settings.photo_timeout,
        connections_per_host=settings.connections_per_host,
    )
    return Access(policy, mirror, settings.fetch_size)
