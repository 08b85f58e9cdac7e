"""API Gateway: a route's throttle, and the answer when Lambda throttles the function behind it."""

import functools
import inspect
from typing import Any

from ministack.services import apigateway, lambda_svc

from . import Function, around
from .rates import TokenBucket

JSON = {"Content-Type": "application/json"}


@functools.cache
def bucket(_api: str, _route: str, rate: float, burst: float) -> TokenBucket:
    return TokenBucket(rate, burst)


def admits(api: str, stage: str, route: str) -> bool:
    limits = apigateway._stages.get(api, {}).get(stage, {}).get("routeSettings", {}).get(route, {})
    if "ThrottlingRateLimit" not in limits:
        return True
    return bucket(api, route, float(limits["ThrottlingRateLimit"]), float(limits["ThrottlingBurstLimit"])).take()


def apply() -> None:
    signature = inspect.signature(apigateway._invoke_lambda_proxy)

    @around(apigateway, "_invoke_lambda_proxy")
    async def _(original: Function, *arguments: Any, **keywords: Any) -> Any:
        given = signature.bind(*arguments, **keywords).arguments
        if not admits(given["api_id"], given["stage"], given["route_key"]):
            return 429, dict(JSON), b'{"message":"Too Many Requests"}'
        return await original(*arguments, **keywords)

    @around(lambda_svc, "lambda_execute_result_to_api_proxy_response")
    def _(original: Function, result: Any) -> Any:
        if result.get("throttle"):
            return {"statusCode": 503, "headers": JSON, "body": '{"message":"Service Unavailable"}'}, None
        return original(result)
