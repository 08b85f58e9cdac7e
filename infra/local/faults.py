"""Faults for the tests to inject. With no rules, which is the usual case, nothing here acts.

A rule is a file `NAME.json` in the stack's `faults` folder, and lasts until it is deleted. It names a `function` or
a `service`, and applies to the events or requests that hold every text in `holding`, in which a tenant's id counts.
Each time it acts, it adds a line to `NAME.hits`. A rule for a function acts once for each distinct event, unless it
says `always`.

    fail      the function is not run, and its caller gets an error
    throttle  the same, with Lambda's throttling error; for a service, `times` requests of every `times` + 1
    die       it runs, but the task answers and launches that it makes are lost, and its caller gets an error
    mute      the same, but its caller gets its result
    twice     it runs twice at once
    kill      it is killed when the file `when` exists; its timeout is `timeout`
    hurry     its timeout is `timeout`; for the service `codebuild`: a build gets `minutes`, whatever it asked for
    deny      for a service: the first `times` requests are refused
    refuse    for a service: every request gets the `error` of that name, with the HTTP `status`
    swallow   for the service `codebuild`: a build is accepted, and stays in the queue until the rule is deleted
    crowd     for the service `states`: an execution that starts has had `events` events already
    hasten    for the service `states`: an execution's pauses before its retries last a tenth of a second;
              for `cloudwatch`: an alarm's period lasts `seconds`
    shorten   for the service `sts`: a session lasts 15 minutes, the least that STS gives
    count     nothing goes wrong: a hit is an invocation's tenant, or a service's operation and the items that it read
    time_out  for the service `states`: an execution that is stopped ends as timed out
"""

import contextlib
import contextvars
import functools
import json
import re
import threading
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ministack import app
from ministack.core import lambda_runtime
from ministack.core.responses import error_response_json, error_response_xml
from ministack.services import lambda_svc, stepfunctions

from . import settings
from .patches import Function, alarms, around, builds
from .patches.sandboxes import end_sandbox, tenant

THROTTLES = {
    "s3": lambda: error_response_xml("SlowDown", "Please reduce your request rate", 503),
    "dynamodb": lambda: error_response_json("ThrottlingException", "Rate exceeded", 400),
    "lambda": lambda: error_response_json("TooManyRequestsException", "Rate exceeded", 429),
}

seen: Counter[tuple[Path, str]] = Counter()
# The texts that identify a run whose answers and launches are being lost.
muted: list[str] = []
events_by_token: dict[str, str] = {}


@functools.lru_cache(1)
def read_rules(folder: Path, _version: int) -> list[dict[str, Any]]:
    found = []
    for path in folder.glob("*.json"):
        with contextlib.suppress(OSError):
            found.append(json.loads(path.read_text()) | {"path": path})
    return found


def rules(key: str, name: str, text: str) -> Iterator[dict[str, Any]]:
    folder = settings.folder() / "faults"
    try:
        changed = folder.stat().st_mtime_ns
    except FileNotFoundError:
        return
    # A folder's time moves in steps, so one that has only just changed may change again unseen.
    version = changed if time.time_ns() - changed > 20_000_000 else time.time_ns()
    for rule in read_rules(folder, version):
        if rule.get(key) == name and all(part in text for part in rule["holding"]):
            yield rule


def count(rule: dict[str, Any], what: str = "") -> int:
    seen[rule["path"], what] += 1
    return seen[rule["path"], what]


def hit(rule: dict[str, Any], text: str = "hit") -> None:
    with rule["path"].with_suffix(".hits").open("a") as hits:
        hits.write(f"{text}\n")


def short_name(config: Any) -> str:
    return str(config["FunctionName"]).removeprefix("plangate-")


def error(kind: str) -> dict[str, Any]:
    return {"error": True, "body": {"errorType": kind, "errorMessage": "an injected fault"}}


def denial(service: str) -> Any:
    if service == "sts":
        fault = "<Error><Type>Sender</Type><Code>AccessDenied</Code><Message>An injected fault</Message></Error>"
        return 403, {"Content-Type": "text/xml"}, f"<ErrorResponse>{fault}</ErrorResponse>".encode()
    refuse = error_response_xml if service == "s3" else error_response_json
    return refuse("AccessDenied", "An injected fault", 403)


def invoke(original: Function, function: Any, event: Any, request: str) -> Any:
    name, text = short_name(function.get("config", function)), f"{json.dumps(event)} {tenant.get()}"
    identity = text
    if isinstance(event, dict):
        events_by_token[str(event.get("token"))] = text
        # A retry of the same work has a new task token, launch token or request id.
        identity = json.dumps([event.get(key) for key in ("stage", "turn", "step", "run", "body", "rawPath")])
        identity += json.dumps([event.get("caller", {}).get("launch", {}).get("step"), list(event.get("request", []))])
    if name.endswith("-runner") and any(mark in text for mark in muted):
        return {}
    for rule in rules("function", name, text):
        if rule["fault"] == "count":
            hit(rule, tenant.get() or "hit")
            continue
        if rule["fault"] in ("kill", "hurry") or (count(rule, identity) > 1 and not rule.get("always")):
            continue
        hit(rule)
        if rule["fault"] == "fail":
            return error("Runtime.ExitError")
        if rule["fault"] == "throttle":
            return lambda_svc._throttle_response("ConcurrentInvocationLimitExceeded", "Rate Exceeded.")
        if rule["fault"] == "twice":
            twin = threading.Thread(target=contextvars.copy_context().run, args=(original, function, event, "twin"))
            twin.start()
            break
        muted.append(rule["holding"][0])
        result = original(function, event, request)
        time.sleep(0.1)
        muted.remove(rule["holding"][0])
        return error("Runtime.ExitError") if rule["fault"] == "die" else result
    return original(function, event, request)


def with_pipeline(event: Any) -> str:
    """A launch names only its step, so the input of that run's execution is added."""
    run = event["step"]["run"] if isinstance(event, dict) and "ticket" in event else None
    executions = list(stepfunctions._executions.values()) if run else []
    return json.dumps([event, [execution["input"] for execution in executions if execution["name"] == run]])


def serve(original: Function, worker: Any, event: Any, *rest: Any, **keywords: Any) -> Any:
    config, done = worker.config, threading.Event()
    found = [rule for rule in rules("function", short_name(config), with_pipeline(event)) if "timeout" in rule]
    if not found or count(found[0]) > 1:
        return original(worker, event, *rest, **keywords)
    rule = found[0]

    def kill_on_cue() -> None:
        while not done.wait(0.02):
            if Path(rule["when"]).exists():
                end_sandbox(worker._proc.pid)
                return hit(rule)

    if rule["fault"] == "kill":
        threading.Thread(target=kill_on_cue, daemon=True).start()
    worker.config = config | {"Timeout": rule["timeout"]}
    try:
        return original(worker, event, *rest, **keywords)
    finally:
        done.set()
        worker.config = config


async def shortened(original: Function, *request: Any) -> Any:
    status, headers, body = await original(*request)
    soon = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 900))
    return status, headers, re.sub(rb"<Expiration>[^<]*", f"<Expiration>{soon}".encode(), body)


async def request(original: Function, method: str, path: str, headers: Any, body: bytes, *rest: Any) -> Any:
    scope, target = headers.get("authorization", "").split("/"), headers.get("x-amz-target", "")
    if muted and target.endswith((".SendTaskSuccess", ".SendTaskFailure")):
        event = events_by_token.get(json.loads(body)["taskToken"], "")
        if any(mark in event for mark in muted):
            return 200, {}, b"{}"
    service = scope[3] if len(scope) > 3 else ""
    text = f"{method} {path} {target} {headers.get('x-amz-tenant-id')} {body[:20000].decode(errors='replace')}"
    for rule in rules("service", service, text):
        if rule["fault"] == "refuse":
            hit(rule)
            return error_response_json(rule["error"], "An injected fault", rule["status"])
        if rule["fault"] == "throttle" and count(rule) % (rule["times"] + 1):
            hit(rule)
            return THROTTLES[service]()
        if rule["fault"] == "deny" and count(rule) <= rule["times"]:
            hit(rule)
            return denial(service)
        if rule["fault"] == "count":
            answer = await original(method, path, headers, body, *rest)
            read = json.loads(answer[2]).get("ScannedCount", 0) if service == "dynamodb" else 0
            hit(rule, f"{target.rpartition('.')[2] or method} {read}")
            return answer
        if rule["fault"] == "shorten":
            return await shortened(original, method, path, headers, body, *rest)
        if rule["fault"] == "time_out":
            hit(rule)
            stepfunctions._executions[json.loads(body)["executionArn"]]["status"] = "TIMED_OUT"
            return 200, {}, b"{}"
    return await original(method, path, headers, body, *rest)


def execute_build(original: Function, project: Any, asked: Any, build: Any) -> None:
    for rule in rules("service", "codebuild", json.dumps(asked)):
        if rule["fault"] == "hurry":
            build["timeoutInMinutes"] = rule["minutes"]
        if rule["fault"] == "swallow":
            hit(rule)
            while rule["path"].exists():
                time.sleep(0.1)
    original(project, asked, build)


def run_execution(original: Function, arn: str) -> None:
    execution = stepfunctions._executions[arn]
    for rule in rules("service", "states", execution["input"]):
        if rule["fault"] == "crowd":
            hit(rule)
            for _ in range(rule["events"]):
                stepfunctions._add_event(execution, "PassStateEntered")
    original(arn)


def pause_before_retry(original: Function, retrier: Any, tries: int, execution: Any) -> Any:
    if any(rule["fault"] == "hasten" for rule in rules("service", "states", execution["input"])):
        return 0.1
    return original(retrier, tries, execution)


def alarm_period(original: Function, alarm: Any) -> Any:
    hastened = (rule["seconds"] for rule in rules("service", "cloudwatch", "") if rule["fault"] == "hasten")
    return next(hastened, None) or original(alarm)


def apply() -> None:
    around(alarms, "period_of")(alarm_period)
    around(stepfunctions, "_pause_before_retry")(pause_before_retry)
    around(builds, "execute")(execute_build)
    around(stepfunctions, "_run_execution")(run_execution)
    around(lambda_svc, "_execute_function_provided_warm")(invoke)
    around(lambda_runtime.ProvidedWorker, "invoke")(serve)
    around(app, "_dispatch_service_request")(request)
