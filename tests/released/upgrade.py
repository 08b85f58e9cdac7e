"""Upgrades a running stack from a released build, and goes on with what that stored.

Usage: upgrade.py OLD NEW, both executables. PLANGATE_HOME is wiped. It needs the Python of the local stack.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from stack import Stack, eventually

OLD, NEW = (Path(argument).absolute() for argument in sys.argv[1:])
POOL = "pools: {hosts: {token: '<+secrets.getValue(\"pool\")>'}}"
POOLED = """
name: pooled
provisioners: {pooled: {source: {path: ./tf}, vars: {value: pooled}, runner: hosts}}
steps: [{apply: pooled}]
"""


def finish(stack, run):
    if run["status"] == "awaiting_approval":
        stack.plangate(f"approve {run['id']} --digest {run['approvals'][0]['digest']}")
    assert stack.plangate(f"wait {run['id']} --until-done")["status"] == "succeeded"


def assert_outputs(stack, value, password):
    assert stack.plangate("outputs @ID@ --sensitive") == {"value": value, "empty": "", "password": password}
    parameter = stack.client("ssm").get_parameter(Name="/plangate/outputs/released/value")
    assert parameter["Parameter"]["Value"] == value


def run_on_pool(stack):
    stack.write("pooled.yaml", POOLED)
    environment = stack.environment | {"PLANGATE_POOL_TOKEN": "token", "TMPDIR": str(stack.folder)}
    command = [NEW, "--stack", "plangate", "runner", "--pool", "hosts", "--poll-seconds", "1"]
    with subprocess.Popen(command, env=environment) as host:
        try:
            run = stack.plangate("run pooled.yaml")
        finally:
            host.terminate()
    assert [(step["runner"], step["status"]) for step in run["steps"]] == [("hosts", "succeeded")] * 2


def main(stack):
    stack.plangate("secret set pool", stdin="token")
    stack.write("pool.yaml", POOL)
    stack.plangate("configure pool.yaml")
    for value in ("v1", "v2"):
        finish(stack, stack.plangate(f"run pipeline.yaml --var value={value}"))
    password = stack.plangate("outputs @ID@ --sensitive")["password"]
    waiting = stack.plangate("run @ID@ --var value=v3")
    assert waiting["status"] == "awaiting_approval"

    stack.up(NEW)
    stack.plangate("doctor")
    eventually("what is live to be filled in", lambda: stack.plangate("find --provider random --type random_password"))
    finish(stack, waiting)
    assert_outputs(stack, "v3", password)
    print("The plan that was waiting is applied")
    assert stack.plangate("status")["provisioners"][0]["health"]["run"] == waiting["id"]
    eventually("the old runs to be listed", lambda: len(stack.plangate("runs --provisioner @ID@")) == 3)
    assert stack.plangate("find --engine opentofu")[0]["revision"] == 3
    assert [entry["number"] for entry in stack.plangate("history @ID@")] == [3, 2, 1]
    assert not any(entry["detail"].startswith("{") for entry in stack.plangate("audit"))
    assert stack.plangate("drift check @ID@")["drift"] == "clean"
    finish(stack, stack.plangate("rollback @ID@ --to 1"))
    assert_outputs(stack, "v1", password)
    print("An old revision is live again")
    finish(stack, stack.plangate("run pipeline.yaml --var value=v4"))
    assert_outputs(stack, "v4", password)
    assert [revision["number"] for revision in stack.plangate("revisions @ID@")] == [5, 4, 3, 2, 1]
    run_on_pool(stack)
    print("A pool's token still works")


with tempfile.TemporaryDirectory() as folder:
    local = Stack(OLD, folder)
    try:
        main(local)
    finally:
        local.plangate("local down")
