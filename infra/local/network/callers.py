"""Which process has opened a connection, and whether it is one that may reach other hosts."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .. import settings

ENGINES = ("tofu", "terraform")
# The engine's commands that fetch modules and providers. They start no provider, and write no state.
FETCHING = ("init", "get", "providers")
ESTABLISHED = "01"


@dataclass(frozen=True)
class Process:
    folder: Path
    command: list[str]
    parent: str
    group: str
    session: str

    @classmethod
    def read(cls, folder: Path) -> "Process":
        _state, parent, group, session, *_ = (folder / "stat").read_bytes().rpartition(b")")[2].decode().split()
        return cls(folder, os.fsdecode((folder / "cmdline").read_bytes()).split("\0"), parent, group, session)

    @property
    def is_engine(self) -> bool:
        return Path(self.command[0]).name in ENGINES

    @property
    def manages_resources(self) -> bool:
        subcommand = next((word for word in self.command[1:] if not word.startswith("-")), "")
        return self.is_engine and subcommand not in FETCHING


def owner(port: int, server_port: int) -> Process | None:
    """The process that is connected from `port` to `server_port`."""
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
                        return Process.read(process)
    return None


def lineage(number: str) -> Iterator[Process]:
    """A process and its ancestors, as far as they are running and below this one."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        while number not in ("0", str(os.getpid())):
            process = Process.read(Path("/proc", number))
            yield process
            number = process.parent


def confined_by(process: Process) -> Process | None:
    """None if it may reach other hosts, as plangate's own functions and builds may, with their hooks and scripts.

    If it is part of a plan or an apply, this is the engine. Otherwise it is the process itself: the emulator, or a
    function that a configuration has created there.
    """
    # A command that was left in the background has lost its parent, but is still in its group.
    relatives = [process, *lineage(process.parent), *lineage(process.group)]
    if engine := next((relative for relative in relatives if relative.manages_resources), None):
        return engine
    is_plangates = any((settings.sandbox().own_sessions / relative.session).exists() for relative in relatives)
    return None if is_plangates else process
