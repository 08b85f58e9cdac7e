"""Step Functions: dynamic timeouts, stops that stop, and the checks that AWS makes of a task."""

import json
import re
import threading
import time
from typing import Any

from ministack.core import iam_evaluator
from ministack.core.responses import error_response_json, get_account_id, get_region
from ministack.services import stepfunctions

from . import Function, around, rewrite

PAYLOAD_LIMIT = 256 << 10


def prepare_task(state: Any, arguments: Any, state_input: Any, execution: Any, context: Any) -> Any:
    """Checks a task as AWS does, and returns its definition as this attempt is to run it."""
    if len(json.dumps(arguments)) > PAYLOAD_LIMIT:
        raise stepfunctions._ExecutionError("States.DataLimitExceeded", "The task's input is too large")
    if ":lambda:invoke" in state["Resource"]:
        role = stepfunctions._state_machines[execution["stateMachineArn"]]["roleArn"]
        request = iam_evaluator.EvalContext(
            principal_arn=role,
            principal_type="AssumedRole",
            principal_account=get_account_id(),
            action="lambda:InvokeFunction",
            resource_arn=arguments["FunctionName"],
            region=get_region(),
        )
        policies = iam_evaluator._gather_role_policies(role.rsplit("/", 1)[-1], get_account_id())
        if iam_evaluator.evaluate(request, policies).decision != "Allow":
            raise stepfunctions._ExecutionError("Lambda.AccessDeniedException", f"{role} may not invoke it")
    attempt = state | {"execution": execution}
    if "TimeoutSeconds" in state:
        seconds = stepfunctions._jsonata_state_field(state, "TimeoutSeconds", "number", state_input, context)
        attempt["TimeoutSeconds"] = seconds
    return attempt


def await_answer(answered: threading.Event, timeout: float, state: Any) -> bool:
    deadline = time.monotonic() + timeout
    while not answered.wait(0.25):
        if time.monotonic() >= deadline or state["execution"]["status"] != "RUNNING":
            return False
    return True


def apply() -> None:
    rewrite(
        stepfunctions,
        "_execute_task",
        {
            '            _add_event(execution, "TaskScheduled", {\n                "taskScheduledEventDetails": {\n': (
                "            attempt = _prepare_task(state_def, effective, raw_input, execution, ctx)\n"
                '            _add_event(execution, "TaskScheduled", {\n                "taskScheduledEventDetails": {\n'
                '                    "parameters": json.dumps(effective),\n'
            ),
            'ctx["Task"]["Token"], state_def': 'ctx["Task"]["Token"], attempt',
            "    while True:\n": (
                "    while execution['status'] == 'RUNNING':\n"
                "        if is_callback:\n"
                "            ctx['Task'] = {'Token': new_uuid()}\n"
            ),
        },
        _prepare_task=prepare_task,
    )
    rewrite(
        stepfunctions,
        "_invoke_with_callback",
        {
            "except _ExecutionError:\n            pass\n": (
                "except _ExecutionError:\n            _task_tokens.pop(token, None)\n            raise\n"
            ),
            "evt.wait(timeout=timeout)": "_await_answer(evt, timeout, state_def)",
        },
        _await_answer=await_answer,
    )
    rewrite(
        stepfunctions,
        "_run_sub_machine",
        {"while current_name:": "while current_name and execution['status'] == 'RUNNING':"},
    )
    rewrite(stepfunctions, "_run_execution", {"time.sleep(0.15)": "time.sleep(0.01)"})

    @around(stepfunctions, "_fail_execution")
    def _(original: Function, execution: Any, *cause: Any) -> None:
        if execution["status"] == "RUNNING":
            original(execution, *cause)

    @around(stepfunctions, "_start_execution")
    def _(original: Function, request: Any) -> Any:
        if not re.fullmatch(r"[\w-]{1,80}", request.get("name", "unnamed"), re.ASCII):
            return error_response_json("InvalidName", "The execution's name is not valid", 400)
        return original(request)
