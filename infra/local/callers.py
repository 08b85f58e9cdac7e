"""Which process has opened a connection on loopback, and what it is part of."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

ENGINES = ("tofu", "terraform")
# The engine's commands that fetch modules and providers. They start no provider, and write no state.
FETCHING = ("init", "get", "providers")
ESTABLISHED = "01"


def owner(port: int, server_port: int) -> Path | None:
    """The folder in /proc of the process that is connected from `port` to `server_port`."""
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    sockets = [
        f"socket:[{row[9]}]"
        for row in rows
        if row[1].endswith(f":{port:04X}") and row[2].endswith(f":{server_port:04X}") and row[3] == ESTABLISHED
    ]
    for process in Path("/proc").glob("[0-9]*"):
        # Another user's cannot be read, and any may have ended by now.
        with contextlib.suppress(OSError):
            for descriptor in (process / "fd").iterdir():
                with contextlib.suppress(FileNotFoundError):
                    if os.readlink(descriptor) in sockets:
                        return process
    return None


def commands(process: Path) -> Iterator[list[str]]:
    """Those of the process and of its ancestors, as far as this one."""
    while process.name not in ("0", str(os.getpid())):
        yield os.fsdecode((process / "cmdline").read_bytes()).split("\0")
        process = process.with_name((process / "stat").read_text().rpartition(")")[2].split()[1])


def manages_resources(command: list[str]) -> bool:
    subcommand = next((word for word in command[1:] if not word.startswith("-")), "")
    return Path(command[0]).name in ENGINES and subcommand not in FETCHING


def may_leave(port: int, server_port: int) -> bool:
    """Whether the connection is known not to be of an engine that plans or applies, or of what that has started."""
    process = owner(port, server_port)
    return process is not None and not any(map(manages_resources, commands(process)))
