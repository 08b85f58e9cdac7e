"""A local stack of one executable, with the scenario's files in a folder of their own."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path
from urllib.parse import urlsplit

import boto3

SCENARIO = Path(__file__).parent / "scenario"
NAME = "released"


def eventually(what, probe):
    limit = time.monotonic() + 240
    while not (found := probe()):
        assert time.monotonic() < limit, f"gave up waiting for {what}"
        time.sleep(0.3)
    return found


class Stack:
    """It is kept under PLANGATE_HOME, and starts empty."""

    def __init__(self, program, folder, parameters=()):
        self.folder, self.options = Path(folder), "".join(f" --parameter={one}" for one in parameters)
        self.program = program
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        shutil.copytree(SCENARIO, self.folder, dirs_exist_ok=True)
        self.write("pipeline.yaml", (SCENARIO / "pipeline.yaml").read_text())
        self.plangate("local down --wipe")
        self.up(program)

    def up(self, program):
        """Deploys this executable, which is then also the command."""
        self.program = program
        # A sealed plan names the emulator's address, so an upgrade keeps the port that was first given.
        port = urlsplit(self.environment.get("AWS_ENDPOINT_URL", "")).port or 0
        self.plangate(f"local up --port={port}{self.options}")
        self.environment |= self.plangate("local env")

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text.replace("@ID@", NAME))

    def plangate(self, line, *, stdin="", may_fail=False):
        """Returns the JSON that the command prints."""
        command = [self.program, "--json", *line.replace("@ID@", NAME).split()]
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, input=stdin, capture_output=True, text=True
        )
        assert may_fail or done.returncode in (0, 3), f"{line}:\n{done.stderr}"
        return json.loads(done.stdout)

    def client(self, service):
        keys = {name.lower(): self.environment[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
        return boto3.client(service, "us-east-1", endpoint_url=self.environment["AWS_ENDPOINT_URL"], **keys)

    def inject(self, rule):
        """Returns the file of the rule, which is in force until that is deleted."""
        path = Path(self.environment["PLANGATE_HOME"], "stack/faults", f"{time.monotonic_ns()}.json")
        path.parent.mkdir(exist_ok=True)
        path.with_suffix(".new").write_text(json.dumps(rule))
        return path.with_suffix(".new").rename(path)
