"""A real Vault server on loopback, in its development mode.

Usage: vault.py PREFIX FOLDER ROOT_TOKEN. It prints its port, and ends with its input.
"""

import contextlib
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

prefix, folder, root_token = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
with socket.create_server(("127.0.0.1", 0)) as probe:
    port = probe.getsockname()[1]


def has_its_secrets_engine():
    request = urllib.request.Request(f"http://127.0.0.1:{port}/v1/secret/config", headers={"X-Vault-Token": root_token})
    with contextlib.suppress(OSError):
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).status == 200


options = ["-dev", "-dev-no-store-token", f"-dev-root-token-id={root_token}", f"-dev-listen-address=127.0.0.1:{port}"]
with (
    (folder / "vault.log").open("w") as log,
    subprocess.Popen([prefix / "bin/vault", "server", *options], env={"HOME": folder}, stdout=log, stderr=log) as vault,
):
    try:
        while not has_its_secrets_engine():
            assert vault.poll() is None, (folder / "vault.log").read_text()
            time.sleep(0.2)
        print(port, flush=True)
        sys.stdin.read()
    finally:
        vault.kill()
