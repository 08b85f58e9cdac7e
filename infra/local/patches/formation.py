"""What CloudFormation refuses: to delete a policy that is attached, and to update a stage that has stale settings."""

from typing import Any

from ministack.services import apigateway, iam
from ministack.services.cloudformation import provisioners

from . import Function, around


def apply() -> None:
    @around(provisioners, "_iam_policy_remove")
    def _(original: Function, arn: str, properties: Any) -> Any:
        provisioners._iam_policy_reconcile_entities(arn, properties, {})
        if iam._policies.get(arn, {}).get("AttachmentCount"):
            raise ValueError("Cannot delete a policy attached to entities.")
        return original(arn, {})

    # Only DeleteRouteSettings removes a route's settings, and CloudFormation never calls it.
    @around(apigateway, "_update_stage")
    def _(original: Function, api: str, name: str, changes: Any) -> Any:
        stage = apigateway._stages.get(api, {}).get(name, {})
        merged = stage.get("routeSettings", {}) | changes.get("routeSettings", {})
        routes = {route["routeKey"] for route in apigateway._routes.get(api, {}).values()}
        for key in merged.keys() - routes:
            message = f"Unable to find Route by key {key} within the provided RouteSettings"
            return apigateway._apigw_error("NotFoundException", message, 404)
        return original(api, name, changes | {"routeSettings": merged})
