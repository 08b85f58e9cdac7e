"""An address for the issuer's CloudFront distribution that needs no name lookup. Loopback stands in for TLS."""

from typing import Any

from ministack import app
from ministack.services import cloudfront

from ..deploy import ISSUER_PATH
from . import Function, around


def apply() -> None:
    @around(app, "_handle_cloudfront_dataplane_request")
    async def _(
        original: Function, host: str, path: str, raw: str, query: str, method: str, headers: Any, *rest: Any
    ) -> Any:
        if path.startswith(f"{ISSUER_PATH}/") and (distributions := list(cloudfront._distributions.values())):
            host = distributions[0]["DomainName"]
            path = raw = path.removeprefix(ISSUER_PATH)
            headers = headers | {"host": host, "x-forwarded-proto": "https"}
        return await original(host, path, raw, query, method, headers, *rest)
