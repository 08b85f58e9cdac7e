"""The seeded simulation of the transition and the commit, at full length."""

import os
import re
import subprocess
import time
from typing import Any

HISTORIES = 100_000


def histories() -> dict[str, Any]:
    """It fails at the first history that breaks a promise, and names its seed."""
    command = ["cargo", "test", "--release", "--locked", "--package", "plangate-run", "--test", "simulation"]
    subprocess.run([*command, "--no-run"], check=True)
    began = time.monotonic()
    printed = subprocess.check_output(
        [*command, "--", "--nocapture", "any_history"],
        env=os.environ | {"PLANGATE_HISTORIES": str(HISTORIES)},
        text=True,
    )
    endings = {status: int(count) for status, count in re.findall(r"(?m)^(\w+): (\d+)$", printed)}
    return {"histories": HISTORIES, "seconds": round(time.monotonic() - began), "runs": endings}
