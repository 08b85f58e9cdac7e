"""On AWS an execution outlives everything. Here one of the run machine outlives a clean stop of the emulator.

It begins again at its first state, under its own name and definition. That machine asks each stage's record what to
do, so it comes back to where it was. The same is not safe for any other machine.
"""

import contextvars
import os
import threading
import time
from typing import Any

from ministack.services import stepfunctions

from ..deploy import STACK
from ..server import listens
from . import Function, around


def resume(arn: str) -> None:
    # By then, every service has loaded its data.
    while not listens(int(os.environ["GATEWAY_PORT"])):
        time.sleep(0.05)
    stepfunctions._run_execution(arn)


def apply() -> None:
    @around(stepfunctions, "_restore_state")
    def _(original: Function, data: Any) -> None:
        running = [
            execution
            for execution in data["executions"].all_values()
            if execution["status"] == "RUNNING" and execution["stateMachineArn"].endswith(f":{STACK}-run")
        ]
        # The emulator fails each execution that it finds running.
        for execution in running:
            execution["status"] = "RESUMING"
        original(data)
        for execution in running:
            execution["status"] = "RUNNING"
            machine = stepfunctions._state_machines[execution["stateMachineArn"]]
            execution.setdefault("definition", machine["definition"])
            arguments = (resume, execution["executionArn"])
            threading.Thread(target=contextvars.copy_context().run, args=arguments, daemon=True).start()
