"""IAM: the condition keys that the template's policies test, and the limits of a session."""

import json
import os
from typing import Any
from urllib.parse import parse_qsl

from ministack import app
from ministack.core import iam_actions, iam_evaluator
from ministack.core.responses import error_response_xml

from . import Function, around, rewrite


def partitions(request: Any) -> list[str]:
    """The partition keys that a DynamoDB request touches, for a table whose key is named `pk`."""
    parts = [request, *(part for item in request.get("TransactItems", []) for part in item.values())]
    keys = [part.get("Key", part.get("Item", {})).get("pk") for part in parts]
    if "KeyConditionExpression" in request:
        keys.append(request["ExpressionAttributeValues"][request["KeyConditionExpression"].split()[2]])
    return [key["S"] for key in keys if key and "S" in key]


def apply() -> None:
    # Loopback stands in for TLS.
    rewrite(
        iam_evaluator,
        "_resolve_condition_key",
        {'if k == "aws:securetransport":': 'if k == "aws:securetransport":\n        return "true"'},
    )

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
        return original(service, method, path, headers, body, *rest)

    @around(iam_actions, "_s3_object_context")
    def _(original: Function, action: str, query: Any, path: str, headers: Any) -> Any:
        conditions = {f"s3:{name}": headers[name] for name in ("if-none-match", "if-match") if name in headers}
        return original(action, query, path, headers) | conditions

    @around(app, "_dispatch_service_request")
    async def _(original: Function, method: str, path: str, headers: Any, body: bytes, *rest: Any) -> Any:
        if body.startswith(b"Action=AssumeRole&"):
            asked = dict(parse_qsl(body.decode()))
            chained_too_long = "x-amz-security-token" in headers and int(asked.get("DurationSeconds", 3600)) > 3600
            if chained_too_long or len(asked.get("Policy", "")) > 2048 or len(asked["RoleSessionName"]) > 64:
                return error_response_xml("ValidationError", "The session is past a limit of STS", 400)
        return await original(method, path, headers, body, *rest)
