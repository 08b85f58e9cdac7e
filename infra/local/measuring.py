"""What the benchmark needs of the emulator. Each is switched on by a rule, as faults are, with `bench` for its key.

network   every request to S3 takes as long as it would from a function on AWS
meter     each invocation and each request adds a line of JSON to the rule's hits, with what AWS would bill
"""

import asyncio
import json
import math
import time
from collections.abc import Iterator
from typing import Any

from ministack import app
from ministack.core import lambda_runtime

from .faults import hit, rules, short_name
from .patches import Function, around

# docs/performance.md gives the sources.
SECONDS_A_REQUEST = 0.03
# For all of a sandbox's connections together: 625 Mbit/s.
BYTES_A_SECOND = 78_000_000
INDEXES = ("by_pipeline", "by_status")

Item = dict[str, dict[str, str]]
# Each item as the meter last saw it written, since a write is billed by the larger of old and new.
written: dict[str, Item] = {}
# By the access key that stands for a sandbox, when its network has carried all that it was asked to.
free_at: dict[str, float] = {}


def service_of(headers: Any, query: Any) -> str:
    """A signed link has its credential in the query."""
    credential = headers.get("authorization") or "".join(query.get("X-Amz-Credential", ""))
    scope = credential.split("/")
    return str(scope[3]) if len(scope) > 3 else ""


def size(item: Item) -> int:
    return sum(len(name) + len(text.encode()) for name, value in item.items() for text in value.values())


def kilobytes(item: Item) -> int:
    return math.ceil(size(item) / 1024)


def index_units(old: Item, new: Item) -> int:
    """An entry that moves within an index is deleted and written again."""
    moved = sum(kilobytes(old) for index in INDEXES if index in old and old[index] != new.get(index))
    return moved + sum(kilobytes(new) for index in INDEXES if index in new)


def writes(operation: str, asked: Any) -> Iterator[tuple[str, int]]:
    """The key of each item that the request writes, with the units that DynamoDB bills for it."""
    parts = [part for entry in asked.get("TransactItems", []) for part in entry.values()]
    for part in [asked] if operation in ("PutItem", "DeleteItem") else parts:
        new, named = part.get("Item", {}), part.get("Item") or part["Key"]
        key = f"{named['pk']['S']} {named['sk']['S']}"
        old, written[key] = written.get(key, {}), new
        units = max(1, kilobytes(old), kilobytes(new)) * (2 if parts else 1)
        yield key, units + index_units(old, new)


def read_units(asked: Any, answer: Any) -> float:
    items = answer.get("Items") or [answer.get("Item", {})]
    units = max(1, math.ceil(sum(map(size, items)) / 4096))
    return units if asked.get("ConsistentRead") else units / 2


def usage(service: str, operation: str, body: bytes, answer: bytes) -> dict[str, Any]:
    line: dict[str, Any] = {"service": service, "operation": operation}
    if service == "dynamodb" and operation in ("GetItem", "Query"):
        found = json.loads(answer)
        line |= {"read_units": read_units(json.loads(body), found), "items": found.get("ScannedCount", 0)}
    elif service == "dynamodb":
        line["written"] = dict(writes(operation, json.loads(body)))
    return line


async def request(original: Function, method: str, path: str, headers: Any, body: bytes, query: Any, *rest: Any) -> Any:
    began, service = time.monotonic(), service_of(headers, query)
    answer = await original(method, path, headers, body, query, *rest)
    for rule in rules("bench", "meter", ""):
        operation = headers.get("x-amz-target", "").rpartition(".")[2] or ("LIST" if "list-type" in query else method)
        hit(rule, json.dumps(usage(service, operation, body, answer[2])))
    if service == "s3" and any(rules("bench", "network", "")):
        # The time that the emulator has taken stands for part of S3's own.
        key = app.extract_access_key_id(headers, query)
        first_byte = max(began + SECONDS_A_REQUEST, free_at.get(key, 0))
        free_at[key] = first_byte + (len(body) + len(answer[2])) / BYTES_A_SECOND
        await asyncio.sleep(free_at[key] - time.monotonic())
    return answer


def invoke(original: Function, worker: Any, *arguments: Any, **keywords: Any) -> Any:
    began, is_new = time.monotonic(), worker._proc is None
    try:
        return original(worker, *arguments, **keywords)
    finally:
        for rule in rules("bench", "meter", ""):
            line = {
                "function": short_name(worker.config),
                "seconds": time.monotonic() - began,
                "megabytes": worker.config["MemorySize"],
                "is_new_tenant": is_new and "TenancyConfig" in worker.config,
            }
            hit(rule, json.dumps(line))


def apply() -> None:
    around(lambda_runtime.ProvidedWorker, "invoke")(invoke)
    around(app, "_dispatch_service_request")(request)
