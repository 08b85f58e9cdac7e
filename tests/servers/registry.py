"""The public registries of providers, behind an HTTP proxy on loopback that leads nowhere else.

Usage: registry.py FOLDER MIRROR. It serves the providers that are unpacked in MIRROR by the provider registry protocol,
and keeps their zips there. It writes ca.pem in FOLDER, adds each request to FOLDER/requests, prints its port, and ends
with its input.
"""

import functools
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from certificates import tls_context

FOLDER, MIRROR = map(Path, sys.argv[1:])
HOSTS = ["registry.opentofu.org", "registry.terraform.io"]
PLATFORM = {"os": "linux", "arch": "amd64"}


def zipped(folder, archive):
    if not archive.exists():
        part = archive.with_suffix(f".{os.getpid()}")
        with zipfile.ZipFile(part, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as writer:
            for file in folder.iterdir():
                writer.write(file, file.name)
        part.rename(archive)
    return archive.read_bytes()


def publish(gpg):
    """Each answer, by its path."""
    gpg("--passphrase=", "--quick-generate-key", "tests@example.com", "rsa2048")
    key_id = next(line for line in gpg("--with-colons", "--list-keys").split() if line.startswith(b"pub:"))
    key = {"key_id": key_id.split(b":")[4].decode(), "ascii_armor": gpg("--armor", "--export").decode()}
    answers = {"/.well-known/terraform.json": {"providers.v1": "/v1/providers/"}}
    for folder in MIRROR.glob("*/*/*/*/linux_amd64"):
        namespace, kind, version = folder.parts[-4:-1]
        name, base = f"terraform-provider-{kind}_{version}_linux_amd64.zip", f"/v1/providers/{namespace}/{kind}"
        archive = zipped(folder, MIRROR / name)
        digest = hashlib.sha256(archive).hexdigest()
        sums = f"{digest}  {name}\n".encode()
        answers |= {
            f"{base}/versions": {"versions": [{"version": version, "protocols": ["5.0"], "platforms": [PLATFORM]}]},
            f"{base}/{version}/download/linux/amd64": {
                **PLATFORM,
                "protocols": ["5.0"],
                "filename": name,
                "shasum": digest,
                "download_url": f"/{name}",
                "shasums_url": f"/{name}.sums",
                "shasums_signature_url": f"/{name}.sums.sig",
                "signing_keys": {"gpg_public_keys": [key]},
            },
            f"/{name}": archive,
            f"/{name}.sums": sums,
            f"/{name}.sums.sig": gpg("--detach-sign", given=sums),
        }
    return answers


def run_gpg(home, *arguments, given=None):
    command = ["gpg", "--batch", f"--homedir={home}", *arguments]
    return subprocess.run(command, input=given, capture_output=True, check=True).stdout


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_request(self, *_):
        with (FOLDER / "requests").open("a") as log:
            print(self.path, file=log)

    def log_error(self, *_):
        pass

    def do_CONNECT(self):
        if self.path.removesuffix(":443") not in HOSTS:
            return self.send_error(502, "the stand-in has no such host")
        self.send_response(200)
        self.end_headers()
        Handler(context.wrap_socket(self.connection, server_side=True), self.client_address, self.server)
        self.close_connection = True

    def do_GET(self):
        if (answer := answers.get(self.path)) is None:
            return self.send_error(404)
        body = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/octet-stream" if body is answer else "application/json")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)


with tempfile.TemporaryDirectory() as home:
    answers = publish(functools.partial(run_gpg, home))
    subprocess.run(["gpgconf", f"--homedir={home}", "--kill", "gpg-agent"], check=True)
context = tls_context(FOLDER, HOSTS)
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
server.handle_error = lambda *_: None
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
sys.stdin.read()
