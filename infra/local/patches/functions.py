"""Lambda: a sandbox's processes end with it, and requests that AWS refuses are refused."""

import contextlib
import json
import os
import signal
import socketserver
import subprocess
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ministack.core import lambda_runtime
from ministack.core.responses import error_response_json
from ministack.services import lambda_svc
from ministack.services.cloudformation import stacks

from . import Function, around

PAYLOAD_LIMITS = {"Event": 1 << 20, "RequestResponse": 6 << 20}


def end_sandbox(leader: int) -> None:
    """Kills a function's process and all that it started, which share its session."""
    for entry in Path("/proc").iterdir():
        with contextlib.suppress(ValueError, OSError):
            if os.getsid(int(entry.name)) == leader:
                os.kill(int(entry.name), signal.SIGKILL)


def end_all() -> None:
    for workers in list(lambda_runtime._workers.values()):
        for worker in workers:
            if worker._proc is not None:
                end_sandbox(worker._proc.pid)


def own_session(*arguments: Any, **keywords: Any) -> Any:
    return subprocess.Popen(*arguments, **keywords, start_new_session=True)


def apply() -> None:
    lambda_runtime.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": own_session})
    # Two idle waits of 50 ms in every invocation: for a log line, and for a delayed acknowledgement.
    lambda_runtime.Worker._drain_stderr_bounded.__defaults__ = (0.002, 0.002, 0.25)
    socketserver.StreamRequestHandler.disable_nagle_algorithm = True

    @around(lambda_runtime, "_signal")
    def _(_original: Function, process: Any) -> None:
        if process is not None:
            end_sandbox(process.pid)

    @around(stacks, "_provision_resource")
    def _(original: Function, kind: str, logical_id: str, properties: Any, *rest: Any, **keywords: Any) -> Any:
        made = original(kind, logical_id, properties, *rest, **keywords)
        if kind == "AWS::Lambda::Function" and "TenancyConfig" in properties:
            lambda_svc._functions[made[0]]["config"]["TenancyConfig"] = properties["TenancyConfig"]
        return made

    @around(lambda_svc, "_invoke")
    async def _(original: Function, name: str, event: Any, headers: Any, *rest: Any, **keywords: Any) -> Any:
        isolated = "TenancyConfig" in lambda_svc._functions.get(name, {}).get("config", {})
        if isolated != ("x-amz-tenant-id" in headers):
            message = "A tenant id is required by, and only allowed for, a function with tenant isolation"
            return error_response_json("InvalidParameterValueException", message, 400)
        if len(json.dumps(event)) > PAYLOAD_LIMITS.get(headers.get("x-amz-invocation-type"), 6 << 20):
            return error_response_json("RequestEntityTooLargeException", "The payload is too large", 413)
        return await original(name, event, headers, *rest, **keywords)

    @around(lambda_svc, "_execute_function_provided_warm")
    def _(original: Function, *arguments: Any) -> Any:
        result = original(*arguments)
        if result.get("log"):
            print(result["log"], flush=True)
        if len(json.dumps(result.get("body"), ensure_ascii=False)) > PAYLOAD_LIMITS["RequestResponse"]:
            return {"error": True, "body": {"errorType": "Function.ResponseSizeTooLarge"}}
        return result
