"""Many root modules at once: plangate beside `terragrunt run --all`."""

import json
import time
import uuid
from collections import Counter
from pathlib import Path
from typing import Any

from .configurations import SMALL
from .rivals import Job, Rivals
from .speed import medians, phases_of
from .stack import Stack

ROOTS = 12


def write_roots(top: Path, configurations: list[str]) -> None:
    for number, configuration in enumerate(configurations):
        (top / f"root-{number}").mkdir(parents=True)
        (top / f"root-{number}/main.tf").write_text(configuration)


def busy_seconds() -> float:
    """That all the machine's cores have worked since it started."""
    user, nice, system, _idle, _waiting, *interrupts = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + sum(interrupts)) / 100


def emulators_seconds(stack: Stack) -> float:
    process = json.loads((stack.home / "stack/server.json").read_text())["pid"]
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100


def twelve(stack: Stack) -> dict[str, Any]:
    """A first run: every provisioner is new, so each of the 24 jobs has a new sandbox."""
    rivals = Rivals(stack, SMALL, wrapped=True)
    phases: Counter[str] = Counter()
    cores: dict[str, float] = {}

    def of_plangate() -> float:
        top, name = stack.new_folder(), f"quiet-{next(stack.numbers)}"
        write_roots(top, [SMALL] * ROOTS)
        keys = {"environment": "all", "vars": {"name": name}}
        pipeline = {
            "name": name,
            "rollout": [{"environments": ["all"], "approval": "none"}],
            "provisioners": {f"{name}-{one}": {"source": {"path": f"./root-{one}"}} | keys for one in range(ROOTS)},
        }
        (top / "pipeline.yaml").write_text(json.dumps(pipeline))
        stack.plangate("register", str(top / "pipeline.yaml"))
        stack.end_sandboxes("-runner")
        began, busy, emulator = time.monotonic(), busy_seconds(), emulators_seconds(stack)
        view = stack.plangate("run", name)
        took = time.monotonic() - began
        cores["plangate, in all"] = round(busy_seconds() - busy, 1)
        cores["of which the emulator"] = round(emulators_seconds(stack) - emulator, 1)
        phases.clear()
        phases.update(phases_of(view))
        return took

    def of_terragrunt() -> float:
        job = Job(rivals, uuid.uuid4().hex, is_cold=False)
        (job.folder / "terragrunt.hcl").unlink()
        write_roots(job.folder, [rivals.module(uuid.uuid4().hex) for _ in range(ROOTS)])
        for root in job.folder.glob("root-*"):
            (root / "terragrunt.hcl").touch()
        job.engine = [str(stack.program_of("terragrunt")), "run", "--all", f"--out-dir={job.top}/plans", "--"]
        began, busy = time.monotonic(), busy_seconds()
        job.run("plan")
        job.run("apply")
        took = time.monotonic() - began
        cores["terragrunt, in all"] = round(busy_seconds() - busy, 1)
        job.remove()
        return took

    seconds = medians(3, {"plangate": of_plangate, "terragrunt": of_terragrunt})
    return {
        "rounds": 3,
        "seconds": seconds,
        "ratio": round(seconds["plangate"] / seconds["terragrunt"], 2),
        "core-seconds of the last round": cores,
        "mean phases of the last round": {name: round(total / ROOTS / 1000, 2) for name, total in phases.items()},
    }
