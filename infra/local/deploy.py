"""Packages the template as `sam package` would, and deploys it to the emulator."""

import hashlib
import io
import re
import sys
import time
import zipfile
from pathlib import Path
from typing import Any

from botocore.exceptions import ClientError

from .errors import LauncherError
from .server import ACCOUNT, PACKAGE, Server

STACK = "plangate"
CODE_BUCKET = "plangate-code"
ISSUER_PATH = "/_aws/issuer"
TEMPLATE = PACKAGE.parent / "template.yaml"
PARAMETERS = {
    "Admins": f"arn:aws:iam::{ACCOUNT}:user/admin",
    "HeartbeatSeconds": "2",
    "LeaseSeconds": "20",
    "TickSchedule": "rate(5 seconds)",
}


def describe(server: Server) -> Any:
    try:
        return server.client("cloudformation").describe_stacks(StackName=STACK)["Stacks"][0]
    except ClientError as error:
        if error.response["Error"]["Code"] != "ValidationError":
            raise
        return None


def outputs(server: Server) -> dict[str, str]:
    stack = describe(server)
    if not stack or not stack.get("Outputs"):
        raise LauncherError("the local stack is not deployed", "deploy it with `plangate local up`")
    return {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}


def zipped(executable: bytes) -> bytes:
    entry = zipfile.ZipInfo("bootstrap")
    entry.external_attr = 0o100755 << 16
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        writer.writestr(entry, executable, zipfile.ZIP_DEFLATED, compresslevel=1)
    return archive.getvalue()


def deploy(server: Server, executable: Path, overrides: dict[str, str]) -> None:
    files: dict[str, bytes] = {}

    def package(line: re.Match[str]) -> str:
        content = (executable if line[1] == "CodeUri" else TEMPLATE.parent / line[2]).read_bytes()
        key = f"{line[1]}/{hashlib.sha256(content).hexdigest()}"
        files[key] = content
        return f"{line[1]}: s3://{CODE_BUCKET}/{key}"

    template = re.sub(r"(CodeUri|DefinitionUri): (\S+)", package, TEMPLATE.read_text())
    before, stack = server.read("deployed"), describe(server)
    # A record with no `chosen` does not tell the user's values from the launcher's, which turned downloads off.
    unsorted = {name: value for name, value in before.get("parameters", {}).items() if name != "ProviderDownloads"}
    chosen = before.get("chosen", unsorted) | overrides
    parameters = PARAMETERS | chosen
    # The emulator may have had another port last time.
    if parameters.get("IssuerUrl", ISSUER_PATH).endswith(ISSUER_PATH):
        parameters["IssuerUrl"] = server.endpoint() + ISSUER_PATH
    wanted = {"template": template, "parameters": parameters, "chosen": chosen}
    if stack and before == wanted:
        return

    print("Deploying the template", file=sys.stderr)
    s3, formation = server.client("s3"), server.client("cloudformation")
    s3.create_bucket(Bucket=CODE_BUCKET)
    for old in s3.list_objects_v2(Bucket=CODE_BUCKET).get("Contents", []):
        s3.delete_object(Bucket=CODE_BUCKET, Key=old["Key"])
    for key, content in files.items():
        s3.put_object(Bucket=CODE_BUCKET, Key=key, Body=zipped(content) if key.startswith("CodeUri") else content)
    s3.put_object(Bucket=CODE_BUCKET, Key="template.yaml", Body=template.encode())
    try:
        (formation.update_stack if stack else formation.create_stack)(
            StackName=STACK,
            TemplateURL=f"{server.endpoint()}/{CODE_BUCKET}/template.yaml",
            Parameters=[{"ParameterKey": key, "ParameterValue": value} for key, value in parameters.items()],
            Capabilities=["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"],
        )
    except ClientError as error:
        if "No updates" not in str(error):
            raise LauncherError(f"the template was refused: {error}", "check each --parameter") from error
    await_stack(server)
    server.write("deployed", wanted)


def await_stack(server: Server) -> None:
    while (status := describe(server)["StackStatus"]).endswith("IN_PROGRESS"):
        time.sleep(0.2)
    if status not in ("CREATE_COMPLETE", "UPDATE_COMPLETE"):
        events = server.client("cloudformation").describe_stack_events(StackName=STACK)["StackEvents"]
        causes = [
            f"{event['LogicalResourceId']}: {event.get('ResourceStatusReason')}"
            for event in events
            if event["ResourceStatus"].endswith("FAILED")
        ]
        raise LauncherError(
            "\n".join([f"the deployment ended as {status}", *causes]),
            "start afresh with `plangate local down --wipe`",
        )
