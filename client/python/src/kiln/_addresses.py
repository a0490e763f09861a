"""The addresses of servers as users write them."""

from __future__ import annotations

import ipaddress
import re
import socket
from dataclasses import dataclass

from kiln._errors import UsageError


@dataclass(frozen=True)
class Address:
    """A Unix socket, or else a host and a port."""

    #: As it was written.
    text: str
    socket: str = ""
    #: A name or an IP address, without brackets.
    host: str = ""
    port: int = 0
    tls: bool = False


def _parse_address(text: str) -> Address | None:
    if text.startswith("unix:"):
        return Address(text, socket=text[5:]) if text[5:] else None
    found = re.fullmatch(r"(tls://)?\[?([^/\[\]]+)\]?:([0-9]{1,5})", text)
    if not found or not 0 < int(found[3]) < 2**16:
        return None
    return Address(text, host=found[2], port=int(found[3]), tls=bool(found[1]))


def parse_addresses(text: str) -> list[Address]:
    """Addresses with commas between them."""
    addresses: list[Address] = []
    for part in text.split(","):
        if address := _parse_address(part.strip()):
            addresses.append(address)
        else:
            raise UsageError(f"the server {part!r} is neither unix:PATH nor HOST:PORT nor tls://HOST:PORT")
    return list(dict.fromkeys(addresses))


def parse_ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """None for a name."""
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        return None
    return (ip.ipv4_mapped or ip) if isinstance(ip, ipaddress.IPv6Address) else ip


def join_host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def look_up_host(host: str) -> list[str]:
    """Its IP addresses, in the order that the system prefers."""
    return [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
