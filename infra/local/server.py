"""The emulator's process: starting it, finding it and stopping it."""

import configparser
import fcntl
import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any
from urllib.request import getproxies

import boto3

from . import profiles, seccomp
from .errors import LauncherError
from .network import allowed, connects
from .sandbox import Sandbox
from .settings import ACCOUNTS, Quotas

ACCOUNT = "000000000000"
REGION = "us-east-1"
USUAL_PORT = 4566
PACKAGE = Path(__file__).parent


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Server:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.log = folder / "emulator.log"
        # The TMPDIR of every function and build. It is short, because providers put their sockets beneath it.
        self.scratch = Path("/tmp") / f"plangate-{hashlib.sha256(bytes(folder)).hexdigest()[:10]}"

    def read(self, name: str) -> dict[str, Any]:
        path = self.folder / f"{name}.json"
        return dict(json.loads(path.read_text())) if path.exists() else {}

    def write(self, name: str, value: dict[str, Any]) -> None:
        (self.folder / f"{name}.new").write_text(json.dumps(value))
        (self.folder / f"{name}.new").rename(self.folder / f"{name}.json")

    def running(self) -> bool:
        """The emulator holds a lock for as long as it lives, which a reused process id cannot fake."""
        if not self.folder.exists():
            return False
        with (self.folder / "alive").open("a") as alive:
            try:
                fcntl.flock(alive, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def endpoint(self) -> str:
        if not self.running():
            raise LauncherError("the local stack is not running", "start it with `plangate local up`")
        return f"http://127.0.0.1:{self.read('server')['port']}"

    def client(self, service: str) -> Any:
        """A client with the emulator's root credentials."""
        return boto3.client(
            service,
            endpoint_url=self.endpoint(),
            region_name=REGION,
            aws_access_key_id="test",
            aws_secret_access_key="test",
        )

    def allow_hosts(self, hosts: list[str] | None) -> list[str]:
        """They take effect at once, and stay as they were if `hosts` is None. Returns those in force."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        hosts = self.read("allowed").get("hosts", []) if hosts is None else hosts
        self.write("allowed", {"hosts": hosts})
        return hosts

    def require_firewall(self) -> None:
        """Without one, the user's files could change real services. So that takes the user's word."""
        cause = self.read("server").get("firewall_trouble")
        if cause and allowed.EVERY_HOST not in self.read("allowed")["hosts"]:
            raise LauncherError(
                f"on this machine the local stack cannot keep an apply from real databases and hosts ({cause})",
                "if your files hold no credentials for any, go on with: plangate local up --allow-host '*'",
            )

    def start(self, wanted: int | None, cache: Path, account: str | None, shared: list[str] | None) -> list[str]:
        """`account` and `shared` stay as they were if they are None. Returns what is off on this machine."""
        before = self.read("server")
        chosen: dict[str, Any] = {
            "launcher": str(PACKAGE),
            "account": account or before.get("account", "established"),
            "shared": before.get("shared", []) if shared is None else shared,
        }
        if self.running():
            if wanted and wanted != before["port"]:
                raise LauncherError(
                    f"the local stack is already running on port {before['port']}",
                    "stop it with `plangate local down` first",
                )
            if before | chosen == before:
                self.take_users_settings()
                return list(before["off"])
            self.stop(wipe=False)
        if wanted and listens(wanted):
            raise LauncherError(f"port {wanted} is in use", "choose another with --port")
        port = before.get("port", USUAL_PORT) if wanted is None else wanted
        port = port if port and not listens(port) else free_port()
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(mode=0o700)
        sandbox = Sandbox(self.scratch, self.folder, chosen["shared"])
        sandbox.make_image()
        self.take_users_settings()
        # As behind the firewall, where a setuid bubblewrap cannot work.
        seccomp.forbid_new_privileges()
        off = sandbox.fit(cache)
        fitted = {"port": port, "off": off, "bubblewrap": sandbox.bubblewrap, "filtered": sandbox.filtered}
        self.write("server", chosen | fitted | {"firewall_trouble": connects.trouble()})
        self.spawn(port, self.environment(port, sandbox, ACCOUNTS[chosen["account"]]))
        return off

    def take_users_settings(self) -> None:
        """The proxy through which this machine fetches, and the names of the user's AWS profiles."""
        self.write("proxies", getproxies())
        files = [Path.home() / ".aws" / name for name in ("config", "credentials")]
        try:
            config = profiles.config_file(files)
        except (configparser.Error, UnicodeError) as error:
            # Its own text would quote a line, which may hold a key.
            message = f"the AWS profiles in {files[0].parent} cannot be read: {type(error).__name__}"
            raise LauncherError(message, "check them with `aws configure list-profiles`") from error
        new = Sandbox(self.scratch, self.folder).for_jobs / "config.new"
        new.write_text(config)
        new.rename(new.with_suffix(""))

    def spawn(self, port: int, environment: dict[str, str]) -> None:
        self.log.write_text("")
        with self.log.open("a") as log, (self.folder / "alive").open("a") as alive:
            fcntl.flock(alive, fcntl.LOCK_EX)
            parent = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.network"],
                cwd=PACKAGE.parent,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                pass_fds=[alive.fileno()],
                start_new_session=True,
            )
        if parent.stdout and (emulator := parent.stdout.readline()):
            self.write("server", self.read("server") | {"pid": int(emulator)})
        while not listens(port):
            if parent.poll() is not None:
                raise LauncherError("the emulator did not start", f"its log is {self.log}")
            time.sleep(0.05)

    def environment(self, port: int, sandbox: Sandbox, quotas: Quotas) -> dict[str, str]:
        """All that the emulator sees. Nothing of the user's is in it."""
        return {
            "PATH": str(sandbox.programs),
            "HOME": str(self.scratch),
            "TMPDIR": str(self.scratch),
            "LANG": "C.UTF-8",
            "AUTH": "true",
            "BIND_HOST": "127.0.0.1",
            "GATEWAY_PORT": str(port),
            "SFTP_ENABLED": "0",
            "IOT_MTLS_ENABLED": "0",
            "DOCKER_HOST": f"unix://{self.scratch}/no-docker",
            "LOG_LEVEL": "WARNING",
            "LAMBDA_ACCOUNT_CONCURRENCY": str(quotas.concurrency),
            "STACK_DIR": str(self.folder),
            "PERSIST_STATE": "1",
            "STATE_DIR": str(self.folder / "services"),
            "S3_PERSIST": "1",
            "S3_DATA_DIR": str(self.folder / "s3"),
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_EC2_METADATA_DISABLED": "true",
            "CHECKPOINT_DISABLE": "1",
            "SAM_CLI_TELEMETRY": "0",
        }

    def stop(self, *, wipe: bool) -> bool:
        """Returns whether it was running. Only a clean stop saves the table, so it is asked first."""
        was_running = self.running()
        for sent, patience in ((signal.SIGTERM, 60), (signal.SIGKILL, 10)):
            if self.running():
                os.kill(self.read("server")["pid"], sent)
            deadline = time.monotonic() + patience
            while self.running() and time.monotonic() < deadline:
                time.sleep(0.05)
        shutil.rmtree(self.scratch, ignore_errors=True)
        if wipe and self.folder.exists():
            shutil.rmtree(self.folder)
        return was_running
