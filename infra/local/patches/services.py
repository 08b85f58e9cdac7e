"""Schedules in seconds, and an API address that needs no name lookup."""

import os
import re
from typing import Any

from ministack.services import apigateway, eventbridge
from ministack.services.cloudformation import stacks

from . import Function, around

SECONDS = re.compile(r"rate\((\d+) seconds?\)")


def apply() -> None:
    eventbridge._SCHEDULER_TICK_INTERVAL = 0.5
    eventbridge._RATE_RE = re.compile(f"{eventbridge._RATE_RE.pattern}|{SECONDS.pattern}")

    @around(eventbridge, "_parse_rate_seconds")
    def _(original: Function, expression: str) -> Any:
        seconds = SECONDS.fullmatch(expression)
        return int(seconds[1]) if seconds else original(expression)

    @around(stacks, "_provision_resource")
    def _(original: Function, kind: str, *rest: Any, **keywords: Any) -> Any:
        identifier, attributes = original(kind, *rest, **keywords)
        if kind == "AWS::ApiGatewayV2::Api":
            endpoint = f"{os.environ['AWS_ENDPOINT_URL']}/_aws/execute-api/{identifier}"
            apigateway._apis[identifier]["apiEndpoint"] = attributes["ApiEndpoint"] = endpoint
        return identifier, attributes
