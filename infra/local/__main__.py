"""What the `plangate` command asks of the launcher. Each answer is JSON on standard output."""

import argparse
import json
import os
import sys
from pathlib import Path

from .errors import LauncherError


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser()
    top.add_argument("home", type=Path)
    commands = top.add_subparsers(dest="command", required=True)
    up = commands.add_parser("up")
    up.add_argument("--port", type=int)
    up.add_argument("--executable", type=Path, required=True)
    up.add_argument("--parameter", action="append", default=[])
    up.add_argument("--account")
    up.add_argument("--share", action="append")
    up.add_argument("--allow-host", action="append")
    up.add_argument("--for-demo", action="store_true")
    commands.add_parser("down").add_argument("--wipe", action="store_true")
    commands.add_parser("env").add_argument("user")
    commands.add_parser("toolchain")
    commands.add_parser("program").add_argument("name")
    return top


def answer(arguments: argparse.Namespace) -> object:
    # Imported late, because each takes a moment and no command needs both.
    if arguments.command in ("toolchain", "program"):
        from . import toolchain

        cache = arguments.home / "cache"
        if arguments.command == "program":
            return toolchain.fetch_program(cache, arguments.name)
        return toolchain.build(cache)

    from . import deploy, users
    from .server import Server

    server = Server(arguments.home / "stack")
    if arguments.command == "down":
        return server.stop(wipe=arguments.wipe)
    if arguments.command == "env":
        server.require_firewall()
        return users.environment(server, arguments.user)
    allowed_hosts = server.allow_hosts(arguments.allow_host)
    off = server.start(arguments.port, arguments.home / "cache", arguments.account, arguments.share)
    # The demo runs none of the user's files.
    if not arguments.for_demo:
        server.require_firewall()
    deploy.deploy(server, arguments.executable, dict(pair.split("=", 1) for pair in arguments.parameter))
    return {"exports": users.environment(server, users.ADMIN), "off": off, "allowed_hosts": allowed_hosts}


try:
    json.dump(answer(parser().parse_args()), sys.stdout)
except LauncherError as error:
    json.dump({"message": error.message, "hint": error.hint}, sys.stdout)
    sys.exit(1)
sys.stdout.flush()
# rattler's threads can crash the interpreter while it shuts down.
os._exit(0)
