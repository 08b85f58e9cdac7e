"""Fails if a crate uses one that is not below it, modules use each other in a circle, or a second one writes."""

import graphlib
import re
import sys
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

# Lowest first.
RULES = ["mask", "base", "expression", "plan", "spec", "pipeline", "run", "fleet", "api"]
LAYERS = [*RULES, "aws", "seal", "store", "policy", "scan", "runner", "page", "functions", "in-process"]
WRITER = "functions/src/control/transaction.rs"

Module = tuple[str, ...]


def paths_in(tree: str) -> Iterator[Module]:
    """`a::{b, c::d}` gives `a::b` and `a::c::d`."""
    prefixes: list[Module] = [()]
    for path, mark in re.findall(r"([\w:*]*)(?: as \w+)?\s*([{},]|$)", tree):
        whole = prefixes[-1] + tuple(part for part in path.split("::") if part)
        if mark == "{":
            prefixes.append(whole)
        elif path:
            yield whole
        if mark == "}":
            prefixes.pop()


def absolute(module: Module, path: Module) -> Module | None:
    """None for what is in another crate."""
    if path[0] == "crate":
        return path[1:]
    if path[0] == "self":
        return module + path[1:]
    if path[0] == "super":
        return absolute(module[:-1], path[1:]) if path[1] == "super" else module[:-1] + path[1:]
    return None


def imports_of(source: Path) -> dict[Module, list[Module]]:
    imports: dict[Module, list[Module]] = {}
    for file in source.rglob("*.rs"):
        module = tuple(
            part for part in file.relative_to(source).with_suffix("").parts if part not in ("mod", "lib", "main")
        )
        if "tests" in module:
            continue
        code = file.read_text().split("#[cfg(test)]\nmod tests {")[0]
        trees = re.findall(r"(?m)^ *(?:pub\S* )?use ([^;]+);", code) + re.findall(r"\bcrate(?:::\w+)+", code)
        found = (absolute(module, path) for tree in trees for path in paths_in(tree))
        imports[module] = [path for path in found if path]
    return imports


def origin(path: Module, imports: dict[Module, list[Module]]) -> Module:
    """Follows a name that its folder only exports again."""
    exported = [found for found in imports.get(path[:-1], []) if found[-1] == path[-1] and len(found) > len(path)]
    return exported[0] if exported and path not in imports else path


def circles(source: Path) -> Iterator[str]:
    imports = imports_of(source)
    uses: dict[Module, set[Module]] = defaultdict(set)
    for module, paths in imports.items():
        for path in (origin(path, imports) for path in paths):
            # The two siblings, each with all that is under it, between which the import goes.
            depth = next(
                (index + 1 for index, pair in enumerate(zip(module, path, strict=False)) if pair[0] != pair[1]), 0
            )
            if depth and path[:depth] in imports:
                uses[module[:depth]].add(path[:depth])
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        yield f"{source}: " + " is used by ".join("::".join(module) for module in error.args[1])


def upward(folder: Path) -> Iterator[str]:
    manifest = tomllib.loads((folder / "Cargo.toml").read_text())
    below = LAYERS[: LAYERS.index(folder.name)]
    for name in [*manifest["dependencies"], *manifest.get("dev-dependencies", [])]:
        if name.startswith("plangate-") and name.removeprefix("plangate-") not in below:
            yield f"{folder} uses {name}, which is not below it"


def stray_writes() -> Iterator[str]:
    """The control functions write to the table in one module."""
    for file in Path("functions/src").rglob("*.rs"):
        if file != Path(WRITER) and re.search(
            r"\b(records\s*\.\s*(commit|replace)|table\s*\.\s*write)\(", file.read_text()
        ):
            yield f"{file} writes to the table, which only {WRITER} may"


def main() -> None:
    crates = [*Path("crates").iterdir(), Path("page"), Path("functions"), Path("tests/in-process")]
    faults = [fault for folder in crates for fault in upward(folder)]
    faults += [fault for folder in [*crates, Path()] for fault in circles(folder / "src")]
    faults += stray_writes()
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
