"""An execution's history: the events that Step Functions records, and the end of an execution that has too many."""

import json
import threading
from typing import Any

from ministack.services import stepfunctions

from . import Function, around

MOST_EVENTS = 25_000
FULL = f"The execution reached the maximum number of history events ({MOST_EVENTS})."
branch = threading.local()


def record_state(execution: Any, kind: str, name: str, moment: str, data: Any) -> None:
    """For the states inside a Map, which the emulator leaves out. `moment` is Entered or Exited."""
    details = {"name": name, "input" if moment == "Entered" else "output": json.dumps(data)}
    stepfunctions._add_event(execution, f"{kind}State{moment}", {f"state{moment}EventDetails": details})


def link(execution: Any, event: Any) -> Any:
    """Names the event before it in its own branch, as Step Functions does. Each branch of a Map has a thread."""
    last_execution, last_id = getattr(branch, "last", (None, 0))
    event["previousEventId"] = last_id if last_execution is execution else event["id"] - 1
    branch.last = (execution, event["id"])
    return event


def apply() -> None:
    @around(stepfunctions, "_add_event")
    def _(original: Function, execution: Any, kind: str, *details: Any) -> Any:
        if kind.startswith("Execution"):
            return original(execution, kind, *details)
        if len(execution["events"]) >= MOST_EVENTS - 1:
            stepfunctions._fail_execution(execution, "States.Runtime", FULL)
        return link(execution, original(execution, kind, *details)) if execution["status"] == "RUNNING" else None

    @around(stepfunctions, "_run_sub_machine")
    def _(original: Function, states: Any, start: str, data: Any, execution: Any, context: Any) -> Any:
        if "Map" not in context:
            return original(states, start, data, execution, context)
        stepfunctions._add_event(execution, "MapIterationStarted")
        output = original(states, start, data, execution, context)
        stepfunctions._add_event(execution, "MapIterationSucceeded")
        return output

    @around(stepfunctions, "_run_map_items")
    def _(original: Function, state: Any, data: Any, execution: Any, context: Any) -> Any:
        stepfunctions._add_event(execution, "MapStateStarted")
        output = original(state, data, execution, context)
        stepfunctions._add_event(execution, "MapStateSucceeded")
        return output
