"""A second IAM evaluator, for the tests, which also knows the condition keys and resources that each action takes.

If the stack's `simulator.json` holds a command, that is started. It reads a simulation from each line, in the form
that @cloud-copilot/iam-simulate takes, and answers with a line: `Allowed`, or why not.
"""

import functools
import json
import subprocess
import threading
from typing import Any

from ministack.core import iam_evaluator
from ministack.services import iam, sts

from .. import settings
from ..server import ACCOUNT

turn = threading.Lock()


@functools.cache
def process() -> "subprocess.Popen[str] | None":
    file = settings.folder() / "simulator.json"
    if not file.exists():
        return None
    return subprocess.Popen(json.loads(file.read_text()), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def text(policy: Any) -> str:
    """The emulator keeps some policies as JSON, and some parsed."""
    return policy if isinstance(policy, str) else json.dumps(policy)


def managed(arn: str) -> str:
    return text(iam_evaluator._resolve_managed_policy_document(arn, ACCOUNT))


def policy_of_resource(action: str, resource: str) -> str:
    if action.startswith("sts:"):
        return text(iam._roles.get(resource.rpartition("/")[2], {}).get("AssumeRolePolicyDocument", ""))
    found = iam_evaluator._resource_policy(action.partition(":")[0], resource)
    return text(found[0] or "") if found else ""


@functools.lru_cache(4096)
def ask(request: str, policies: tuple[str, ...], session_policies: tuple[str, ...], resource_policy: str) -> str:
    simulation = {
        "request": json.loads(request),
        "identityPolicies": [{"name": str(index), "policy": json.loads(one)} for index, one in enumerate(policies)],
    }
    if statements := [statement for policy in session_policies for statement in json.loads(policy)["Statement"]]:
        simulation["sessionPolicy"] = {"Version": "2012-10-17", "Statement": statements}
    if resource_policy:
        simulation["resourcePolicy"] = json.loads(resource_policy)
    child = process()
    assert child and child.stdin and child.stdout
    with turn:
        print(json.dumps(simulation), file=child.stdin, flush=True)
        return child.stdout.readline().strip() or "the simulator has died"


def verdict(key: str, action: str, resource: str, context: dict[str, Any]) -> str | None:
    """For a role's session with the access key `key`. None if there is no simulator."""
    if process() is None:
        return None
    session = sts._sessions[key]
    role = iam._roles[session["Arn"].split("/")[1]]
    policies = (*map(text, role["InlinePolicies"].values()), *map(managed, role["AttachedPolicies"]))
    passed = session.get("SessionPolicies") or {}
    limits = (*filter(None, [passed.get("Policy")]), *map(managed, passed.get("PolicyArns", [])))
    tags = {f"aws:PrincipalTag/{tag['Key']}": tag["Value"] for tag in session.get("SessionTags") or []}
    request = {
        "principal": session["Arn"],
        "action": action,
        "resource": {"resource": resource, "accountId": ACCOUNT},
        "contextVariables": {name: value for name, value in context.items() if value} | tags,
    }
    return ask(json.dumps(request), policies, limits, policy_of_resource(action, resource))
