"""A real Gitea server on loopback, with the empty private repository acme/infra.

Usage: gitea.py PREFIX FOLDER. It writes `tokens.json` there, prints its port, and ends with its input.
`owner` owns the repository, `passer-by` can read it, and the other users can write to it.
"""

import base64
import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

WRITERS = ["plangate", "author", "reviewer", "early", "withdrawn", "operator"]

prefix, folder = (Path(argument) for argument in sys.argv[1:])
with socket.create_server(("127.0.0.1", 0)) as free:
    port = free.getsockname()[1]
password = secrets.token_hex()

folder.mkdir(exist_ok=True)
(folder / "app.ini").write_text(f"""
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
[oauth2]
ENABLED = false
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[webhook]
ALLOWED_HOST_LIST = loopback
; It never sends a webhook again, so a busy machine must not lose one.
DELIVER_TIMEOUT = 120
""")
environment = {"PATH": f"{prefix}/bin:{os.defpath}", "HOME": folder, "GITEA_I_AM_BEING_UNSAFE_RUNNING_AS_ROOT": "true"}
gitea = [prefix / "bin/gitea", "--config", folder / "app.ini"]


def call(user, method, path, body=None):
    login = base64.b64encode(f"{user}:{password}".encode()).decode()
    headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
    url = f"http://127.0.0.1:{port}/api/v1{path}"
    request = urllib.request.Request(url, body and json.dumps(body).encode(), headers, method=method)
    return json.loads(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read() or "null")


def is_ready():
    with contextlib.suppress(OSError):
        return call("owner", "GET", "/version")


def token_of(user):
    scopes = ["write:repository", "write:issue"]
    return call(user, "POST", f"/users/{user}/tokens", {"name": "tests", "scopes": scopes})["sha1"]


with (folder / "gitea.log").open("w") as log:
    quietly = {"env": environment, "cwd": folder, "stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
    subprocess.run([*gitea, "migrate"], check=True, **quietly)
    owner = ["--admin", "--username=owner", f"--password={password}", "--email=owner@example.com"]
    subprocess.run([*gitea, "admin", "user", "create", *owner], check=True, **quietly)
    with subprocess.Popen([*gitea, "web"], **quietly) as server:
        try:
            while not is_ready():
                assert server.poll() is None, (folder / "gitea.log").read_text()
                time.sleep(0.3)
            call("owner", "POST", "/orgs", {"username": "acme"})
            call("owner", "POST", "/orgs/acme/repos", {"name": "infra", "private": True, "default_branch": "main"})
            for user in [*WRITERS, "passer-by"]:
                account = {"username": user, "email": f"{user}@example.com", "password": password}
                call("owner", "POST", "/admin/users", account | {"must_change_password": False})
                right = {"permission": "write" if user in WRITERS else "read"}
                call("owner", "PUT", f"/repos/acme/infra/collaborators/{user}", right)
            tokens = {user: token_of(user) for user in ["owner", *WRITERS, "passer-by"]}
            (folder / "tokens.json").write_text(json.dumps(tokens))
            print(port, flush=True)
            sys.stdin.read()
        finally:
            server.kill()
