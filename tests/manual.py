"""Checks what can be checked of every page of the manual without a deployment, and prints each fault.

Usage: manual.py PLANGATE PAGE...
"""

import functools
import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import yaml

PROGRAM, PAGES = sys.argv[1], [Path(page) for page in sys.argv[2:]]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
# These are written in a pull request's comment.
COMMENTS = ("plan", "apply", "help")
SCHEMAS = [json.loads(file.read_text()) for file in Path(__file__).parent.parent.glob("docs/*.schema.json")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", BLOCK.sub("", page.read_text())):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"no such place: {link}"


@functools.cache
def help_of(*words):
    return subprocess.run([PROGRAM, *words, "--help"], capture_output=True, text=True).stdout


def commands(page):
    """Each as the words after `plangate`."""
    text = page.read_text().replace("\\\n", "")
    typed = "\n".join(block for kind, block in BLOCK.findall(text) if kind in ("sh", "console"))
    lines = re.findall(r"^(?:\$ )?(?:\w+=\S+ )*(?:\./)?plangate ([^#|\n]*)", typed, re.MULTILINE)
    return [line.split() for line in lines + re.findall(r"`plangate ([^`]*)`", BLOCK.sub("", text))]


def wrong_commands(page):
    for words in commands(page):
        plain, command = re.sub(r"--stack \S+|--json", "", " ".join(words)).split(), []
        while plain and "\nCommands:" in help_of(*command):
            command.append(plain.pop(0))
        known = re.findall(r"--[\w-]+", help_of(*command))
        options = [word.partition("=")[0] for word in words if word.startswith("--")]
        if words[0] not in COMMENTS and not (known and set(options) <= set(known)):
            yield f"no such command or option: plangate {' '.join(words)}"


def wrong_yaml(page):
    """A block that starts with top-level keys of a pipeline or of the project file must fit that one's schema."""
    for kind, block in BLOCK.findall(page.read_text()):
        # To PyYAML, a bare `on` is a boolean.
        document = yaml.safe_load(re.sub(r"\bon:", '"on":', block)) if kind == "yaml" else None
        meant = [one for one in SCHEMAS if isinstance(document, dict) and next(iter(document)) in one["properties"]]
        errors = [
            jsonschema.exceptions.best_match(jsonschema.Draft7Validator(one | {"required": []}).iter_errors(document))
            for one in meant
        ]
        if errors and all(errors):
            yield f"its schema refuses {errors[0].json_path}: {errors[0].message}"


faults = [
    f"{page}: {fault}"
    for page in PAGES
    for check in (broken_links, wrong_commands, wrong_yaml)
    for fault in check(page)
]
sys.exit("\n".join(faults) or None)
