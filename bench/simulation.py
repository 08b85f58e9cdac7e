"""The seeded simulation of the handlers, at full length."""

import os
import re
import subprocess
import time
from collections import Counter
from typing import Any

HISTORIES = 10_000
# A history leaves its functions' memory behind, so each process takes only so many.
AT_ONCE = 1_000


def histories() -> dict[str, Any]:
    """It fails at the first history that breaks a promise, and names its seed."""
    command = ["cargo", "test", "--release", "--locked", "--workspace", "--test", "simulation"]
    subprocess.run([*command, "--no-run"], check=True)
    began = time.monotonic()
    endings: Counter[str] = Counter()
    for first in range(0, HISTORIES, AT_ONCE):
        printed = subprocess.check_output(
            [*command, "--", "--nocapture", "any_history"],
            env=os.environ | {"PLANGATE_FIRST_SEED": str(first), "PLANGATE_HISTORIES": str(AT_ONCE)},
            text=True,
        )
        endings.update({status: int(count) for status, count in re.findall(r"(?m)^(\w+): (\d+)$", printed)})
    return {"histories": HISTORIES, "seconds": round(time.monotonic() - began), "runs": endings}
