"""A local stack with the template's own intervals, and the programs that it is compared with."""

import asyncio
import itertools
import json
import os
import subprocess
from pathlib import Path
from typing import Any

import boto3
import rattler

PACKAGES = {"terraform-provider-aws": "6.46.0", "conftest": "0.68.0", "terragrunt": "1.0.6"}
PARAMETERS = ["RunnerSlots=20", "HeartbeatSeconds=10", "LeaseSeconds=90", "TickSchedule=rate(1 hour)"]
ROLE = "arn:aws:iam::000000000000:role/"
POLICY = """package main

deny contains change.address if {
    some change in input.resource_changes
    "delete" in change.change.actions
}
"""


def execute(command: list[str], folder: Path, environment: dict[str, str]) -> str:
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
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

    def plangate(self, *arguments: str) -> Any:
        return json.loads(execute([str(self.program), "--json", *arguments], self.folder, self.environment))

    def package(self, name: str) -> Path:
        prefix = self.home / f"packages/{name}-{PACKAGES[name]}"
        if not (prefix / ".complete").exists():
            asyncio.run(install(name, PACKAGES[name], prefix))
        return prefix

    def client(self, service: str) -> Any:
        keys = {name.lower(): self.environment[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
        return boto3.client(service, "us-east-1", endpoint_url=self.environment["AWS_ENDPOINT_URL"], **keys)

    def start(self) -> None:
        self.plangate("local", "down", "--wipe")
        self.plangate("local", "up", "--port=0", *(f"--parameter={one}" for one in PARAMETERS))
        self.environment |= self.plangate("local", "env")
        (self.folder / "policy").mkdir()
        (self.folder / "policy/main.rego").write_text(POLICY)
        (self.folder / "project.yaml").write_text("policies: ./policy")
        self.plangate("configure", "project.yaml")
        self.client("s3").create_bucket(Bucket="states")
        trust = {"Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": "*"}}]}
        policy = {"Statement": [{"Effect": "Allow", "Action": "ssm:*", "Resource": "*"}]}
        for role in ("read", "write"):
            self.client("iam").create_role(RoleName=role, AssumeRolePolicyDocument=json.dumps(trust))
            self.client("iam").put_role_policy(RoleName=role, PolicyName="own", PolicyDocument=json.dumps(policy))

    def register(self, configuration: str, keys: dict[str, Any] | None = None, blob: int = 0) -> str:
        """A new pipeline that applies `configuration` to an empty state, with `blob` MB of noise beside it."""
        name = f"work-{next(self.numbers)}"
        (self.folder / name).mkdir()
        (self.folder / name / "main.tf").write_text(configuration.replace("NAME", name))
        for index in range(blob // 50):
            (self.folder / name / f"blob-{index}").write_bytes(os.urandom(50_000_000))
        provisioner = {"source": {"path": name}, "runner": "lambda"} | (keys or {})
        pipeline = {"name": name, "provisioners": {name: provisioner}, "steps": [{"apply": name}]}
        (self.folder / f"{name}.yaml").write_text(json.dumps(pipeline))
        self.plangate("register", f"{name}.yaml")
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
