"""The seeded simulations of the handlers, at full length. Each fails at the first seed that breaks a promise."""

import os
import re
import subprocess
import time
from collections import Counter
from typing import Any

HISTORIES = 10_000
COMMAND = ["cargo", "test", "--release", "--locked", "--workspace", "--test", "simulation"]


def simulate(test: str, setting: str, count: int, at_once: int) -> dict[str, Any]:
    """A seed leaves its functions' memory behind, so each process takes only `at_once`."""
    subprocess.run([*COMMAND, "--no-run"], check=True)
    began = time.monotonic()
    endings: Counter[str] = Counter()
    for first in range(0, count, at_once):
        printed = subprocess.check_output(
            [*COMMAND, "--", "--nocapture", test],
            env=os.environ | {"PLANGATE_FIRST_SEED": str(first), setting: str(min(at_once, count - first))},
            text=True,
        )
        endings.update({status: int(runs) for status, runs in re.findall(r"(?m)^(\w+): (\d+)$", printed)})
    return {"seeds": count, "seconds": round(time.monotonic() - began), "runs": endings}


def many_roots() -> dict[str, Any]:
    """The real handlers and machines, on a clock of their own."""
    printed = subprocess.check_output(
        [*COMMAND, "--", "--nocapture", "many_roots"], env=os.environ | {"PLANGATE_ROOTS": "200"}, text=True
    )
    found = re.findall(r"(\d+ slots): (\d+) seconds, of at least (\d+)", printed)
    return {slots: {"seconds": int(seconds), "least": int(least)} for slots, seconds, least in found}


def histories() -> dict[str, Any]:
    return simulate("any_history", "PLANGATE_HISTORIES", HISTORIES, at_once=1_000)


def months(count: int) -> dict[str, Any]:
    return simulate("fleet::month", "PLANGATE_MONTHS", count, at_once=100)
