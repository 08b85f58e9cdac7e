"""Refuses connections to other hosts that go past the proxy, such as a database's provider, `pg` and SSH make."""

import contextlib
import json
import os
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import allowed, callers, connects
from .connects import Address, Attempt

DNS_PORT = 53

# Each stream that has been told of a refusal, with the address.
explained: set[tuple[str, Address]] = set()


def start(start_process: connects.Start) -> "subprocess.Popen[bytes]":
    """Starts a process behind the firewall."""
    process, listener = connects.intercept(start_process)
    threading.Thread(target=serve, args=[listener], daemon=True).start()
    return process


def serve(listener: int) -> None:
    # Nearly all connections are local, and must not wait while a name is looked up for another.
    slow = ThreadPoolExecutor()
    while True:
        with contextlib.suppress(FileNotFoundError, InterruptedError):
            attempt = connects.receive(listener)
            if is_local(attempt):
                attempt.answer(allowed=True)
            else:
                slow.submit(decide, attempt)


def is_local(attempt: Attempt) -> bool:
    try:
        destination = attempt.destination()
    except (OSError, OverflowError):
        # A runner hides its memory.
        return False
    return destination is None or destination[0].is_loopback


def decide(attempt: Attempt) -> None:
    """Whatever goes wrong, the attempt is answered, and then with a refusal."""
    is_allowed = False
    try:
        is_allowed = may_leave(attempt)
    finally:
        attempt.answer(allowed=is_allowed)


def may_leave(attempt: Attempt) -> bool:
    caller = callers.Process.read(attempt.process)
    # `init` fetches through the proxy, or with git. If it connects by itself, that is to a backend, which it may write.
    confined = caller if caller.is_engine else callers.confined_by(caller)
    if confined is None or (destination := attempt.destination()) is None:
        return True
    address, port = destination
    if (port == DNS_PORT and is_resolver(address)) or allowed.has_address(address):
        return True
    explain(confined, address)
    return False


def is_resolver(address: Address) -> bool:
    return str(address) in re.findall(r"(?m)^nameserver\s+([^\s%]+)", Path("/etc/resolv.conf").read_text().lower())


def explain(process: callers.Process, address: Address) -> None:
    """The program sees only "permission denied". So the cause goes to its standard error, once for each address."""
    errors = process.folder / "fd/2"
    if (told := (os.readlink(errors), address)) in explained:
        return
    explained.add(told)
    line = f"Refused a connection to {address}: {allowed.advice(address)}"
    if process.is_engine and "-json" in process.command:
        # In the engine's own format it becomes part of the run's error, and not only of its log.
        line = json.dumps({"@level": "error", "@message": line})
    with open(os.open(errors, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK), "w") as stream:
        stream.write(line + "\n")
