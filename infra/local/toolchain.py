"""Builds the folders that runners fetch, from conda-forge's packages of the versions in the recipe."""

import asyncio
import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve

from .errors import LauncherError

RECIPE = Path(__file__).parent.parent / "toolchain.json"
GIT_CORE = "libexec/git-core"
GIT_PROGRAMS = ["bin/git", "bin/ssh", f"{GIT_CORE}/git-remote-http", "lib/libnss_wrapper.so"]
GIT_FILES = [f"{GIT_CORE}/{name}" for name in ("git-submodule", "git-sh-setup", "git-sh-i18n")] + ["ssl/cacert.pem"]
GIT_LINKS = {
    f"{GIT_CORE}/git-remote-https": "git-remote-http",
    f"{GIT_CORE}/git": "../../bin/git",
    "bin/git-upload-pack": "git",
}


def build(cache: Path) -> dict[str, str]:
    """Returns the engine's version, and a folder that holds `opentofu`, `git` and the provider mirror `providers`."""
    recipe = json.loads(RECIPE.read_text())
    folder = cache / f"toolchain-{hashlib.sha256(RECIPE.read_bytes() + Path(__file__).read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        print(f"Installing OpenTofu {recipe['opentofu']}, git and providers", file=sys.stderr)
        specs = [f"{name} =={recipe[name]}" for name in ("opentofu", "git", "openssh", "nss_wrapper")]
        specs += [f"terraform-provider-{name} =={version}" for name, version in recipe["providers"].items()]
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            prefix, made = Path(scratch, "prefix"), Path(scratch, "made")
            fetch(specs, prefix, Path(scratch, "packages"))
            copy(prefix, made / "opentofu", ["bin/tofu"])
            shutil.copytree(prefix / "plugins", made / "providers")
            prune_git(prefix, made / "git")
            made.rename(folder)
    return {"opentofu": recipe["opentofu"], "folder": str(folder)}


def fetch(specs: list[str], prefix: Path, packages: Path) -> None:
    async def solve_and_install() -> None:
        records = await solve(
            ["conda-forge"],
            specs,
            gateway=Gateway(cache_dir=packages / "index"),
            platforms=["linux-64", "noarch"],
            virtual_packages=VirtualPackage.detect(),
        )
        await install(records, prefix, cache_dir=packages, show_progress=False)

    try:
        asyncio.run(solve_and_install())
    except Exception as error:
        raise LauncherError(
            f"the toolchain could not be fetched: {error}", "check that conda-forge is reachable"
        ) from error


def copy(prefix: Path, into: Path, names: list[str]) -> None:
    for name in names:
        (into / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(prefix / name, into / name)


def prune_git(prefix: Path, into: Path) -> None:
    """Keeps git, ssh and the libraries that they load. They find those by relative paths, so the folder can move."""
    listing = subprocess.run(
        ["ldd", *(prefix / name for name in GIT_PROGRAMS)], check=True, capture_output=True, text=True
    ).stdout
    libraries = {f"lib/{line.split()[0]}" for line in listing.splitlines() if f"=> {prefix}" in line}
    copy(prefix, into, GIT_PROGRAMS + GIT_FILES + sorted(libraries))
    for name, target in GIT_LINKS.items():
        (into / name).symlink_to(target)
    (into / "share/git-core/templates").mkdir(parents=True)
