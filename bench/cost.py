"""What a run, a drift check and a fleet's month cost, from measured counts and the prices of us-east-1."""

import json
import time
import uuid
from collections.abc import Callable
from typing import Any

from .configurations import AWS, AWS_KEYS
from .meter import Lines, metered, tick
from .stack import Stack

MILLION = 1_000_000
# In dollars, with no free tier.
PRICES = {
    "state transitions": 25 / MILLION,
    "runners' GB-seconds": 16.6667 / MILLION,
    "GB of new tenants' sandboxes": 166.667 / MILLION,
    "control functions' GB-seconds": 16.6667 / MILLION,
    "invocations": 0.2 / MILLION,
    "DynamoDB write units": 0.625 / MILLION,
    "DynamoDB read units": 0.125 / MILLION,
    "S3 writes and lists": 5 / MILLION,
    "S3 reads": 0.4 / MILLION,
    "KMS requests": 3 / MILLION,
    "events and API requests": 1 / MILLION,
}
# The key, five alarms, and the one metric that every tick writes.
STANDING_CHARGES = 1 + 5 * 0.1 + 0.3
HOURS = 730
ROOTS, RUNS_A_ROOT = 100, 20


def quantities(lines: Lines, transitions: int) -> dict[str, float]:
    calls = [line for line in lines if "function" in line]
    runners = [call for call in calls if call["function"].endswith("-runner")]

    def gb_seconds(some: Lines) -> float:
        return float(sum(call["seconds"] * call["megabytes"] / 1024 for call in some))

    def requests(service: str, *operations: str) -> int:
        return sum(
            line.get("service") == service and line["operation"] in (operations or [line["operation"]])
            for line in lines
        )

    return {
        "state transitions": transitions,
        "runners' GB-seconds": gb_seconds(runners),
        "GB of new tenants' sandboxes": sum(call["megabytes"] / 1024 for call in runners if call["is_new_tenant"]),
        "control functions' GB-seconds": gb_seconds(calls) - gb_seconds(runners),
        "invocations": len(calls),
        "DynamoDB write units": sum(sum(line.get("written", {}).values()) for line in lines),
        "DynamoDB read units": sum(line.get("read_units", 0) for line in lines),
        "S3 writes and lists": requests("s3", "PUT", "POST", "LIST"),
        "S3 reads": requests("s3", "GET", "HEAD"),
        "KMS requests": requests("kms"),
        "events and API requests": requests("events") + sum(call["function"] == "api" for call in calls),
    }


def bill(lines: Lines, transitions: int = 0) -> dict[str, Any]:
    counts = quantities(lines, transitions)
    dollars = sum(count * PRICES[name] for name, count in counts.items())
    return {name: round(count, 1) for name, count in counts.items()} | {"dollars": round(dollars, 7)}


def of_cold_run(stack: Stack, start: Callable[[], Any]) -> dict[str, Any]:
    """Nobody follows it. Step Functions bills a transition into each state, and one each for the start and the end."""
    machines, histories = stack.client("stepfunctions"), []

    def unwatched() -> None:
        execution = f"arn:aws:states:us-east-1:000000000000:execution:plangate-run:{start()['id']}"
        while (status := machines.describe_execution(executionArn=execution)["status"]) == "RUNNING":
            time.sleep(0.5)
        if status != "SUCCEEDED":
            raise RuntimeError(f"{execution} ended as {status}")
        histories.append(machines.get_execution_history(executionArn=execution, maxResults=1000)["events"])

    stack.end_sandboxes("-runner")
    lines = metered(stack, unwatched)
    return bill(lines, 2 + sum(event["type"].endswith("StateEntered") for event in histories[0]))


def start_scheduled_check(stack: Stack, name: str) -> Any:
    """Brings the provisioner's next check forward to now, and returns its run."""
    table = stack.client("dynamodb")
    where = {"TableName": table.list_tables()["TableNames"][0]}
    outbox = {"KeyConditionExpression": "pk = :own", "ExpressionAttributeValues": {":own": {"S": "agenda"}}}
    [item] = [one for one in table.query(**where, **outbox)["Items"] if f'"{name}"' in one["body"]["S"]]
    table.delete_item(**where, Key={"pk": item["pk"], "sk": item["sk"]})
    message = json.loads(item["body"]["S"])
    message["value"] |= {"at": "1970-01-01T00:00:00Z", "id": uuid.uuid4().hex}
    due = {"sk": {"S": f"{0:015}#{message['value']['id']}"}, "body": {"S": json.dumps(message)}}
    table.put_item(**where, Item=item | due)
    stack.client("lambda").invoke(FunctionName="plangate-dispatcher", Payload="{}")
    return stack.plangate("runs", "--pipeline", name, "--limit=1")[0]


def of_idle_tick(stack: Stack) -> dict[str, Any]:
    """A deployment's first ticks have the runs before them read from S3, and are not idle."""
    while (counts := bill(metered(stack, lambda: tick(stack))))["S3 reads"]:
        pass
    return counts


def cost(stack: Stack) -> dict[str, Any]:
    stack.push_aws_provider()
    name = stack.register(AWS, AWS_KEYS | {"drift": {"schedule": "0 6 1 6 *"}})
    with stack.switched_on("network"):
        stack.plangate("run", stack.register(AWS, AWS_KEYS))
        run = of_cold_run(stack, lambda: stack.plangate("run", name, "--detach"))
        # The first check finds how much memory the later ones need.
        checks = [of_cold_run(stack, lambda: start_scheduled_check(stack, name)) for _ in range(2)]
    idle_tick = of_idle_tick(stack)
    idle = STANDING_CHARGES + idle_tick["dollars"] * HOURS * 60
    runs, hourly = ROOTS * RUNS_A_ROOT * run["dollars"], ROOTS * HOURS * checks[-1]["dollars"]
    month = {"idle": idle, "runs": runs, "hourly checks": hourly, "daily checks": hourly / 24}
    return {
        "run": run,
        "drift check": checks[-1],
        "idle tick": idle_tick,
        "month": {what: round(dollars, 2) for what, dollars in month.items()},
    }
