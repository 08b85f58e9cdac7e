"""The bare engine, a CI script and Terragrunt. Each method makes the resources from an empty state, and times that."""

import shutil
import time
import urllib.request
import uuid
import zipfile
from pathlib import Path

from .stack import Stack, execute

BACKEND = """
terraform {
  backend "s3" {
    bucket                      = "states"
    key                         = "%s"
    use_path_style              = true
    skip_credentials_validation = true
    skip_requesting_account_id  = true
  }
}
"""
REGISTRY = "registry.opentofu.org"


class Providers:
    """Those of one configuration: unpacked on the disk, and in S3 as the zips that a registry would serve."""

    def __init__(self, stack: Stack, configuration: str) -> None:
        self.stack = stack
        tops = (stack.tofu.parents[2] / "providers", stack.package("terraform-provider-aws") / "plugins")
        found = (folder for top in tops for folder in top.glob("*/*/*/*/linux_amd64"))
        # By namespace, type and version.
        self.folders = {folder.parts[-4:-1]: folder for folder in found if f'"{folder.parts[-3]}_' in configuration}
        self.mirror = stack.new_folder()
        for names, folder in self.folders.items():
            link = self.mirror.joinpath(REGISTRY, *names, "linux_amd64")
            link.parent.mkdir(parents=True)
            link.symlink_to(folder)

    def publish(self) -> None:
        for (_, kind, version), folder in self.folders.items():
            archive = self.stack.home / f"packages/{kind}-{version}.zip"
            if not archive.exists():
                with zipfile.ZipFile(archive.with_suffix(".part"), "w", zipfile.ZIP_DEFLATED) as writer:
                    for file in folder.iterdir():
                        writer.write(file, file.name)
                archive.with_suffix(".part").rename(archive)
            self.stack.client("s3").put_object(Bucket="states", Key=archive.name, Body=archive.read_bytes())

    def fetch(self, mirror: Path) -> None:
        """One after another, each over one connection, as `init` would."""
        for namespace, kind, version in self.folders:
            file = mirror / REGISTRY / namespace / kind / f"terraform-provider-{kind}_{version}_linux_amd64.zip"
            file.parent.mkdir(parents=True)
            urllib.request.urlretrieve(self.stack.link("states", f"{kind}-{version}.zip"), file)


class Job:
    """A fresh checkout. A cold one has yet to fetch its providers."""

    def __init__(self, rivals: "Rivals", name: str, *, is_cold: bool) -> None:
        stack, self.providers, self.is_cold = rivals.stack, rivals.providers, is_cold
        self.top = stack.new_folder()
        self.folder = self.top / "module"
        self.folder.mkdir()
        (self.folder / "main.tf").write_text(rivals.module(name))
        (self.folder / "terragrunt.hcl").touch()
        self.mirror = self.top / "mirror" if is_cold else self.providers.mirror
        settings = self.top / "tofurc"
        settings.write_text(f'provider_installation {{\n filesystem_mirror {{ path = "{self.mirror}" }}\n}}\n')
        self.environment = stack.environment | {
            **rivals.variables,
            "TF_CLI_CONFIG_FILE": str(settings),
            "TF_IN_AUTOMATION": "1",
            "TF_VAR_name": name,
            "TG_TF_PATH": str(stack.tofu),
            "TG_NON_INTERACTIVE": "true",
            # Units that fill it at once from a mirror spoil it for each other.
            "TG_NO_AUTO_PROVIDER_CACHE_DIR": "true",
            "TG_TF_FORWARD_STDOUT": "true",
        }
        self.engine = rivals.engine

    def init(self) -> None:
        if self.is_cold:
            self.providers.fetch(self.mirror)
        self.run("init")

    def run(self, *arguments: str) -> str:
        return execute([*self.engine, *arguments], self.folder, self.environment)

    def remove(self) -> None:
        shutil.rmtree(self.top)


class Rivals:
    def __init__(
        self,
        stack: Stack,
        configuration: str,
        *,
        has_backend: bool = True,
        wrapped: bool = False,
        variables: dict[str, str] | None = None,
    ) -> None:
        self.variables = variables or {}
        self.stack, self.configuration, self.has_backend = stack, configuration, has_backend
        self.providers = Providers(stack, configuration)
        self.engine = [str(stack.program_of("terragrunt")), "run", "--"] if wrapped else [str(stack.tofu)]
        # Of the last script: its `name`, and when its second job began, in seconds since 1970.
        self.name, self.approved_at = "", 0.0

    def module(self, state_key: str) -> str:
        return self.configuration + (BACKEND % state_key if self.has_backend else "")

    def floor(self, *, is_cold: bool = False) -> float:
        job = Job(self, uuid.uuid4().hex, is_cold=is_cold)
        began = time.monotonic()
        job.init()
        job.run("plan", "-out=saved")
        job.run("apply", "saved")
        took = time.monotonic() - began
        job.remove()
        return took

    def script(self, *, is_cold: bool = False) -> float:
        self.name = uuid.uuid4().hex
        first, second = (Job(self, self.name, is_cold=is_cold) for _ in range(2))
        saved, shown = str(first.folder / "saved"), first.folder / "plan.json"
        began = time.monotonic()
        first.init()
        first.run("validate")
        first.run("plan", f"-out={saved}")
        first.run("show", saved)
        shown.write_text(first.run("show", "-json", saved))
        execute([str(self.stack.program_of("conftest")), "test", str(shown)], self.stack.folder, first.environment)

        self.approved_at = time.time()
        for lock in first.folder.glob(".terraform.lock.hcl"):
            shutil.copy(lock, second.folder)
        second.init()
        second.run("apply", saved)
        second.run("output", "-json")
        took = time.monotonic() - began
        first.remove()
        second.remove()
        return took
