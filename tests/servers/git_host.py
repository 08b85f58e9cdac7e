"""A stand-in on loopback for GitHub (/api/v3), GitLab (/api/v4) and Bitbucket Cloud (/2.0).

Usage: git_host.py FOLDER TOKEN [USER]. It prints its port, and ends with its input.
Repositories are FOLDER/OWNER/NAME. Git fetches them from /OWNER/NAME, with the token as USER's or anyone's password.
PUT /_test/OWNER/NAME/N merges JSON into pull request N: branch, base, author, fork, draft, state, merge_commit,
is_blocked (by the branch's protections), is_heavy (GitHub cannot list its files), and reviews to add (each with user,
state, commit, permission). These are of the repository: errors (statuses for its next API calls), fetch_pause (seconds
by which its next fetch is late), fetch_refusals (how many fetches get GitHub's answer to a token that it does not yet
know), and for GitLab pipelines (to add, each with sha, ref and source), pipelines_must_succeed and is_old. GET there
gives the request's comments and the repository's statuses.
POST /_test/app gives the key of GitHub App 1234, ends the App's tokens, and sets the `seconds` that new ones last.
"""

import base64
import json
import os
import re
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from git_hosts.bitbucket import Bitbucket
from git_hosts.github import GitHub
from git_hosts.github_app import APP
from git_hosts.gitlab import GitLab
from git_hosts.repositories import FOLDER, TOKEN, Refusal, repository

USER = sys.argv[3] if len(sys.argv) > 3 else None
LOCK = threading.Lock()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body, headers=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (
            {"Content-Type": "application/json", "Content-Length": len(body)} | (headers or {})
        ).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            with LOCK:
                reply = self.route(sent)
        except Refusal as refusal:
            reply = refusal.args
        except ValueError as error:
            reply = 400, {"message": str(error)}
        self.answer(*reply)

    do_POST = do_PUT = do_PATCH = do_GET

    def route(self, sent):
        path, _, query = self.path.partition("?")
        if fetch := re.fullmatch(r"/([^/]+/[^/]+?)(?:\.git)?/(info/refs|git-upload-pack)", path):
            return self.git(*fetch.groups(), query, sent)
        self.origin, self.query = f"http://127.0.0.1:{self.server.server_port}", dict(parse_qsl(query))
        self.given = json.loads(sent or "{}")
        if path == "/_test/app":
            return 200, APP.reset(self.given["seconds"])
        if reply := APP.serve(self, path):
            return reply
        if not (control := re.fullmatch(r"/_test/(.+)/(\d+)", path)):
            host = GitLab if path.startswith("/api/v4/") else Bitbucket if path.startswith("/2.0/") else GitHub
            return host(self).serve(path)
        repo, number = repository(control[1], "no such repository"), int(control[2])
        if self.command == "PUT":
            repo.change(number, self.given)
        comments = repo.pulls[number].comments if number in repo.pulls else []
        return 200, {"comments": [comment["body"] for comment in comments], "statuses": repo.statuses}

    def git(self, name, rest, query, sent):
        scheme, _, given = self.headers.get("Authorization", "").partition(" ")
        user, _, password = base64.b64decode(given).decode().partition(":")
        if (
            scheme.lower() != "basic"
            or not (password == TOKEN or APP.may(password) == "read")
            or USER not in (None, user)
        ):
            return 401, b"", {"WWW-Authenticate": 'Basic realm="git"'}
        repo = repository(name, "Not Found")
        if repo.fetch_refusals:
            repo.fetch_refusals -= 1
            return 404, b"Repository not found.\n", {"Content-Type": "text/plain"}
        time.sleep(repo.fetch_pause)
        repo.fetch_pause = 0
        request = {
            "GIT_PROJECT_ROOT": str(FOLDER / repo.name),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": f"/.git/{rest}",
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        reply = subprocess.run(["git", "http-backend"], input=sent, env=os.environ | request, capture_output=True)
        head, _, body = reply.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200")[:3]), body, headers


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
sys.stdin.read()
