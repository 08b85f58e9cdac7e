"""Parameter Store: its rates, its cap, and the pause between deleting a name and making it again."""

import json
import time
from typing import Any

from ministack.core.responses import error_response_json
from ministack.services import ssm

from . import Function, around, findings
from .rates import TokenBucket

MOST_PARAMETERS = 10_000
PAUSE_SECONDS = 30
READS = TokenBucket(40, 40)
RATES = {
    "PutParameter": TokenBucket(3, 3),
    "DeleteParameter": TokenBucket(3, 3),
    "DeleteParameters": TokenBucket(3, 3),
    "GetParameter": READS,
    "GetParameters": READS,
    "GetParametersByPath": READS,
}

deleted_at: dict[str, float] = {}


def refusal_to_create(name: str, caller: str) -> Any:
    # AWS says to wait, but not how a request that does not wait fails.
    if name in deleted_at and time.monotonic() < deleted_at[name] + PAUSE_SECONDS:
        if findings.is_stacks(caller):
            findings.record(f"{caller} made {name} again less than 30 seconds after it was deleted")
        return error_response_json("TooManyUpdates", f"{name} was deleted less than 30 seconds ago", 400)
    if len(ssm._parameters) >= MOST_PARAMETERS:
        return error_response_json("ParameterLimitExceeded", "The account has its 10,000 standard parameters", 400)
    return None


def apply() -> None:
    @around(ssm, "handle_request")
    async def _(original: Function, method: str, path: str, headers: Any, body: bytes, *rest: Any) -> Any:
        operation, request = headers.get("x-amz-target", "").rpartition(".")[2], json.loads(body or b"{}")
        if operation in RATES and not RATES[operation].take():
            return error_response_json("ThrottlingException", "Rate exceeded", 400)
        creates = operation == "PutParameter" and request["Name"] not in ssm._parameters
        if creates and (refusal := refusal_to_create(request["Name"], findings.caller(headers))):
            return refusal
        if operation in ("DeleteParameter", "DeleteParameters"):
            names = request.get("Names") or [request["Name"]]
            deleted_at.update({name: time.monotonic() for name in names if name in ssm._parameters})
        return await original(method, path, headers, body, *rest)
