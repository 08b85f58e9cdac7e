"""CloudTrail: management events with their real callers, their errors and the objects that they name, at its own rate.

It is only kept for a few services, and not for the stack's own functions. Unlike AWS's, it does not lag.
"""

import contextlib
import json
from typing import Any
from urllib.parse import parse_qsl

from ministack import app
from ministack.core.responses import error_response_json, get_account_id, get_region
from ministack.core.router import extract_access_key_id
from ministack.services import cloudtrail, iam

from . import Function, around, findings
from .rates import TokenBucket

# By service, the parameters that name an object, with the type that an event gives it.
NAMES = {
    "dynamodb": {"TableName": "AWS::DynamoDB::Table", "ResourceArn": "AWS::DynamoDB::Table"},
    "iam": {"RoleName": "AWS::IAM::Role", "UserName": "AWS::IAM::User", "PolicyArn": "AWS::IAM::Policy"},
    "logs": {"logGroupName": "AWS::Logs::LogGroup"},
    "sns": {"TopicArn": "AWS::SNS::Topic"},
    "sqs": {"QueueUrl": "AWS::SQS::Queue"},
    "ssm": {"Name": "AWS::SSM::Parameter"},
}
# The history has none of these.
DATA_EVENTS = ("Item", "Items", "Message", "MessageBatch", "Query", "Scan", "Publish", "LogEvents")
LOOKUPS = TokenBucket(2, 2)


def service_of(headers: Any) -> str:
    """As its signature has it."""
    scope = headers.get("authorization", "").split("/")
    return str(scope[3]) if len(scope) > 4 else ""


def principal(headers: Any) -> str:
    user = iam._access_keys.get(extract_access_key_id(headers, {}), {}).get("UserName")
    return findings.caller(headers) or f"arn:aws:iam::{get_account_id()}:{f'user/{user}' if user else 'root'}"


def record(service: str, headers: Any, body: bytes, status: int) -> None:
    target = headers.get("x-amz-target")
    request = json.loads(body) if target else dict(parse_qsl(body.decode()))
    name = target.rpartition(".")[2] if target else request["Action"]
    if name.endswith(DATA_EVENTS):
        return
    named = [
        {"ResourceName": request[key], "ResourceType": kind} for key, kind in NAMES[service].items() if key in request
    ]
    cloudtrail.record_event(service, name, "", "", named, get_region(), "", "", {}, "POST")
    event = cloudtrail._get_event_queue()[-1]
    whole = json.loads(event["CloudTrailEvent"])
    whole |= {"userIdentity": {"arn": principal(headers)}, "readOnly": event["ReadOnly"] == "true"}
    event["CloudTrailEvent"] = json.dumps(whole | ({"errorCode": "Failed"} if status >= 400 else {}))


def apply() -> None:
    around(app, "_maybe_record_cloudtrail")(lambda *_: None)

    @around(app, "_dispatch_service_request")
    async def _(original: Function, method: str, path: str, headers: Any, body: bytes, *rest: Any) -> Any:
        service = service_of(headers)
        if headers.get("x-amz-target", "").endswith(".LookupEvents") and not LOOKUPS.take():
            return error_response_json("ThrottlingException", "Rate exceeded", 400)
        answer = await original(method, path, headers, body, *rest)
        if service in NAMES and not findings.is_stacks(findings.caller(headers)):
            # A request that cannot be read has no event.
            with contextlib.suppress(ValueError, KeyError):
                record(service, headers, body, answer[0])
        return answer
