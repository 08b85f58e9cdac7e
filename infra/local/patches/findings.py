"""Calls that plangate's own roles should never have made. Their code may swallow the refusal, so each is written down.

The tests fail on any line of the stack's `findings.log`.
"""

import contextvars
import json
import re
from typing import Any

from ministack.core.router import extract_access_key_id
from ministack.services import stepfunctions, sts

from .. import settings
from ..deploy import STACK

# Deploy steps call what pipelines name. The others are in the hands of users' code, whose calls are often refused.
NOT_OURS_ALONE = ("DeployRole", "JobRole", "BuildRole", "RunnerRole")
# The path and the body of the request that is being served.
request = contextvars.ContextVar("request", default=("", b""))


def caller(headers: Any) -> str:
    """The ARN of the session that signed a request, if a role's did."""
    return str(sts._sessions.get(extract_access_key_id(headers, {}), {}).get("Arn", ""))


def is_stacks(principal: str) -> bool:
    return bool(re.search(rf":assumed-role/{STACK}-[A-Z]\w+Role-", principal))


def is_control_function(principal: str) -> bool:
    return is_stacks(principal) and not any(name in principal for name in NOT_OURS_ALONE)


def subjects() -> list[str]:
    """The keys that the request names, and the pipelines of its runs. They tell whose work it was part of."""
    path, body = request.get()
    text = f"{path} {body[:20000].decode(errors='replace')}"
    keys = re.findall(r'"(?:pk|sk|Name|Path|SecretId)": ?(?:\{"S": ?)?"([^"]*)"', text)
    inputs = [execution["input"] for execution in list(stepfunctions._executions.values()) if execution["name"] in text]
    return [path, *keys, *(json.loads(given).get("pipeline", "") for given in inputs)]


def record(finding: str) -> None:
    with (settings.folder() / "findings.log").open("a") as log:
        print(finding, "about", *subjects(), file=log)
