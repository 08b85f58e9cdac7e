"""What the launcher tells the emulator, through the stack's folder."""

import functools
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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


def read(name: str) -> Any:
    return json.loads((folder() / f"{name}.json").read_text())


@functools.cache
def quotas() -> Quotas:
    return ACCOUNTS[read("server")["account"]]


@functools.cache
def sandbox() -> Sandbox:
    server = read("server")
    return Sandbox(Path(os.environ["TMPDIR"]), folder(), server["shared"], server["bubblewrap"], server["filtered"])


def has_firewall() -> bool:
    return read("server")["firewall_trouble"] is None


def allowed_hosts() -> list[str]:
    """They can change while the stack runs."""
    return list(read("allowed")["hosts"])


def proxies() -> dict[str, str]:
    """Those that the user had when they last ran `local up`."""
    return dict(read("proxies"))
