"""plangate beside the bare engine, a CI script and Terragrunt, each making the same resources from an empty state."""

import statistics
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from .configurations import AWS, AWS_KEYS, SMALL, many_outputs, many_resources
from .rivals import Rivals
from .stack import Stack

Contenders = dict[str, Callable[[], float]]


def phases_of(run: dict[str, Any]) -> Counter[str]:
    """The milliseconds of each phase, summed over the run's steps of each kind."""
    phases: Counter[str] = Counter()
    for step in run["steps"]:
        phases.update({f"{step['kind']}: {one['name']}": one["ms"] for one in step.get("phases", [])})
    return phases


class Plangate:
    def __init__(self, stack: Stack, configuration: str, keys: dict[str, Any] | None = None) -> None:
        self.stack, self.configuration, self.keys = stack, configuration, keys
        self.name = ""
        # For each kind of run, the seconds of each phase in each round.
        self.phases: dict[str, list[Counter[str]]] = {}

    def run(self, kind: str) -> float:
        began = time.monotonic()
        view = self.stack.plangate("run", self.name)
        self.stack.plangate("outputs", self.name)["name"]
        took = time.monotonic() - began
        phases = phases_of(view)
        phases["outside the steps"] = round(took * 1000) - phases.total()
        self.phases.setdefault(kind, []).append(phases)
        return took

    def cold(self, kind: str = "cold") -> float:
        """A new provisioner is a new tenant, so both its runners are new processes with empty disks."""
        self.name = self.stack.register(self.configuration, self.keys)
        self.stack.end_sandboxes("-runner")
        return self.run(kind)

    def all_cold(self) -> float:
        """So is every control function."""
        self.name = self.stack.register(self.configuration, self.keys)
        self.stack.end_sandboxes("")
        return self.run("all cold")

    def warm(self) -> float:
        """The provisioner of the run before, with its state emptied."""
        key = f"state/{self.name}/terraform.tfstate"
        self.stack.client("s3").put_object(Bucket=self.stack.bucket, Key=key, Body=b"")
        return self.run("warm")

    def breakdown(self) -> dict[str, dict[str, float]]:
        def median(rounds: list[Counter[str]], phase: str) -> float:
            return round(statistics.median(one[phase] for one in rounds) / 1000, 2)

        return {kind: {phase: median(rounds, phase) for phase in rounds[0]} for kind, rounds in self.phases.items()}


def medians(rounds: int, contenders: Contenders) -> dict[str, float]:
    """In seconds. Each round runs every contender once, so that a slow minute falls on all of them."""
    times = [{name: contender() for name, contender in contenders.items()} for _ in range(rounds)]
    return {name: round(statistics.median(one[name] for one in times), 2) for name in contenders}


def against_the_floor(rounds: int, own: Plangate, more: Contenders | None = None) -> dict[str, Any]:
    floor = Rivals(own.stack, own.configuration).floor
    seconds = medians(rounds, {"cold": own.cold, "warm": own.warm, "floor": floor} | (more or {}))
    ratios = {f"{kind}/floor": round(seconds[kind] / seconds["floor"], 2) for kind in ("cold", "warm")}
    return {"rounds": rounds, "seconds": seconds, "ratios": ratios, "phases": own.breakdown()}


def against_all(rounds: int, own: Plangate) -> dict[str, Any]:
    stack, configuration = own.stack, own.configuration
    bare, wrapped = Rivals(stack, configuration), Rivals(stack, configuration, wrapped=True)
    bare.providers.publish()
    unit = Plangate(stack, configuration, (own.keys or {}) | {"tools": ["terragrunt"]})
    more: Contenders = {
        "floor, cold": lambda: bare.floor(is_cold=True),
        "script": bare.script,
        "script, cold": lambda: bare.script(is_cold=True),
        "terragrunt": wrapped.script,
        "unit, cold": unit.cold,
        "unit, warm": unit.warm,
        "all cold": own.all_cold,
    }
    with stack.switched_on("network"):
        return against_the_floor(rounds, own, more)


def small(stack: Stack) -> dict[str, Any]:
    local = Rivals(stack, SMALL, has_backend=False)
    # As plangate has it.
    tuned = Rivals(stack, SMALL, has_backend=False, variables={"TF_DISABLE_PLUGIN_TLS": "1"})
    scripts: Contenders = {"script with local state": local.script, "and with no TLS to providers": tuned.script}
    return against_the_floor(7, Plangate(stack, SMALL), scripts)


def small_on_network(stack: Stack) -> dict[str, Any]:
    return against_all(3, Plangate(stack, SMALL))


def aws(stack: Stack) -> dict[str, Any]:
    stack.push_aws_provider()
    # The hook fails the run unless the JSON is what the engine writes with the real provider.
    same = 'test "$(tofu show -json "$PLANGATE_PLAN")" = "$(cat "$PLANGATE_PLAN_JSON")"'
    stack.plangate("run", stack.register(AWS, AWS_KEYS | {"hooks": {"after_plan": same}}))
    return against_the_floor(3, Plangate(stack, AWS, AWS_KEYS))


def aws_on_network(stack: Stack) -> dict[str, Any]:
    stack.push_aws_provider()
    return against_all(3, Plangate(stack, AWS, AWS_KEYS))


def large(stack: Stack) -> dict[str, Any]:
    return against_the_floor(3, Plangate(stack, many_resources(10_000)))


def outputs(stack: Stack) -> dict[str, Any]:
    """Their provisioners have no parameters, whose delivery is Parameter Store's to pace."""
    result = {}
    for count in (10, 2000):
        result[str(count)] = against_the_floor(3, Plangate(stack, many_outputs(count), {"prefix": "quiet"}))
    return result


def approval(stack: Stack) -> dict[str, Any]:
    """From the approval to the first resource changed, when the approval comes long after the plan."""
    stack.push_aws_provider()
    script = Rivals(stack, AWS)
    script.providers.publish()

    def made_at(name: str) -> float:
        found = stack.client("ssm").get_parameter(Name=f"/{name}/one")
        return float(found["Parameter"]["LastModifiedDate"].timestamp())

    def of_plangate() -> float:
        run = stack.plangate("run", stack.register(AWS, AWS_KEYS, is_gated=True))["id"]
        stack.end_sandboxes("-runner")
        approved_at = time.time()
        stack.plangate("approve", run)
        stack.plangate("wait", run, "--until-done")
        return made_at(run) - approved_at

    def of_script() -> float:
        script.script(is_cold=True)
        return made_at(script.name) - script.approved_at

    contenders: Contenders = {"plangate, cold": of_plangate, "script, cold": of_script}
    with stack.switched_on("network"):
        return medians(1, contenders) | {"rounds": 1}
