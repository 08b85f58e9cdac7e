"""Schedules in seconds, a bucket's default encryption, and an API address that needs no name lookup."""

import os
import re
from typing import Any

from ministack.services import apigateway, eventbridge, s3
from ministack.services.cloudformation import stacks

from . import Function, around

SECONDS = re.compile(r"rate\((\d+) seconds?\)")


def encryption(settings: Any) -> bytes:
    default = settings["ServerSideEncryptionConfiguration"][0]["ServerSideEncryptionByDefault"]
    fields = "".join(f"<{name}>{value}</{name}>" for name, value in default.items())
    rule = f"<Rule><ApplyServerSideEncryptionByDefault>{fields}</ApplyServerSideEncryptionByDefault></Rule>"
    return f"<ServerSideEncryptionConfiguration>{rule}</ServerSideEncryptionConfiguration>".encode()


def apply() -> None:
    eventbridge._SCHEDULER_TICK_INTERVAL = 0.5
    eventbridge._RATE_RE = re.compile(f"{eventbridge._RATE_RE.pattern}|{SECONDS.pattern}")

    @around(eventbridge, "_parse_rate_seconds")
    def _(original: Function, expression: str) -> Any:
        seconds = SECONDS.fullmatch(expression)
        return int(seconds[1]) if seconds else original(expression)

    @around(stacks, "_provision_resource")
    def _(original: Function, kind: str, logical_id: str, properties: Any, *rest: Any, **keywords: Any) -> Any:
        identifier, attributes = original(kind, logical_id, properties, *rest, **keywords)
        if kind == "AWS::S3::Bucket" and "BucketEncryption" in properties:
            s3._put_bucket_encryption(identifier, encryption(properties["BucketEncryption"]))
        if kind == "AWS::ApiGatewayV2::Api":
            endpoint = f"{os.environ['AWS_ENDPOINT_URL']}/_aws/execute-api/{identifier}"
            apigateway._apis[identifier]["apiEndpoint"] = attributes["ApiEndpoint"] = endpoint
        return identifier, attributes
