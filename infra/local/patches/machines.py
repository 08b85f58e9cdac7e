"""Step Functions: dynamic timeouts, stops that stop, real retries, and the checks that AWS makes of a task."""

import json
import random
import re
import threading
import time
from typing import Any

from ministack.core import iam_evaluator, lambda_runtime
from ministack.core.responses import error_response_json, get_region
from ministack.services import stepfunctions

from . import Function, around
from .history import record_state

PAYLOAD_LIMIT = 256 << 10


def check_size(what: str, data: Any) -> None:
    if len(json.dumps(data, ensure_ascii=False).encode()) > PAYLOAD_LIMIT:
        raise stepfunctions._ExecutionError("States.DataLimitExceeded", f"The task's {what} is too large")


def check_invoke(execution: Any, function: str) -> None:
    machine = stepfunctions._state_machines[execution["stateMachineArn"]]
    identity = machine["stateMachineArn"].replace("states", "lambda").replace("stateMachine:", "function:")
    session = lambda_runtime.execution_credentials({"FunctionArn": identity, "Role": machine["roleArn"]})
    # This thread is no signed request, whichever request started it.
    iam_evaluator._signed_request.set(None)
    if iam_evaluator.enforce(session["AWS_ACCESS_KEY_ID"], "lambda:InvokeFunction", "lambda", get_region(), function):
        raise stepfunctions._ExecutionError("Lambda.AccessDeniedException", f"{machine['roleArn']} may not invoke it")


def prepare_task(state: Any, arguments: Any, state_input: Any, execution: Any, context: Any) -> Any:
    """Checks a task as AWS does, and returns its definition as this attempt is to run it."""
    check_size("input", arguments)
    if ":lambda:invoke" in state["Resource"]:
        check_invoke(execution, arguments["FunctionName"])
    attempt = state | {"execution": execution}
    if "TimeoutSeconds" in state:
        seconds = stepfunctions._jsonata_state_field(state, "TimeoutSeconds", "number", state_input, context)
        attempt["TimeoutSeconds"] = seconds
    return attempt


def await_answer(answered: threading.Event, timeout: float, state: Any) -> bool:
    stepfunctions._add_event(state["execution"], "TaskSubmitted")
    deadline = time.monotonic() + timeout
    while not answered.wait(0.25):
        if time.monotonic() >= deadline or state["execution"]["status"] != "RUNNING":
            return False
    return True


def pause_before_retry(retrier: Any, count: int, _execution: Any) -> float:
    longest = retrier.get("IntervalSeconds", 1) * retrier.get("BackoffRate", 2.0) ** min(count, 30)
    longest = min(longest, retrier.get("MaxDelaySeconds", longest))
    return float(random.uniform(0, longest) if retrier.get("JitterStrategy") == "FULL" else longest)


def apply() -> None:
    for helper in (check_size, prepare_task, await_answer, pause_before_retry, record_state):
        setattr(stepfunctions, f"_{helper.__name__}", helper)

    @around(stepfunctions, "_fail_execution")
    def _(original: Function, execution: Any, *cause: Any) -> None:
        if execution["status"] == "RUNNING":
            original(execution, *cause)

    @around(stepfunctions, "_start_execution")
    def _(original: Function, request: Any) -> Any:
        if not re.fullmatch(r"[\w-]{1,80}", request.get("name", "unnamed"), re.ASCII):
            return error_response_json("InvalidName", "The execution's name is not valid", 400)
        return original(request)
