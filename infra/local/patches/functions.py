"""Lambda's API: requests that AWS refuses are refused, and a throttled event waits in its queue."""

import json
import time
from typing import Any

from ministack.core.responses import error_response_json
from ministack.services import lambda_svc
from ministack.services.cloudformation import stacks

from . import Function, around
from .sandboxes import tenant

PAYLOAD_LIMITS = {"Event": 1 << 20, "RequestResponse": 6 << 20}


def execute_when_admitted(function: Any, event: Any, expiry: float) -> Any:
    """A throttle is not one of an event's retries. Lambda tries again after 1 s, then ever later, up to 5 minutes."""
    pause = 1
    while (result := lambda_svc._execute_function(function, event)).get("throttle") and time.time() + pause < expiry:
        time.sleep(pause)
        pause = min(2 * pause, 300)
    return result


def apply() -> None:
    lambda_svc._execute_when_admitted = execute_when_admitted

    @around(stacks, "_provision_resource")
    def _(original: Function, kind: str, logical_id: str, properties: Any, *rest: Any, **keywords: Any) -> Any:
        made = original(kind, logical_id, properties, *rest, **keywords)
        if kind == "AWS::Lambda::Function" and "TenancyConfig" in properties:
            lambda_svc._functions[made[0]]["config"]["TenancyConfig"] = properties["TenancyConfig"]
        return made

    @around(lambda_svc, "_invoke")
    async def _(original: Function, name: str, event: Any, headers: Any, *rest: Any, **keywords: Any) -> Any:
        function = lambda_svc._functions.get(name)
        if function and ("TenancyConfig" in function["config"]) != ("x-amz-tenant-id" in headers):
            message = "A tenant id is required by, and only allowed for, a function with tenant isolation"
            return error_response_json("InvalidParameterValueException", message, 400)
        if len(json.dumps(event)) > PAYLOAD_LIMITS.get(headers.get("x-amz-invocation-type"), 6 << 20):
            return error_response_json("RequestEntityTooLargeException", "The payload is too large", 413)
        tenant.set(headers.get("x-amz-tenant-id"))
        return await original(name, event, headers, *rest, **keywords)

    @around(lambda_svc, "_execute_function_provided_warm")
    def _(original: Function, *arguments: Any) -> Any:
        result = original(*arguments)
        if result.get("log"):
            print(result["log"], flush=True)
        if len(json.dumps(result.get("body"), ensure_ascii=False)) > PAYLOAD_LIMITS["RequestResponse"]:
            return {"error": True, "body": {"errorType": "Function.ResponseSizeTooLarge"}}
        return result
