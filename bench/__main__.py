"""Runs the parts in turn on one local stack, and prints a line of JSON for each."""

import argparse
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import cost, find, growth, load, monorepo, roots, simulation, speed
from .stack import Stack

# Memory comes first, since it reads the peaks of processes that stay warm.
PARTS: dict[str, Callable[[Stack], dict[str, Any]]] = {
    "memory": load.memory,
    "small": speed.small,
    "aws": speed.aws,
    "roots": roots.twelve,
    "large": speed.large,
    "outputs": speed.outputs,
    "small-on-network": speed.small_on_network,
    "aws-on-network": speed.aws_on_network,
    "approval": speed.approval,
    "cost": cost.cost,
    "contention": load.contention,
    "crowd": load.crowd,
    "validate": growth.validate,
    "webhooks": growth.webhooks,
    "monorepo": monorepo.monorepo,
    "fleet": load.fleet,
    # It leaves 1,000 provisioners behind.
    "find": find.find,
}
# These need no stack.
MODELS = ["200-roots", "simulation"]

parser = argparse.ArgumentParser(prog="bench/run")
parser.add_argument("--program", type=Path, required=True)
parser.add_argument("--home", type=Path, required=True)
parser.add_argument("--months", type=int, default=1_000, help="how many the simulation lives")
parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join([*PARTS, *MODELS]))
options = parser.parse_args()
chosen = options.parts or [*PARTS, *MODELS]
if on_stack := [(name, PARTS[name]) for name in chosen if name not in MODELS]:
    with tempfile.TemporaryDirectory() as folder:
        stack = Stack(options.program, options.home, Path(folder))
        try:
            stack.start()
            for name, part in on_stack:
                print(json.dumps({name: part(stack)}), flush=True)
        finally:
            stack.plangate("local", "down", "--wipe")
if "200-roots" in chosen:
    print(json.dumps({"200-roots": simulation.many_roots()}), flush=True)
if "simulation" in chosen:
    print(json.dumps({"simulation": simulation.histories()}), flush=True)
    print(json.dumps({"months": simulation.months(options.months)}))
