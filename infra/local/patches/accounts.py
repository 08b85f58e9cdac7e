"""Every account but the stack's own stands in for one of the user's, with what their configuration takes for granted.

Any role there can be assumed, and may do anything in that account. An `s3` backend finds its bucket and its lock table.
"""

import contextvars
import json
import re
from typing import Any
from urllib.parse import parse_qsl

from ministack import app
from ministack.core.responses import get_account_id, set_request_account_id
from ministack.services import dynamodb, iam, s3

from ..server import ACCOUNT
from . import Function, around

ROLE = re.compile(r"arn:aws[\w-]*:iam::(?P<account>\d{12}):role(?P<path>/(?:.*/)?)(?P<name>[^/]+)")
# A provider names the engine too, and then itself. What it finds missing must stay missing.
ENGINE = re.compile(r"\b(?:OpenTofu|Terraform)/\d")
PROVIDER = "terraform-provider-"


def allowing(action: str, **more: Any) -> str:
    return json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": action, **more}]})


def make_role(account: str, path: str, name: str) -> None:
    set_request_account_id(account)
    if name not in iam._roles:
        trust = allowing("sts:*", Principal={"AWS": "*"})
        iam._create_role({"RoleName": name, "Path": path, "AssumeRolePolicyDocument": trust})
        iam._put_role_policy({"RoleName": name, "PolicyName": "all", "PolicyDocument": allowing("*", Resource="*")})


def make_bucket(name: str) -> None:
    """Other accounts may use it, since a state's readers often have other roles than its writer."""
    if s3._bucket_owner_account(name) is None:
        s3._create_bucket(name, b"")
        s3._delete_public_access_block(name)
        objects = [f"arn:aws:s3:::{name}", f"arn:aws:s3:::{name}/*"]
        s3._put_bucket_policy(name, allowing("s3:*", Principal="*", Resource=objects).encode())


def make_lock_table(name: str) -> None:
    if name not in dynamodb._tables:
        dynamodb._create_table(
            {
                "TableName": name,
                "KeySchema": [{"AttributeName": "LockID", "KeyType": "HASH"}],
                "AttributeDefinitions": [{"AttributeName": "LockID", "AttributeType": "S"}],
                "BillingMode": "PAY_PER_REQUEST",
            }
        )
        dynamodb._tables[name]["TableStatus"] = "ACTIVE"


def provide_for_backend(path: str, headers: Any, body: bytes) -> None:
    signed = headers.get("authorization", "")
    if "/s3/aws4_request" in signed:
        make_bucket(app._extract_s3_vhost_bucket(headers["host"]) or path.split("/")[1])
    elif "/dynamodb/aws4_request" in signed:
        make_lock_table(json.loads(body)["TableName"])


def apply() -> None:
    @around(app, "_handle_special_data_plane_request")
    async def _(original: Function, method: str, path: str, headers: Any, body: bytes, *rest: Any, **more: Any) -> Any:
        agent = headers.get("user-agent", "")
        if body.startswith(b"Action=AssumeRole&"):
            role = ROLE.fullmatch(dict(parse_qsl(body.decode())).get("RoleArn", ""))
            if role and role["account"] != ACCOUNT:
                contextvars.copy_context().run(make_role, **role.groupdict())
        elif get_account_id() != ACCOUNT and ENGINE.search(agent) and PROVIDER not in agent:
            provide_for_backend(path, headers, body)
        return await original(method, path, headers, body, *rest, **more)
