"""CodeBuild: a build fetches its source from S3 with its role, and runs its buildspec's commands as host processes."""

import contextlib
import contextvars
import os
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import boto3
import yaml
from ministack.core.lambda_runtime import execution_credentials
from ministack.core.responses import error_response_json
from ministack.services import codebuild

from .. import jobs, settings
from . import Function, around
from .sandboxes import end_sandbox, mark_as_own

INHERITED = ("PATH", "HOME", "TMPDIR", "AWS_ENDPOINT_URL", "AWS_EC2_METADATA_DISABLED")
running: set[int] = set()


def fetch(location: str, folder: Path, environment: dict[str, str]) -> None:
    keys = {name.lower(): environment[name] for name in environment if name.endswith(("_KEY_ID", "_KEY", "_TOKEN"))}
    s3 = boto3.Session(region_name=environment["AWS_REGION"], **keys).client("s3")
    bucket, prefix = location.split("/", 1)
    for entry in s3.list_objects_v2(Bucket=bucket, Prefix=prefix)["Contents"]:
        body = s3.get_object(Bucket=bucket, Key=entry["Key"])["Body"]
        (folder / entry["Key"].removeprefix(prefix)).write_bytes(body.read())


def execute(project: Any, request: Any, build: Any) -> None:
    build["phases"] = [{"phaseType": "QUEUED", "startTime": build["startTime"], "endTime": (began := time.time())}]
    environment = {name: os.environ[name] for name in INHERITED} | {"AWS_REGION": project["arn"].split(":")[3]}
    environment |= jobs.variables()
    session = f"AWSCodeBuild-{build['id'].partition(':')[2]}"
    identity = f"{project['arn'].replace('codebuild', 'lambda').partition('project/')[0]}function:{session}"
    environment |= execution_credentials(
        {"FunctionArn": identity, "FunctionName": session, "Role": project["serviceRole"]}
    )
    environment |= {entry["name"]: entry["value"] for entry in request["environmentVariablesOverride"]}
    commands = yaml.safe_load(project["source"]["buildspec"])["phases"]["build"]["commands"]
    with tempfile.TemporaryDirectory() as folder:
        fetch(request["sourceLocationOverride"], Path(folder), environment)
        # As in CodeBuild, the shell outlives its last command.
        shell = subprocess.Popen(
            ["sh", "-ec", "\n".join([*commands, "exit"])], cwd=folder, env=environment, start_new_session=True
        )
        running.add(shell.pid)
        mark_as_own(shell.pid)
        with contextlib.suppress(subprocess.TimeoutExpired):
            shell.wait(began + build["timeoutInMinutes"] * 60 - time.time())
        end_sandbox(shell.pid)
        running.remove(shell.pid)
        build["buildStatus"] = "FAILED" if shell.wait() else "SUCCEEDED"


def end_all() -> None:
    for leader in list(running):
        end_sandbox(leader)


def apply() -> None:
    @around(codebuild, "_start_build")
    def _(original: Function, request: Any) -> Any:
        if not 5 <= request["timeoutInMinutesOverride"] <= 2160 or " " in request.get("imageOverride", ""):
            return error_response_json("InvalidInputException", "Invalid timeout or image", 400)
        # It queues five builds for each that may run.
        if len(running) >= (most := 5 * settings.quotas().builds):
            message = f"Cannot have more than {most} builds in queue for the account"
            return error_response_json("AccountLimitExceededException", message, 400)
        answer, project = original(request), codebuild._projects[request["projectName"]]
        build = list(codebuild._builds.values())[-1]
        build["buildStatus"] = "IN_PROGRESS"
        build["timeoutInMinutes"] = request["timeoutInMinutesOverride"]
        build["environment"] = project["environment"] | {
            "image": request.get("imageOverride", project["environment"]["image"]),
            "environmentVariables": request["environmentVariablesOverride"],
        }
        arguments = (execute, project, request, build)
        threading.Thread(target=contextvars.copy_context().run, args=arguments, daemon=True).start()
        return answer
