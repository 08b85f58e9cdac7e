"""IAM users of the local stack."""

import json
import re

from . import deploy
from .errors import LauncherError
from .server import REGION, Server

ADMIN = "admin"
EVERYTHING = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}


def environment(server: Server, name: str) -> dict[str, str]:
    """The variables with which `name` reaches the stack. Only the admin can reach more than plangate's API."""
    if not re.fullmatch(r"[\w+=,.@-]{1,64}", name, re.ASCII):
        raise LauncherError(f"{name!r} cannot name an IAM user", "use letters, digits and any of _+=,.@-")
    outputs, iam, keys = deploy.outputs(server), server.client("iam"), server.read("keys")
    try:
        iam.get_user(UserName=name)
    except iam.exceptions.NoSuchEntityException:
        keys.pop(name, None)
        iam.create_user(UserName=name)
        if name == ADMIN:
            iam.put_user_policy(UserName=name, PolicyName="everything", PolicyDocument=json.dumps(EVERYTHING))
        else:
            iam.attach_user_policy(UserName=name, PolicyArn=outputs["UserPolicyArn"])
    if name not in keys:
        key = iam.create_access_key(UserName=name)["AccessKey"]
        keys[name] = [key["AccessKeyId"], key["SecretAccessKey"]]
        server.write("keys", keys)
    # The stack may have been deployed while the emulator had another port.
    url = re.sub(r"^http://[^/]+", server.endpoint(), outputs["ApiUrl"])
    if url != outputs["ApiUrl"]:
        server.client("ssm").put_parameter(Name=f"/{deploy.STACK}/api-url", Value=url, Type="String", Overwrite=True)
    return {
        "PLANGATE_URL": url,
        "AWS_ENDPOINT_URL": server.endpoint(),
        "AWS_ACCESS_KEY_ID": keys[name][0],
        "AWS_SECRET_ACCESS_KEY": keys[name][1],
        "AWS_REGION": REGION,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
