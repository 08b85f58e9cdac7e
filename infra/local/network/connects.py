"""Holds each `connect` of a process and its descendants until it is answered. See seccomp_unotify(2)."""

import ctypes
import fcntl
import os
import select
import socket
import struct
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from errno import EACCES
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path

from .. import seccomp

Address = IPv4Address | IPv6Address
Start = Callable[[], "subprocess.Popen[bytes]"]

# Linux on x86-64, from 5.5.
CONNECT, SECCOMP = 42, 317
SET_MODE_FILTER, NEW_LISTENER, NOTIFY, CONTINUE = 1, 8, 0x7FC00000, 1
RECEIVE, SEND = 0xC0502100, 0xC0182101
# Of `struct seccomp_notif`: its id, the thread, and the call's second and third arguments.
NOTIFICATION = struct.Struct("QI28xQI28x")
# `struct seccomp_notif_resp`: the id, a result, an error and flags.
RESPONSE = struct.Struct("QqiI")
SIZE_OF_SOCKADDR_IN6 = 28

FILTER = [
    seccomp.instruction(seccomp.LOAD, seccomp.CALL_NUMBER),
    seccomp.instruction(seccomp.JUMP_IF_EQUAL, CONNECT, skip_if_false=1),
    seccomp.instruction(seccomp.RETURN, NOTIFY),
    seccomp.instruction(seccomp.RETURN, seccomp.ALLOW),
]


@dataclass(frozen=True)
class Attempt:
    """A call of `connect` that waits. `process` is the calling thread's folder in /proc."""

    listener: int
    id: int
    process: Path
    pointer: int
    length: int

    def destination(self) -> tuple[Address, int] | None:
        """The address and the port, or None if the socket is not one of IP."""
        with (self.process / "mem").open("rb", buffering=0) as memory:
            given = os.pread(memory.fileno(), min(self.length, SIZE_OF_SOCKADDR_IN6), self.pointer)
        given = given.ljust(SIZE_OF_SOCKADDR_IN6, b"\0")
        family, port = int.from_bytes(given[:2], "little"), int.from_bytes(given[2:4], "big")
        if family == socket.AF_INET:
            return IPv4Address(given[4:8]), port
        if family == socket.AF_INET6:
            address = IPv6Address(given[8:24])
            return address.ipv4_mapped or address, port
        return None

    def answer(self, *, allowed: bool) -> None:
        """Raises FileNotFoundError if a signal has interrupted the call. A call that restarts comes again."""
        error, flags = (0, CONTINUE) if allowed else (-EACCES, 0)
        fcntl.ioctl(self.listener, SEND, RESPONSE.pack(self.id, 0, error, flags))


def receive(listener: int) -> Attempt:
    """Waits for the next attempt. Raises FileNotFoundError if that was given up meanwhile."""
    number, thread, pointer, length = NOTIFICATION.unpack(fcntl.ioctl(listener, RECEIVE, bytes(NOTIFICATION.size)))
    return Attempt(listener, number, Path(f"/proc/{thread}"), pointer, length)


def intercept(start: Start) -> tuple["subprocess.Popen[bytes]", int]:
    """Returns the process that `start` starts, and the descriptor on which its attempts arrive."""

    def filter_and_start() -> tuple["subprocess.Popen[bytes]", int]:
        seccomp.forbid_new_privileges()
        program = ctypes.byref(seccomp.Program(FILTER))
        listener = seccomp.checked(seccomp.LIBC.syscall(SECCOMP, SET_MODE_FILTER, NEW_LISTENER, program))
        return start(), listener

    # A filter holds for one thread and what that starts, so this process's own connections stay free.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(filter_and_start).result()


def trouble() -> str | None:
    """Why connections cannot be intercepted on this machine, if they cannot."""
    # Connecting a UDP socket sends nothing.
    script = "import _socket; _socket.socket(type=_socket.SOCK_DGRAM).connect_ex(('127.0.0.1', 9))"
    try:
        child, listener = intercept(lambda: subprocess.Popen([sys.executable, "-IS", "-c", script]))
        with child, open(listener, "rb"):
            if not select.select([listener], [], [], 60)[0]:
                return "no connection was reported"
            attempt = receive(listener)
            attempt.destination()
            attempt.answer(allowed=True)
    except OSError as error:
        return error.strerror
    return None
