"""What a sweep may fetch, and how hard it may press each host."""

import re
from dataclasses import dataclass

from urllib3.util import Url, parse_url

OPEN_DATA_BUCKET = "inaturalist-open-data"
OPEN_DATA_HOST = f"{OPEN_DATA_BUCKET}.s3.amazonaws.com"
STATIC_HOST = "static.inaturalist.org"
BULK_CONNECTIONS = 64
# Hosts that ask for fewer. Naming one lifts nothing: iNaturalist's penalty is a permanent block.
STRICT_CONNECTIONS = {STATIC_HOST: 2, "api.gbif.org": 1}  # the latter is GBIF's image cache
DEFAULT_PORTS = {"http": 80, "https": 443}

_HTTP = re.compile(r"\s*https?:", re.IGNORECASE)


@dataclass(frozen=True)
class FetchPolicy:
    named_hosts: frozenset[str] = frozenset()  # the user's sources and mirrors, by `host_of`
    allow_private_hosts: bool = False
    deadline_s: float = 30
    max_bytes: int = 100_000_000
    connections_per_host: int = 8

    def is_bulk(self, host: str) -> bool:
        """Whether any number of processes may fetch from it at once."""
        return host in ("", OPEN_DATA_HOST, *self.named_hosts) and host not in STRICT_CONNECTIONS

    def connections(self, host: str) -> int:
        if host in STRICT_CONNECTIONS:
            return min(STRICT_CONNECTIONS[host], self.connections_per_host)
        is_object_store = "://" in host
        return (
            BULK_CONNECTIONS if is_object_store or self.is_bulk(host) else self.connections_per_host
        )


def host_of(uri: str) -> str:
    """Lower-case host[:port] without the default port; "" unless `uri` is a valid http(s) URL."""
    try:
        return host_of_url(parse_http(uri)) if is_http(uri) else ""
    except ValueError:
        return ""


def is_http(uri: str) -> bool:
    return _HTTP.match(uri) is not None


def parse_http(uri: str) -> Url:
    """The one parser behind both the checks and the request, so that they cannot disagree."""
    url = parse_url(uri.strip())
    if not url.host or not url.host.strip(".") or url.port == 0:
        raise ValueError("no host")
    return url


def host_of_url(url: Url) -> str:
    name = str(url.host).rstrip(".")
    return name if url.port in (None, DEFAULT_PORTS[str(url.scheme)]) else f"{name}:{url.port}"
