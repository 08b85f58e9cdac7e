"""One TLS server on loopback for what a team keeps behind a token: files, git repositories and a registry.

Usage: hosts.py FOLDER TOKEN. It writes ca.pem, cert.pem and key.pem there, prints its port, and ends with its input.
FOLDER/public is open to all. FOLDER/private, FOLDER/git and FOLDER/registry take the token.
"""

import base64
import os
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from certificates import tls_context

FOLDER, TOKEN = Path(sys.argv[1]), sys.argv[2]


class Handler(SimpleHTTPRequestHandler):
    def __init__(self, *arguments):
        super().__init__(*arguments, directory=FOLDER)

    def log_message(self, *_):
        pass

    def answer(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def signed_in(self):
        scheme, _, given = self.headers.get("Authorization", "").partition(" ")
        return (base64.b64decode(given).decode().partition(":")[2] if scheme == "Basic" else given) == TOKEN

    def do_GET(self):
        with (FOLDER / "requests").open("a") as log:
            print(self.path, file=log)
        file = FOLDER / self.path.partition("?")[0].lstrip("/")
        if self.path == "/.well-known/terraform.json":
            services = b'{"modules.v1": "/registry/modules/", "providers.v1": "/registry/providers/"}'
            self.answer(200, [("Content-Type", "application/json")], services)
        elif not self.path.startswith("/public/") and not self.signed_in():
            self.answer(401, [("WWW-Authenticate", 'Basic realm="hosts"')])
        elif self.path.startswith("/git/"):
            self.git()
        elif self.path.startswith("/registry/modules/") and file.name == "download":
            self.answer(204, [("X-Terraform-Get", file.read_text())])
        else:
            super().do_GET()

    do_POST = do_GET

    def git(self):
        path, _, query = self.path.removeprefix("/git").partition("?")
        request = {
            "GIT_PROJECT_ROOT": str(FOLDER / "git"),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = subprocess.run(["git", "http-backend"], input=sent, env=os.environ | request, capture_output=True)
        head, _, body = reply.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.answer(int(headers.pop("Status", "200")[:3]), headers.items(), body)


context = tls_context(FOLDER)
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
server.handle_error = lambda *_: None
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
sys.stdin.read()
