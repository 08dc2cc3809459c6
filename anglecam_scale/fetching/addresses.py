"""Which addresses a third party's URL may lead to."""

import socket
import threading
from concurrent.futures import Future
from ipaddress import IPv6Address, ip_address, ip_network

from anglecam_scale.reasons import Failure, PhotoError

_IPV6_INTERNET = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Older Pythons call most of the first global; the second is Azure's link to a machine's own host.
_NOT_PUBLIC = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        inner = ip_address(address.packed[-4:]) if address in _NAT64 else None
        if inner := inner or address.ipv4_mapped or address.sixtofour:
            return is_public(str(inner))
        return address in _IPV6_INTERNET and address.is_global
    reserved = address.is_multicast or any(address in network for network in _NOT_PUBLIC)
    return address.is_global and not reserved


def resolve(name: str, port: int, public_only: bool, timeout_s: float) -> list[tuple]:
    """Socket addresses to connect to as they are: a second look-up could answer differently."""
    answer: Future[list] = Future()

    def look_up() -> None:
        try:
            answer.set_result(socket.getaddrinfo(name, port, type=socket.SOCK_STREAM))
        except Exception as error:
            answer.set_exception(error)

    # getaddrinfo takes no timeout.
    threading.Thread(target=look_up, name="resolver", daemon=True).start()
    try:
        found = [entry[4] for entry in answer.result(timeout_s)]
    except UnicodeError:
        raise PhotoError(Failure.BAD_URL, "not a valid host name") from None
    allowed = [address for address in found if not public_only or is_public(address[0])]
    if not allowed:
        raise PhotoError(
            Failure.BLOCKED_ADDRESS,
            f"{found[0][0]} is not a public address; --allow-private-hosts permits it",
        )
    return allowed
