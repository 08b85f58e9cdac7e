"""The hosts that the user has opened with `local up --allow-host`."""

import contextlib
import shlex
import socket
from ipaddress import ip_address

from .. import settings
from .connects import Address

EVERY_HOST = "*"


def has_name(host: str) -> bool:
    return not {EVERY_HOST, host}.isdisjoint(settings.allowed_hosts())


def has_address(address: Address) -> bool:
    """Whether one of the hosts is that address, or now leads to it."""
    hosts = settings.allowed_hosts()
    if EVERY_HOST in hosts or str(address) in hosts:
        return True
    for host in hosts:
        with contextlib.suppress(OSError):
            if any(ip_address(found[4][0]) == address for found in socket.getaddrinfo(host, None)):
                return True
    return False


def advice(host: object) -> str:
    """`--allow-host` replaces the list, so the command repeats the hosts that are open."""
    options = " ".join(f"--allow-host {shlex.quote(one)}" for one in [*settings.allowed_hosts(), str(host)])
    return f"plangate's local stack closes other hosts; to open this one, run: plangate local up {options}"
