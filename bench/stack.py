"""A local stack with the template's own intervals, and the programs that it is compared with."""

import asyncio
import contextlib
import functools
import hashlib
import itertools
import json
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import boto3
import rattler
from botocore.config import Config

RECIPE = json.loads((Path(__file__).parent.parent / "infra/toolchain.json").read_text())
PACKAGES = {"terraform-provider-aws": "6.46.0", "conftest": "0.68.0", "terragrunt": RECIPE["terragrunt"]}
PARAMETERS = [
    "RunnerSlots=100",
    "HeartbeatSeconds=10",
    "LeaseSeconds=90",
    "TickSchedule=rate(1 hour)",
    "OutputParameters=work-*",
]
AWAITS_APPROVAL = 3
ROLE = "arn:aws:iam::000000000000:role/"
POLICY = """package main

deny contains change.address if {
    some change in input.resource_changes
    "delete" in change.change.actions
}
"""


def execute(command: list[str], folder: Path, environment: dict[str, str]) -> str:
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode not in (0, AWAITS_APPROVAL):
        raise RuntimeError(f"{command} exited with {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


async def install(name: str, version: str, prefix: Path) -> None:
    found = await rattler.solve(
        ["conda-forge"], [f"{name} =={version}"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install([record for record in found if record.name.normalized == name], prefix, show_progress=False)
    (prefix / ".complete").touch()


class Stack:
    def __init__(self, program: Path, home: Path, folder: Path) -> None:
        self.program, self.home, self.folder, self.numbers = program, home, folder, itertools.count(1)
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        self.environment |= {"PLANGATE_HOME": str(home), "AWS_EC2_METADATA_DISABLED": "true"}
        self.project: dict[str, Any] = {"policies": "./policy"}
        self.clients: dict[str, Any] = {}
        self.has_aws_provider = False

    def plangate(self, *arguments: str) -> Any:
        return json.loads(execute([str(self.program), "--json", *arguments], self.folder, self.environment))

    def package(self, name: str) -> Path:
        prefix = self.home / f"packages/{name}-{PACKAGES[name]}"
        if not (prefix / ".complete").exists():
            asyncio.run(install(name, PACKAGES[name], prefix))
        return prefix

    def program_of(self, name: str) -> Path:
        return self.package(name) / "bin" / name

    @functools.cached_property
    def tofu(self) -> Path:
        return next(self.home.glob("cache/*/opentofu/bin/tofu"))

    @functools.cached_property
    def bucket(self) -> str:
        names: list[str] = [one["Name"] for one in self.client("s3").list_buckets()["Buckets"]]
        return next(name for name in names if name.startswith("plangate-bucket"))

    def client(self, service: str) -> Any:
        if service not in self.clients:
            keys = {name.lower(): self.environment[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
            endpoint, config = self.environment["AWS_ENDPOINT_URL"], Config(signature_version="v4")
            config = Config(signature_version="s3v4") if service == "s3" else config
            self.clients[service] = boto3.client(service, "us-east-1", endpoint_url=endpoint, config=config, **keys)
        return self.clients[service]

    def link(self, bucket: str, key: str) -> str:
        return str(self.client("s3").generate_presigned_url("get_object", {"Bucket": bucket, "Key": key}))

    def new_folder(self) -> Path:
        folder = self.folder / f"folder-{next(self.numbers)}"
        folder.mkdir()
        return folder

    @contextlib.contextmanager
    def switched_on(self, name: str) -> Iterator[Path]:
        """One of the rules of infra/local/measuring.py. Gives the file of its hits, which is empty at first."""
        rule = self.home / f"stack/faults/{name}.json"
        rule.parent.mkdir(exist_ok=True)
        rule.with_suffix(".hits").write_text("")
        rule.with_suffix(".new").write_text(json.dumps({"bench": name, "holding": []}))
        rule.with_suffix(".new").rename(rule)
        try:
            yield rule.with_suffix(".hits")
        finally:
            rule.unlink()

    def end_sandboxes(self, ending: str) -> None:
        """Of the functions whose names end so. A new configuration, even the same one, gets new sandboxes."""
        # What the last command has set off is let finish.
        time.sleep(0.5)
        functions = self.client("lambda")
        for page in functions.get_paginator("list_functions").paginate():
            for one in page["Functions"]:
                if one["FunctionName"].endswith(ending):
                    functions.update_function_configuration(FunctionName=one["FunctionName"], Timeout=one["Timeout"])
        # And so is the removal of their disks.
        time.sleep(1)

    def configure(self, more: dict[str, Any]) -> None:
        self.project |= more
        (self.folder / "project.yaml").write_text(json.dumps(self.project))
        self.plangate("configure", "project.yaml")

    def push_aws_provider(self) -> None:
        if not self.has_aws_provider:
            self.plangate("toolchain", "push", "--mirror", str(self.package("terraform-provider-aws") / "plugins"))
        self.has_aws_provider = True

    def keep_terragrunt(self) -> dict[str, str]:
        """Puts it where its first run would, and returns its entry under `tools`."""
        program = self.program_of("terragrunt").read_bytes()
        digest = hashlib.sha256(program).hexdigest()
        self.client("s3").put_object(Bucket=self.bucket, Key=f"toolchain/downloads/{digest}", Body=program)
        return {"url": "https://127.0.0.1/terragrunt", "sha256": digest}

    def start(self) -> None:
        self.plangate("local", "down", "--wipe")
        self.plangate("local", "up", "--port=0", *(f"--parameter={one}" for one in PARAMETERS))
        self.environment |= self.plangate("local", "env")
        (self.folder / "policy").mkdir()
        (self.folder / "policy/main.rego").write_text(POLICY)
        self.configure({"tools": {"terragrunt": self.keep_terragrunt()}})
        self.client("s3").create_bucket(Bucket="states")
        trust = {"Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": "*"}}]}
        policy = {"Statement": [{"Effect": "Allow", "Action": "ssm:*", "Resource": "*"}]}
        for role in ("read", "write"):
            self.client("iam").create_role(RoleName=role, AssumeRolePolicyDocument=json.dumps(trust))
            self.client("iam").put_role_policy(RoleName=role, PolicyName="own", PolicyDocument=json.dumps(policy))

    def register(
        self, configuration: str, keys: dict[str, Any] | None = None, blob: int = 0, *, is_gated: bool = False
    ) -> str:
        """A new pipeline that applies `configuration`, with `blob` MB of noise beside it.

        `keys` are its provisioner's, and may give its name a `prefix`.
        """
        keys = dict(keys or {})
        name = f"{keys.pop('prefix', 'work')}-{next(self.numbers)}"
        (self.folder / name).mkdir()
        (self.folder / name / "main.tf").write_text(configuration)
        if "tools" in keys:
            (self.folder / name / "terragrunt.hcl").touch()
        for index in range(blob // 50):
            (self.folder / name / f"blob-{index}").write_bytes(os.urandom(50_000_000))
        provisioner = {"source": {"path": "."}, "runner": "lambda", "vars": {"name": "<+run.id>"}} | keys
        gate = [{"plan": name}, {"approval": "Go"}] if is_gated else []
        pipeline = {"name": name, "provisioners": {name: provisioner}, "steps": [*gate, {"apply": name}]}
        # A unit's source is all that lies below the pipeline's file, so each file has a folder to itself.
        (self.folder / name / "pipeline.yaml").write_text(json.dumps(pipeline))
        self.plangate("register", f"{name}/pipeline.yaml")
        return name

    def runners(self) -> list[tuple[Path, dict[str, str]]]:
        """This stack's warm runner processes, each as its folder in /proc and its environment."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                entries = (process / "environ").read_text(errors="replace").split("\0")
            except OSError:
                continue
            if {"_HANDLER=runner", f"AWS_ENDPOINT_URL={self.environment['AWS_ENDPOINT_URL']}"} <= set(entries):
                found.append((process, dict(entry.split("=", 1) for entry in entries if "=" in entry)))
        return found
