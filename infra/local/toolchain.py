"""Builds the folders that runners and functions fetch, from conda-forge's packages of the versions in the recipe."""

import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from . import licenses
from .conda import fetch

RECIPE = Path(__file__).parent.parent / "toolchain.json"
GIT_CORE = "libexec/git-core"
GIT_PROGRAMS = ["bin/git", "bin/ssh", f"{GIT_CORE}/git-remote-http", "lib/libnss_wrapper.so"]
GIT_FILES = [f"{GIT_CORE}/{name}" for name in ("git-submodule", "git-sh-setup", "git-sh-i18n")] + ["ssl/cacert.pem"]
GIT_LINKS = {
    f"{GIT_CORE}/git-remote-https": "git-remote-http",
    f"{GIT_CORE}/git": "../../bin/git",
    "bin/git-upload-pack": "git",
}
PACKAGES = ["opentofu", "git", "openssh", "nss_wrapper", "curl", "findutils", "gzip", "jq", "tar", "unzip"]
# What scripts expect, and Lambda may lack. They travel in git's archive, whose libraries they share.
UTILITIES = ["curl", "find", "gzip", "jq", "tar", "unzip", "xargs"]
WRAPPERS = {
    # It would look for certificates where it was first installed.
    "curl": 'CURL_CA_BUNDLE="${CURL_CA_BUNDLE:-${SSL_CERT_FILE:-${0%/*}/../ssl/cacert.pem}}" exec "$0.real" "$@"',
    "gunzip": 'exec gzip -d "$@"',
    "zcat": 'exec gzip -cd "$@"',
}


def build(cache: Path) -> dict[str, str]:
    """Returns the engine's version, and a folder with `opentofu`, `git`, the mirror `providers` and `licenses`."""
    recipe = json.loads(RECIPE.read_text())
    folder = cache / f"toolchain-{hashlib.sha256(RECIPE.read_bytes() + Path(__file__).read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        print(f"Installing OpenTofu {recipe['opentofu']}, git, utilities and providers", file=sys.stderr)
        specs = [f"{name} =={recipe[name]}" for name in PACKAGES]
        specs += [f"terraform-provider-{name} =={version}" for name, version in recipe["providers"].items()]
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            prefix, made = Path(scratch, "prefix"), Path(scratch, "made")
            fetch(specs, prefix, Path(scratch, "packages"))
            copy(prefix, made / "opentofu", ["bin/tofu"])
            shutil.copytree(prefix / "plugins", made / "providers")
            prune_git(prefix, made / "git")
            add_utilities(prefix, made / "git/utilities")
            add_licenses(prefix, made)
            made.rename(folder)
    return {"opentofu": recipe["opentofu"], "folder": str(folder)}


def fetch_program(cache: Path, name: str) -> str:
    """Returns a folder that holds `bin/NAME`. OPA and Terragrunt stand apart, as commands need them alone."""
    version = json.loads(RECIPE.read_text())[name]
    folder = cache / f"program-{name}-{version}"
    if not folder.exists():
        print(f"Installing {name} {version}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            prefix, made = Path(scratch, "prefix"), Path(scratch, "made")
            fetch([f"{name} =={version}"], prefix, Path(scratch, "packages"))
            copy(prefix, made, [f"bin/{name}"])
            add_licenses(prefix, made)
            made.rename(folder)
    return str(folder)


def copy(prefix: Path, into: Path, names: list[str]) -> None:
    for name in names:
        (into / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(prefix / name, into / name)


def add_licenses(prefix: Path, made: Path) -> None:
    licenses.collect(prefix, {file.name for file in made.rglob("*") if file.is_file()}, made / "licenses")


def prune_git(prefix: Path, into: Path) -> None:
    """Keeps git, ssh, the utilities and the libraries that they load. They find those by relative paths."""
    programs = [prefix / name for name in GIT_PROGRAMS] + [prefix / "bin" / name for name in UTILITIES]
    listing = subprocess.run(["ldd", *programs], check=True, capture_output=True, text=True).stdout
    libraries = {f"lib/{line.split()[0]}" for line in listing.splitlines() if f"=> {prefix}" in line}
    copy(prefix, into, GIT_PROGRAMS + GIT_FILES + sorted(libraries))
    for name, target in GIT_LINKS.items():
        (into / name).symlink_to(target)
    (into / "share/git-core/templates").mkdir(parents=True)


def add_utilities(prefix: Path, into: Path) -> None:
    copy(prefix / "bin", into, UTILITIES)
    (into / "curl").rename(into / "curl.real")
    for name, script in WRAPPERS.items():
        (into / name).write_text(f"#!/bin/sh\n{script}\n")
        (into / name).chmod(0o755)
