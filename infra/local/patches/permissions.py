"""IAM: the condition keys and variables that the template uses, and the rights that a call needs in passing."""

import contextvars
import dataclasses
import json
import os
import re
from typing import Any
from urllib.parse import parse_qsl

from ministack import app
from ministack.core import iam_actions, iam_evaluator
from ministack.core.responses import error_response_xml, get_region
from ministack.services import s3, ssm, sts, tagging

from . import Function, around, findings, simulator

VARIABLE = re.compile(r"\$\{([^}]+)\}")
# The characters that a session's policies and tags may have between them. STS limits a compressed form that it does
# not describe, so this is a cautious guess: half of what it allows a policy's plain text.
SESSION_BUDGET = 1024


@dataclasses.dataclass
class Request:
    method: str
    headers: Any
    body: bytes
    query: Any


current: contextvars.ContextVar[Request] = contextvars.ContextVar("current")


def partitions(request: Any) -> list[str]:
    """The partition keys that a DynamoDB request touches, for a table whose key is named `pk`."""
    parts = [request, *(part for item in request.get("TransactItems", []) for part in item.values())]
    keys = [part.get("Key", part.get("Item", {})).get("pk") for part in parts]
    if "KeyConditionExpression" in request:
        keys.append(request["ExpressionAttributeValues"][request["KeyConditionExpression"].split()[2]])
    return [key["S"] for key in keys if key and "S" in key]


def substituted(statement: Any, context: Any) -> Any:
    """A variable with no value matches nothing."""
    if "${" not in f"{statement.resources}{statement.conditions}":
        return statement

    def fill(text: str) -> str:
        return VARIABLE.sub(lambda name: iam_evaluator._resolve_condition_key(name[1], context) or "\0", text)

    conditions = json.loads(fill(json.dumps(statement.conditions)), strict=False) if statement.conditions else {}
    return dataclasses.replace(statement, resources=list(map(fill, statement.resources)), conditions=conditions)


def key_use_by_s3(action: str, resource: str, request: Request) -> list[tuple[str, str]]:
    bucket = resource.removeprefix("arn:aws:s3:::").partition("/")[0]
    key = s3._bucket_default_sse_headers(bucket).get("x-amz-server-side-encryption-aws-kms-key-id")
    if not key or request.method == "HEAD":
        return []
    if action in ("s3:GetObject", "s3:GetObjectVersion"):
        return [("kms:Decrypt", key)]
    if action == "s3:PutObject":
        return [("kms:GenerateDataKey", key)] + ([("kms:Decrypt", key)] if "uploadId" in request.query else [])
    return []


def key_use_by_ssm(action: str, request: Request) -> list[tuple[str, str]]:
    asked = json.loads(request.body or b"{}")
    if action == "ssm:PutParameter" and asked.get("Type") == "SecureString":
        return [("kms:Encrypt", key) for key in [asked.get("KeyId", "")] if key.startswith("arn:")]
    if not asked.get("WithDecryption"):
        return []
    names = asked.get("Names") or [asked.get("Name")]
    below = f"{asked['Path'].rstrip('/')}/" if "Path" in asked else None
    read = (one for name, one in ssm._parameters.items() if name in names or (below and name.startswith(below)))
    return [("kms:Decrypt", key) for key in {one.get("KeyId") or "" for one in read} if key.startswith("arn:")]


def further_checks(action: str, resource: str) -> list[tuple[str, str, dict[str, str]]]:
    """What the service does next with the caller's rights: an action, a resource and a context for each."""
    service, request = action.partition(":")[0], current.get(None)
    if request is None:
        return []
    if action == "sts:AssumeRole" and b"&Tags." in request.body:
        return [("sts:TagSession", resource, {})]
    uses = key_use_by_s3(action, resource, request) if service == "s3" else []
    uses += key_use_by_ssm(action, request) if service == "ssm" else []
    return [(use, key, {"kms:ViaService": f"{service}.{get_region()}.amazonaws.com"}) for use, key in uses]


def second_opinion(key: str, action: str, resource: str, context: dict[str, Any]) -> Any:
    """Refuses a call by a role of the stack, or by a job, that only the emulator would allow."""
    principal = sts._sessions.get(key, {}).get("Arn", "")
    if action == "sts:GetCallerIdentity" or not (findings.is_stacks(principal) or "/plangate-" in principal):
        return None
    tags = tagging.resource_tags(resource) if action.startswith(("lambda:", "states:")) else None
    context = context | {f"aws:ResourceTag/{name}": value for name, value in (tags or {}).items()}
    verdict = simulator.verdict(key, action, resource, context | {"aws:SecureTransport": "true"})
    if verdict in (None, "Allowed"):
        return None
    # Whether a role trusts the broker is the emulator's next question.
    if not action.startswith("sts:"):
        findings.record(f"{principal} may do {action} on {resource} here, but the simulator says: {verdict}")
    return iam_evaluator.EvalResult("ImplicitDeny", principal)


def enforce(
    original: Function,
    key: str,
    action: str,
    service: str,
    region: str,
    resource_arn: str = "*",
    service_context: dict[str, Any] | None = None,
) -> Any:
    for wanted, resource, context in [
        (action, resource_arn, service_context or {}),
        *further_checks(action, resource_arn),
    ]:
        owner = service if wanted == action else wanted.partition(":")[0]
        if denial := original(key, wanted, owner, region, resource, context):
            if findings.is_control_function(getattr(denial, "principal_arn", "")):
                findings.record(f"{denial.principal_arn} was refused {wanted} on {resource}")
            return denial
        if denial := second_opinion(key, wanted, resource, context):
            return denial
    return None


def session_refusal(headers: Any, body: bytes) -> Any:
    asked = dict(parse_qsl(body.decode()))
    if "x-amz-security-token" in headers and int(asked.get("DurationSeconds", 3600)) > 3600:
        return error_response_xml("ValidationError", "A chained session lasts an hour at most", 400)
    if sum(len(value) for name, value in asked.items() if name.startswith(("Policy", "Tags"))) > SESSION_BUDGET:
        return error_response_xml("PackedPolicyTooLarge", "The session's policy and tags are too large", 400)
    return None


def patch_contexts() -> None:
    @around(iam_evaluator, "_resolve_condition_key")
    def _(original: Function, key: str, *rest: Any) -> Any:
        # Loopback stands in for TLS.
        return "true" if key.lower() == "aws:securetransport" else original(key, *rest)

    @around(iam_evaluator, "_first_match")
    def _(original: Function, context: Any, statements: Any, effect: str) -> Any:
        relevant = (
            substituted(one, context)
            for one in statements
            if one.effect == effect and iam_evaluator._action_matches(context.action, one.actions, one.not_actions)
        )
        return original(context, relevant, effect)

    @around(iam_actions, "request_tag_context")
    def _(original: Function, service: str, action: str, body: bytes, *rest: Any) -> Any:
        context = original(service, action, body, *rest)
        if service == "kms":
            pairs = json.loads(body).get("EncryptionContext", {}).items()
            return context | {f"kms:EncryptionContext:{name}": value for name, value in pairs}
        if service == "dynamodb":
            return context | {"dynamodb:LeadingKeys": partitions(json.loads(body))}
        return context

    @around(iam_actions, "extract_resource_arn")
    def _(original: Function, service: str, method: str, path: str, headers: Any, body: bytes, *rest: Any) -> Any:
        # The emulator knows an SSM request's resource only if it has a `Name`.
        if service == "ssm" and (names := (asked := json.loads(body)).get("Names") or [asked.get("Path")])[0]:
            body = json.dumps({"Name": os.path.commonpath(names)}).encode()
            headers = headers | {"x-amz-target": "AmazonSSM.GetParameter"}
        # And a request for builds only if it names their project.
        if service == "codebuild" and (builds := json.loads(body).get("ids")):
            body = json.dumps({"projectName": builds[0].partition(":")[0]}).encode()
        return original(service, method, path, headers, body, *rest)

    @around(iam_actions, "_s3_object_context")
    def _(original: Function, action: str, query: Any, path: str, headers: Any) -> Any:
        conditions = {f"s3:{name}": headers[name] for name in ("if-none-match", "if-match") if name in headers}
        return original(action, query, path, headers) | conditions


def apply() -> None:
    patch_contexts()
    plain_enforce = iam_evaluator.enforce
    around(iam_evaluator, "enforce")(enforce)

    @around(app, "_dispatch_service_request")
    async def _(original: Function, method: str, path: str, headers: Any, body: bytes, query: Any, *rest: Any) -> Any:
        current.set(Request(method, headers, body, query))
        if body.startswith(b"Action=AssumeRole&") and (refusal := session_refusal(headers, body)):
            return refusal
        answer = await original(method, path, headers, body, query, *rest)
        # S3 admits that a key is missing only to those who may list the bucket.
        if method in ("GET", "HEAD") and answer[0] == 404 and b"NoSuchKey" in answer[2]:
            key, bucket = app.extract_access_key_id(headers, query), f"arn:aws:s3:::{path.split('/')[1]}"
            if plain_enforce(key, "s3:ListBucket", "s3", get_region(), bucket):
                return s3._error("AccessDenied", "The caller is not authorized to list the bucket", 403)
        return answer
