"""plangate beside the bare engine, a CI script and Terragrunt, each making the same resources from an empty state."""

import shutil
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .stack import ROLE, Stack, execute

SMALL = """
resource "random_pet" "name" {}
resource "random_id" "key" { byte_length = 8 }
resource "null_resource" "use" { triggers = { name = random_pet.name.id } }
output "name" { value = random_pet.name.id }
"""
AWS = """
provider "aws" {
  skip_credentials_validation = true
  skip_requesting_account_id  = true
}
resource "aws_ssm_parameter" "one" {
  name           = "/NAME/one"
  type           = "String"
  insecure_value = "one"
}
output "name" { value = aws_ssm_parameter.one.name }
"""
MANY = """
resource "terraform_data" "one" {
  count = %d
  input = count.index
}
output "name" { value = "many" }
"""
BACKEND = """
terraform {
  backend "s3" {
    bucket                      = "states"
    key                         = "NAME"
    use_path_style              = true
    skip_credentials_validation = true
    skip_requesting_account_id  = true
  }
}
"""


def timed(work: Callable[[], object]) -> float:
    start = time.monotonic()
    work()
    return time.monotonic() - start


class Race:
    def __init__(self, stack: Stack, configuration: str, keys: dict[str, Any] | None = None) -> None:
        self.stack, self.configuration, self.keys = stack, configuration, keys
        self.tofu = next(stack.home.glob("cache/*/opentofu/bin/tofu"))
        self.conftest, self.terragrunt = (
            str(stack.package(name) / "bin" / name) for name in ("conftest", "terragrunt")
        )
        mirror, settings = stack.folder / "mirror", stack.folder / "tofurc"
        for top in (self.tofu.parents[2] / "providers", stack.package("terraform-provider-aws") / "plugins"):
            for provider in top.glob("*/*/*/*/linux_amd64"):
                link = mirror.joinpath("registry.opentofu.org", *provider.parts[-4:])
                link.parent.mkdir(parents=True, exist_ok=True)
                if not link.exists():
                    link.symlink_to(provider)
        settings.write_text(f'provider_installation {{\n filesystem_mirror {{ path = "{mirror}" }}\n}}\n')
        self.environment = stack.environment | {"TF_CLI_CONFIG_FILE": str(settings), "TF_IN_AUTOMATION": "1"}
        self.environment |= {"TG_TF_PATH": str(self.tofu), "TG_NON_INTERACTIVE": "true", "TG_TF_FORWARD_STDOUT": "true"}

    def warm(self) -> float:
        name = self.stack.register(self.configuration, self.keys)
        return timed(lambda: (self.stack.plangate("run", name), self.stack.plangate("outputs", name)["name"]))

    def cold(self) -> float:
        """The runners' disk is empty. Their processes are not started anew."""
        for process, environment in self.stack.runners():
            shutil.rmtree(f"{process}/root{environment['TMPDIR']}/plangate", ignore_errors=True)
        return self.warm()

    def checkouts(self) -> list[Path]:
        name = f"work-{next(self.stack.numbers)}"
        folders = [self.stack.folder / f"{name}-{job}" for job in ("plan", "apply")]
        for folder in folders:
            folder.mkdir()
            (folder / "main.tf").write_text((self.configuration + BACKEND).replace("NAME", name))
            (folder / "terragrunt.hcl").touch()
        return folders

    def floor(self) -> float:
        folder, commands = self.checkouts()[0], (["init"], ["plan", "-out=saved"], ["apply", "saved"])
        return timed(lambda: [execute([str(self.tofu), *one], folder, self.environment) for one in commands])

    def two_jobs(self, engine: list[str]) -> float:
        first, second = self.checkouts()
        saved, shown = str(first / "saved"), first / "plan.json"

        def jobs() -> None:
            for command in (["init"], ["validate"], ["plan", f"-out={saved}"], ["show", saved]):
                execute(engine + command, first, self.environment)
            shown.write_text(execute([*engine, "show", "-json", saved], first, self.environment))
            execute([self.conftest, "test", str(shown)], self.stack.folder, self.environment)
            for lock in first.glob(".terraform.lock.hcl"):
                shutil.copy(lock, second)
            for command in (["init"], ["apply", saved], ["output", "-json"]):
                execute(engine + command, second, self.environment)

        return timed(jobs)

    def script(self) -> float:
        return self.two_jobs([str(self.tofu)])

    def wrapped(self) -> float:
        return self.two_jobs([self.terragrunt, "run", "--"])

    def medians(self, rounds: int, *, rivals: bool = True) -> dict[str, float]:
        """In seconds. Each round runs every contender once, so that a slow minute falls on all of them."""
        entries = {"warm": self.warm, "floor": self.floor}
        if rivals:
            entries = {"cold": self.cold, **entries, "script": self.script, "terragrunt": self.wrapped}
        times = [{name: entry() for name, entry in entries.items()} for _ in range(rounds)]
        result = {name: statistics.median(one[name] for one in times) for name in entries}
        result |= {f"warm/{name}": result["warm"] / result[name] for name in entries if name not in ("cold", "warm")}
        return {name: round(value, 2) for name, value in result.items()} | {"rounds": rounds}


def small(stack: Stack) -> dict[str, Any]:
    return Race(stack, SMALL).medians(5)


def aws(stack: Stack) -> dict[str, Any]:
    stack.plangate("toolchain", "push", "--mirror", str(stack.package("terraform-provider-aws") / "plugins"))
    return Race(stack, AWS, {"roles": {"plan": f"{ROLE}read", "apply": f"{ROLE}write"}}).medians(3)


def large(stack: Stack) -> dict[str, Any]:
    Race(stack, MANY % 1).warm()
    few, many = (Race(stack, MANY % count).medians(3, rivals=False) for count in (1000, 10_000))
    shares = [round(one["warm"] - one["floor"], 2) for one in (few, many)]
    return {"1000": few, "10000": many, "own share": shares}
