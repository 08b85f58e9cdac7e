"""Memory, many runs at once, a large table, and what one run asks of AWS."""

import itertools
import json
import re
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any

from .speed import SMALL
from .stack import Stack, execute

SERVICES = ["dynamodb", "s3", "kms", "sts", "ssm", "events", "states", "execute-api"]
CHANGING = 'variable "run" {}\nresource "terraform_data" "one" { input = var.run }\noutput "run" { value = var.run }'


def counted(stack: Stack, work: Callable[[], object]) -> dict[str, Any]:
    """The requests and invocations that the emulator sees during `work`, and the items that queries read."""
    folder = stack.home / "stack/faults"
    folder.mkdir(exist_ok=True)
    pages = stack.client("lambda").get_paginator("list_functions").paginate()
    functions = [one["FunctionName"].removeprefix("plangate-") for page in pages for one in page["Functions"]]
    for kind, names in (("service", SERVICES), ("function", functions)):
        for name in names:
            (folder / f"{kind}-{name}.json").write_text(json.dumps({kind: name, "fault": "count", "holding": []}))
    work()
    time.sleep(2)
    counts: Counter[str] = Counter()
    for hits in sorted(folder.glob("*.hits")):
        for line in hits.read_text().splitlines():
            operation, _, read = line.partition(" ")
            counts[f"{hits.stem.removeprefix('service-')} {operation}" if read else hits.stem] += 1
            counts["items queried"] += int(read or 0)
    for file in folder.iterdir():
        file.unlink()
    return dict(counts)


def tick(stack: Stack) -> None:
    if "FunctionError" in stack.client("lambda").invoke(FunctionName="plangate-tick", Payload="{}"):
        raise RuntimeError("the tick failed")


def counts(stack: Stack) -> dict[str, Any]:
    stack.plangate("run", stack.register(SMALL))
    name, runs = stack.register(SMALL), []

    def unwatched() -> None:
        runs.append(stack.plangate("run", name, "--detach")["id"])
        time.sleep(8)

    requests = counted(stack, unwatched)
    stack.plangate("wait", runs[0])
    execution = f"arn:aws:states:us-east-1:000000000000:execution:plangate-run:{runs[0]}"
    history = stack.client("stepfunctions").get_execution_history(executionArn=execution, maxResults=1000)["events"]
    transitions = sum(event["type"].endswith("StateEntered") for event in history)
    return {"transitions": transitions, "run": requests, "idle tick": counted(stack, lambda: tick(stack))}


def memory(stack: Stack) -> dict[str, Any]:
    stack.plangate("run", stack.register(SMALL, blob=500))
    peaks = [re.findall(r"VmHWM:\s*(\d+)", (process / "status").read_text())[0] for process, _ in stack.runners()]
    return {"peak MB of each runner": [int(peak) >> 10 for peak in peaks]}


def crowd(stack: Stack) -> dict[str, Any]:
    names = [stack.register(CHANGING, {"vars": {"run": "<+run.id>"}}) for _ in range(20)]

    def one(name: str) -> Any:
        run = stack.plangate("run", name, "--detach")["id"]
        return json.loads(execute([str(stack.program), "--json", "wait", run], stack.folder, stack.environment))

    start = time.monotonic()
    # Two at a time are of the same provisioner, so that they contend for its lock.
    with ThreadPoolExecutor(20) as pool:
        runs = list(pool.map(one, [name for _ in range(5) for name in names for _ in range(2)]))
    seconds, overlaps, stale = round(time.monotonic() - start), 0, 0
    for name in names:
        own = [(run["steps"], run["id"]) for run in runs if run["pipeline"] == name]
        moment = datetime.fromisoformat
        spans = sorted((moment(steps[0]["started_at"]), moment(steps[-1]["ended_at"]), run) for steps, run in own)
        overlaps += sum(later[0] < earlier[1] for earlier, later in itertools.pairwise(spans))
        stale += stack.plangate("outputs", name)["run"] != spans[-1][2]
    statuses = Counter(run["status"] for run in runs)
    return {"statuses": statuses, "overlaps": overlaps, "stale outputs": stale, "seconds": seconds}


def fleet(stack: Stack) -> dict[str, Any]:
    """Fills the table with copies of one real provisioner, its next drift check and its run."""
    name = stack.register(SMALL, {"drift": {"schedule": "0 6 1 6 *"}})
    run, table = stack.plangate("run", name)["id"], stack.client("dynamodb")
    time.sleep(2)
    table_name = table.list_tables()["TableNames"][0]

    def copies(partition: str, holding: str, count: int) -> None:
        where = {"KeyConditionExpression": "pk = :own", "ExpressionAttributeValues": {":own": {"S": partition}}}
        pages = table.get_paginator("query").paginate(TableName=table_name, **where)
        item = next(item for page in pages for item in page["Items"] if holding in item["body"]["S"])
        for first in range(0, count, 25):
            batch = [json.loads(json.dumps(item).replace(holding, f"copy-{first + index}")) for index in range(25)]
            for index, one in enumerate(batch if partition == "agenda" else []):
                one["sk"]["S"] += f"-{first + index}"
            table.batch_write_item(RequestItems={table_name: [{"PutRequest": {"Item": one}} for one in batch]})

    for partition, holding, count in (("provisioner", name, 5000), ("agenda", name, 5000), ("run", run, 50_000)):
        copies(partition, holding, count)
    works: dict[str, Callable[[], object]] = {
        "50 runs": lambda: stack.plangate("runs"),
        "runs that wait": lambda: stack.plangate("runs", "--status", "awaiting_approval"),
        "every provisioner": lambda: stack.plangate("drift", "list"),
        "tick and sweep": lambda: tick(stack),
    }
    return {label: counted(stack, work) for label, work in works.items()}
