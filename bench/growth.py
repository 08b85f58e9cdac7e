"""How `validate` and a webhook grow, from the usual size to ten times that."""

import json
import re
import time
from collections.abc import Callable
from typing import Any

from .monorepo import commit, hosted, tell_of_push
from .stack import Stack

SOURCE = {"path": "."}
OUTPUT = 'output "name" { value = "one" }\n'
OF_A_PUSH = re.compile(r'"work":\{"(push|scan)":')


def apart(count: int) -> dict[str, Any]:
    return {"provisioners": {f"p{number}": {"source": SOURCE} for number in range(count)}}


def in_a_chain(count: int) -> dict[str, Any]:
    def link(number: int) -> dict[str, Any]:
        return {"source": SOURCE, "depends_on": [f"p{number + 1}"] if number + 1 < count else []}

    return {"provisioners": {f"p{number}": link(number) for number in range(count)}}


def extending(count: int) -> dict[str, Any]:
    links = {f"p{number}": {"extends": f"p{number - 1}"} for number in range(1, count)}
    return {"provisioners": {"p0": {"source": SOURCE}} | links}


def units(count: int) -> dict[str, Any]:
    unit = {"source": SOURCE, "tools": ["terragrunt"], "depends_on": ["first"]}
    return {"provisioners": {"first": {"source": SOURCE}} | {f"p{number}": unit for number in range(count - 1)}}


def with_mistakes(count: int) -> dict[str, Any]:
    return {"provisioners": {f"p{number}": {"extends": f"q{number}"} for number in range(count)}}


SHAPES: list[Callable[[int], dict[str, Any]]] = [apart, in_a_chain, extending, units, with_mistakes]


def validate(stack: Stack) -> dict[str, Any]:
    """In seconds, the best of three, for a pipeline of 200 provisioners and for one of 2,000."""

    def seconds(shape: Callable[[int], dict[str, Any]], count: int) -> float:
        file = stack.new_folder() / "pipeline.yaml"
        file.write_text(json.dumps({"name": "large"} | shape(count), indent=1))
        began = time.monotonic()
        try:
            stack.plangate("validate", str(file))
        except RuntimeError:
            if shape is not with_mistakes:
                raise
        return round(time.monotonic() - began, 3)

    return {
        shape.__name__: {count: min(seconds(shape, count) for _ in range(3)) for count in (200, 2000)}
        for shape in SHAPES
    }


def webhook(stack: Stack, count: int) -> float:
    """The seconds to take a push, with `count` pipelines of five roots each. A freeze keeps them from running."""
    name = f"grown{count}"
    files = {f"{name}-{team}/r{root}/main.tf": OUTPUT for team in range(count) for root in range(5)}
    for team in range(count):
        discover = [{"source": {"path": ".."}, "roots": [f"{name}-{team}/*"]}]
        pipeline = {"name": f"{name}-{team}", "triggers": {"push": "run"}, "discover": discover}
        files[f"pipelines/t{team}.yaml"] = json.dumps(pipeline)
    repository = stack.folder / "host/acme" / name
    commit(stack, repository, files)
    table = stack.client("dynamodb")
    where = {"TableName": table.list_tables()["TableNames"][0]}
    outbox = {"KeyConditionExpression": "pk = :own", "ExpressionAttributeValues": {":own": {"S": "agenda"}}}

    def push(number: int) -> float:
        pushed = commit(stack, repository, {"README.md": str(number)})
        began = time.monotonic()
        tell_of_push(stack, name, pushed)
        while any(OF_A_PUSH.search(item["body"]["S"]) for item in table.query(**where, **outbox)["Items"]):
            time.sleep(0.25)
        took = time.monotonic() - began
        synced = table.get_item(**where, Key={"pk": {"S": "repository"}, "sk": {"S": name}})["Item"]["body"]["S"]
        if pushed not in synced or json.loads(synced)["value"]["problems"]:
            raise RuntimeError(synced)
        return round(took, 1)

    with hosted(stack, name):
        stack.configure({"freezes": {"all": {"provisioners": ["grown*"], "from": "0 0 * * *", "for": "24h"}}})
        stack.plangate("sync", name)
        with stack.switched_on("network"):
            return min(push(number) for number in range(2))


def webhooks(stack: Stack) -> dict[str, Any]:
    return {f"{count} pipelines": webhook(stack, count) for count in (20, 200)}
