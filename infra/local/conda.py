"""Installs packages of conda-forge, as built for this machine."""

import asyncio
import sys
from pathlib import Path

from rattler import Gateway, GenericVirtualPackage, PackageName, Version, VirtualPackage, install, solve

from .errors import LauncherError

# Lambda's provided.al2023 has this, so no package may need a later one.
LAMBDA_GLIBC = Version("2.34")


def machine() -> list[GenericVirtualPackage]:
    """This machine as the solver sees it, with a glibc no later than Lambda's."""
    glibc = PackageName("__glibc")
    found = [package.into_generic() for package in VirtualPackage.detect()]
    return [
        GenericVirtualPackage(glibc, min(package.version, LAMBDA_GLIBC), package.build_string)
        if package.name == glibc
        else package
        for package in found
    ]


def fetch(specs: list[str], prefix: Path, packages: Path) -> None:
    is_watched = sys.stderr.isatty()

    async def solve_and_install() -> None:
        records = await solve(
            ["conda-forge"],
            specs,
            gateway=Gateway(cache_dir=packages / "index", show_progress=is_watched),
            virtual_packages=machine(),
        )
        await install(records, prefix, cache_dir=packages, show_progress=is_watched)

    try:
        asyncio.run(solve_and_install())
    except Exception as error:
        raise LauncherError(
            f"{', '.join(specs)} could not be fetched: {error}", "check that conda-forge is reachable"
        ) from error
