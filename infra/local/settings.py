"""What the launcher tells the emulator, through the stack's folder."""

import functools
import json
import os
from dataclasses import dataclass
from pathlib import Path

from .sandbox import Sandbox


@dataclass(frozen=True)
class Quotas:
    concurrency: int
    builds: int


# As AWS is reported to set them.
ACCOUNTS = {"established": Quotas(concurrency=1000, builds=60), "new": Quotas(concurrency=10, builds=0)}


@functools.cache
def folder() -> Path:
    return Path(os.environ["STACK_DIR"])


@functools.cache
def quotas() -> Quotas:
    return ACCOUNTS[json.loads((folder() / "server.json").read_text())["account"]]


@functools.cache
def sandbox() -> Sandbox:
    server = json.loads((folder() / "server.json").read_text())
    return Sandbox(Path(os.environ["TMPDIR"]), folder(), server["shared"], server["bubblewrap"], server["filtered"])


def has_firewall() -> bool:
    return json.loads((folder() / "server.json").read_text())["firewall_trouble"] is None


def allowed_hosts() -> list[str]:
    """They can change while the stack runs."""
    return list(json.loads((folder() / "allowed.json").read_text())["hosts"])
