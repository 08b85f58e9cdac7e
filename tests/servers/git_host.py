"""A stand-in on loopback for GitHub (/api/v3) and GitLab (/api/v4): what a pull request's preview needs of them.

Usage: git_host.py FOLDER TOKEN. It prints its port, and ends with its input.
Repositories are FOLDER/OWNER/NAME, and can be fetched from /OWNER/NAME with the token as the password.
PUT /_test/OWNER/NAME/N merges JSON into pull request N: branch, base, author, fork, state, merge_commit,
reviews (each with user, state, commit, permission) and errors (statuses for the repository's next API calls).
GET there gives the request's comments and the repository's statuses.
"""

import base64
import itertools
import json
import math
import os
import re
import subprocess
import sys
import threading
import time
import zlib
from datetime import UTC, datetime
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlencode

FOLDER, TOKEN = Path(sys.argv[1]).absolute(), sys.argv[2]
LOCK, IDS, REPOSITORIES, PAUSE = threading.Lock(), itertools.count(1001), {}, 2


class Refusal(Exception):
    """Its arguments are the answer: a status, a body and perhaps headers."""


def number_of(name):
    return zlib.crc32(name.encode()) >> 1


class Repository:
    def __init__(self, name):
        self.name, self.id = name, number_of(name)
        self.pulls, self.permissions, self.statuses, self.errors = {}, {}, [], []

    def git(self, *arguments):
        done = subprocess.run(["git", "-C", FOLDER / self.name, *arguments], capture_output=True)
        return "" if done.returncode else done.stdout.decode(errors="replace").strip()

    def commit(self, name):
        return self.git("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")

    def change(self, number, given):
        self.errors = given.pop("errors", self.errors)
        if number not in self.pulls and not given:
            return
        pull = self.pulls.get(number) or SimpleNamespace(
            id=next(IDS), number=number, branch="", base="main", author="author", fork=False, state="open",
            merge_commit=None, reviews=[], comments=[], versions=[], head=None,
        )  # fmt: skip
        vars(pull).update(given)
        self.follow(pull)
        if not pull.head:
            raise Refusal(400, {"message": f"no branch named {pull.branch!r}"})
        self.pulls[number], pull.changed = pull, max(time.time(), pull.versions[-1].at + 0.002)
        for review in pull.reviews:
            review.update({"id": next(IDS), "commit": pull.head, "state": "APPROVED"} | review)
            self.permissions[review["user"]] = review.get("permission", "write")

    def follow(self, pull):
        """Adds a version if the branch has moved. A version keeps its files, so they outlast a merge."""
        head = self.commit(f"refs/heads/{pull.branch}")
        if not head or (head == pull.head and pull.base == pull.versions[-1].onto):
            return
        start = self.commit(f"{pull.merge_commit}^" if pull.merge_commit else f"refs/heads/{pull.base}")
        base = self.git("merge-base", start, head)
        words, files = iter(self.git("diff", "--name-status", "-z", "-M", base, head, "--").split("\0")[:-1]), []
        for kind in words:
            old = next(words)
            files.append((kind[0], old, next(words) if kind[0] == "R" else old))
        pull.head = head
        pull.versions.append(
            SimpleNamespace(
                id=next(IDS), at=time.time(), head=head, onto=pull.base, start=start, base=base, files=files
            )
        )
        for kind in ("pull", "merge-requests"):
            self.git("update-ref", f"refs/{kind}/{pull.number}/head", head)

    def pulls_with(self, sha):
        own = {n: self.git("rev-list", f"{p.versions[-1].base}..{p.head}").split() for n, p in self.pulls.items()}
        return [pull for n, pull in self.pulls.items() if sha == pull.merge_commit or sha in own[n]]


def repository(name, missing):
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) or not (FOLDER / name / ".git").exists():
        raise Refusal(404, {"message": missing})
    found = REPOSITORIES.setdefault(name, Repository(name))
    for pull in found.pulls.values():
        if pull.state == "open":
            found.follow(pull)
    return found


def reviewed_at(pull, review):
    """Just after the reviewed commit was pushed, or before every version if it never was one."""
    return next((v.at + 0.001 for v in pull.versions if v.head == review["commit"]), pull.versions[0].at - 60)


class Host:
    def __init__(self, request):
        self.request, self.headers = request, {}

    def serve(self, path):
        if self.request.headers.get("Authorization") != f"Bearer {TOKEN}":
            raise Refusal(401, {"message": self.UNAUTHORIZED})
        name, rest = self.found(re.fullmatch(self.PREFIX, path)).groups()
        self.repo = repository(unquote(name), self.NO_REPOSITORY)
        if self.repo.errors:
            status = self.repo.errors.pop(0)
            raise (
                self.limited(status)
                if status in (403, 429)
                else Refusal(status, {"message": HTTPStatus(status).phrase})
            )
        for pattern, action in self.routes().items():
            if match := re.fullmatch(pattern, f"{self.request.command} {rest}"):
                body = action(*map(unquote, match.groups()))
                body = self.page(body) if isinstance(body, list) else body
                return 201 if self.request.command == "POST" else 200, body, self.headers
        raise Refusal(404, {"message": self.NOT_FOUND})

    def found(self, value):
        if not value:
            raise Refusal(404, {"message": self.NOT_FOUND})
        return value

    def pull(self, number):
        return self.found(self.repo.pulls.get(int(number)))

    def page(self, rows):
        query, url = self.request.query, self.request.origin + self.request.path.partition("?")[0]
        size, page = min(max(int(query.get("per_page", self.PAGE)), 1), 100), max(int(query.get("page", 1)), 1)
        last = max(math.ceil(len(rows) / size), 1)
        pages = {"prev": page - 1 or "", "next": page + 1 if page < last else "", "first": 1, "last": last}
        if isinstance(self, GitLab):
            self.headers = {"x-page": page, "x-per-page": size, "x-total": len(rows), "x-total-pages": last}
            self.headers |= {"x-next-page": pages["next"], "x-prev-page": pages["prev"]}
        else:
            pages = {name: to for name, to in pages.items() if to != page}
        if links := [f'<{url}?{urlencode(query | {"page": to})}>; rel="{name}"' for name, to in pages.items() if to]:
            self.headers["Link"] = ", ".join(links)
        return rows[(page - 1) * size : page * size]

    def stamp(self, at):
        return datetime.fromtimestamp(at, UTC).isoformat(timespec=self.PRECISION).replace("+00:00", "Z")

    def add_comment(self, number):
        comments = self.pull(number).comments
        comments.append({"id": next(IDS), "body": self.text(), "created_at": self.stamp(time.time())})
        return self.comment(comments[-1])

    def edit(self, comments, number):
        comment = self.found(next((comment for comment in comments if comment["id"] == int(number)), None))
        comment["body"] = self.text()
        return self.comment(comment)

    def record(self, sha, state, context):
        description = self.request.given.get("description")
        self.repo.statuses.append({"sha": sha, "state": state, "context": context, "description": description})
        return {"id": next(IDS), "description": description, "target_url": self.request.given.get("target_url")}


class GitHub(Host):
    PREFIX, PAGE, PRECISION = r"/api/v3/repos/([^/]+/[^/]+)/(.+)", 30, "seconds"
    UNAUTHORIZED, NO_REPOSITORY, NOT_FOUND = "Bad credentials", "Not Found", "Not Found"

    def routes(self):
        return {
            r"GET pulls/(\d+)": self.one,
            r"GET pulls/(\d+)/files": self.files,
            r"GET pulls/(\d+)/reviews": self.reviews,
            r"GET commits/([^/]+)/pulls": lambda sha: [self.brief(p) for p in self.repo.pulls_with(self.commit(sha))],
            r"GET collaborators/([^/]+)/permission": self.permission,
            r"GET issues/(\d+)/comments": lambda n: [self.comment(c) for c in self.pull(n).comments],
            r"POST issues/(\d+)/comments": self.add_comment,
            r"PATCH issues/comments/(\d+)": lambda n: self.edit(
                (c for p in self.repo.pulls.values() for c in p.comments), n
            ),
            r"POST statuses/([^/]+)": self.status,
        }

    def limited(self, status):
        headers = {
            "x-ratelimit-limit": 5000,
            "x-ratelimit-remaining": 0,
            "x-ratelimit-reset": math.ceil(time.time()) + PAUSE,
        }
        if status == 403:
            return Refusal(403, {"message": "API rate limit exceeded"}, headers)
        return Refusal(429, {"message": "You have exceeded a secondary rate limit"}, {"retry-after": PAUSE})

    def user(self, name):
        return {"id": number_of(name), "login": name, "type": "User"}

    def commit(self, name):
        if not (sha := self.repo.commit(name)):
            raise Refusal(422, {"message": f"No commit found for SHA: {name}"})
        return sha

    def brief(self, pull):
        def side(name, ref, sha):
            repo = {"id": number_of(name), "full_name": name, "clone_url": f"{self.request.origin}/{name}.git"}
            return {"ref": ref, "sha": sha, "repo": repo}

        old_api = self.request.headers.get("X-GitHub-Api-Version", "") < "2026-03-10"
        return {
            "id": pull.id, "number": pull.number, "title": pull.branch, "draft": False, "user": self.user(pull.author),
            "state": "open" if pull.state == "open" else "closed",
            "merged_at": self.stamp(pull.changed) if pull.state == "merged" else None,
            "html_url": f"{self.request.origin}/{self.repo.name}/pull/{pull.number}",
            "head": side("fork-of-" * pull.fork + self.repo.name, pull.branch, pull.head),
            "base": side(self.repo.name, pull.base, pull.versions[-1].start),
        } | ({"merge_commit_sha": pull.merge_commit} if old_api else {})  # fmt: skip

    def one(self, number):
        pull = self.pull(number)
        return self.brief(pull) | {"merged": pull.state == "merged", "changed_files": len(pull.versions[-1].files)}

    def files(self, number):
        words = {"A": "added", "D": "removed", "M": "modified", "R": "renamed"}
        return [
            {"filename": new, "status": words.get(kind, "changed")}
            | ({"previous_filename": old} if kind == "R" else {})
            for kind, old, new in self.pull(number).versions[-1].files[:3000]
        ]

    def reviews(self, number):
        pull = self.pull(number)
        return [
            {"id": r["id"], "user": self.user(r["user"]), "state": r["state"], "commit_id": r["commit"]}
            | {"submitted_at": self.stamp(reviewed_at(pull, r))}
            for r in pull.reviews
        ]

    def permission(self, name):
        level = self.repo.permissions.get(name, "none")
        return {"permission": level, "role_name": level, "user": self.user(name)}

    def comment(self, comment):
        return comment | {"user": self.user("plangate")}

    def text(self):
        body = self.request.given.get("body") or ""
        if body.strip() and len(body) <= 65536:
            return body
        why = "Body is too long (maximum is 65536 characters)" if body.strip() else "Body cannot be blank"
        error = {"resource": "IssueComment", "code": "unprocessable", "field": "data", "message": why}
        raise Refusal(422, {"message": "Validation Failed", "errors": [error]})

    def status(self, name):
        given, sha = self.request.given, self.commit(name)
        state, context, description = (
            given.get("state"),
            given.get("context", "default"),
            given.get("description") or "",
        )
        for wrong, why in [
            (state not in ("pending", "success", "failure", "error"), "State is not included in the list"),
            (len(description) > 140, "Description is too long (maximum is 140 characters)"),
            (max(description, default="") > "\uffff", "Description doesn't accept 4-byte Unicode"),
            (len(context) > 255, "Context is too long (maximum is 255 characters)"),
        ]:
            if wrong:
                raise Refusal(422, {"message": "Validation Failed", "errors": f"Validation failed: {why}"})
        return self.record(sha, state, context) | {"state": state, "context": context}


class GitLab(Host):
    PREFIX, PAGE, PRECISION = r"/api/v4/projects/([^/]+)/(.+)", 20, "milliseconds"
    UNAUTHORIZED, NO_REPOSITORY, NOT_FOUND = "401 Unauthorized", "404 Project Not Found", "404 Not found"

    def routes(self):
        return {
            r"GET merge_requests/(\d+)": self.one,
            r"GET merge_requests/(\d+)/diffs": self.diffs,
            r"GET merge_requests/(\d+)/approvals": self.approvals,
            r"GET merge_requests/(\d+)/versions": lambda n: [self.version(v) for v in self.pull(n).versions[::-1]],
            r"GET repository/commits/([^/]+)/merge_requests": lambda sha: [
                self.brief(p) for p in self.repo.pulls_with(self.commit(sha))
            ],
            r"GET merge_requests/(\d+)/notes": self.notes,
            r"POST merge_requests/(\d+)/notes": self.add_comment,
            r"PUT merge_requests/(\d+)/notes/(\d+)": lambda n, note: self.edit(self.pull(n).comments, note),
            r"POST statuses/([^/]+)": self.status,
            r"GET members/all/(\d+)": self.member,
        }

    def limited(self, _):
        """GitLab throttles with 429 alone, and not in JSON."""
        headers = {"Retry-After": PAUSE, "RateLimit-Remaining": 0, "RateLimit-Reset": math.ceil(time.time()) + PAUSE}
        return Refusal(429, b"Retry later\n", headers | {"Content-Type": "text/plain"})

    def user(self, name):
        return {"id": number_of(name), "username": name, "name": name, "state": "active"}

    def commit(self, name):
        if not (sha := self.repo.commit(name)):
            raise Refusal(404, {"message": "404 Commit Not Found"})
        return sha

    def brief(self, pull):
        """A merged commit with one parent is a squash, or the head itself, that was fast-forwarded to."""
        joined = pull.merge_commit and self.repo.commit(f"{pull.merge_commit}^2")
        return {
            "id": pull.id, "iid": pull.number, "title": pull.branch, "draft": False, "author": self.user(pull.author),
            "state": "opened" if pull.state == "open" else pull.state,
            "merged_at": self.stamp(pull.changed) if pull.state == "merged" else None,
            "web_url": f"{self.request.origin}/{self.repo.name}/-/merge_requests/{pull.number}",
            "sha": pull.head, "source_branch": pull.branch, "target_branch": pull.base, "project_id": self.repo.id,
            "source_project_id": self.repo.id + pull.fork, "target_project_id": self.repo.id,
            "merge_commit_sha": pull.merge_commit if joined else None,
            "squash_commit_sha": None if joined or pull.merge_commit == pull.head else pull.merge_commit,
        }  # fmt: skip

    def version(self, version):
        count = len(version.files)
        return {
            "id": version.id, "created_at": self.stamp(version.at), "head_commit_sha": version.head,
            "base_commit_sha": version.base, "start_commit_sha": version.start,
            "state": "overflow" if count > 1000 else "collected" if count else "empty",
            "real_size": "1000+" if count > 1000 else str(count),
        }  # fmt: skip

    def one(self, number):
        pull = self.pull(number)
        last = pull.versions[-1]
        refs = {"base_sha": last.base, "start_sha": last.start, "head_sha": last.head}
        return self.brief(pull) | {"diff_refs": refs, "changes_count": self.version(last)["real_size"]}

    def diffs(self, number):
        return [
            {"old_path": old, "new_path": new, "new_file": k == "A", "renamed_file": k == "R", "deleted_file": k == "D"}
            for k, old, new in self.pull(number).versions[-1].files[:1000]
        ]

    def approvals(self, number):
        pull = self.pull(number)
        verdicts = {review["user"]: review for review in pull.reviews if review["state"] != "COMMENTED"}
        given = [review for review in verdicts.values() if review["state"] == "APPROVED"]
        by = [{"user": self.user(r["user"]), "approved_at": self.stamp(reviewed_at(pull, r))} for r in given]
        return {"approved": True, "approved_by": by}  # With no approval rules, "approved" holds even for nobody.

    def member(self, number):
        name = self.found(next((name for name in self.repo.permissions if number_of(name) == int(number)), None))
        return self.user(name) | {"access_level": 30 if self.repo.permissions[name] == "write" else 20}

    def comment(self, comment):
        return comment | {"author": self.user("plangate"), "system": False}

    def notes(self, number):
        step = 1 if self.request.query.get("sort") == "asc" else -1
        return [self.comment(comment) for comment in self.pull(number).comments[::step]]

    def text(self):
        body = self.request.given.get("body") or ""
        if body.strip() and len(body) <= 1_000_000:
            return body
        why = "is too long (maximum is 1000000 characters)" if body.strip() else "can't be blank"
        raise Refusal(400, {"message": f'400 Bad request - Note {{:note=>["{why}"]}}'})

    def status(self, name):
        given, sha = self.request.given, self.commit(name)
        state, context = given.get("state"), given.get("name") or given.get("context") or "default"
        if state not in ("pending", "running", "success", "failed", "canceled", "skipped"):
            raise Refusal(400, {"error": "state does not have a valid value"})
        earlier = [status for status in self.repo.statuses if status["sha"] == sha]
        branches = set(self.repo.git("branch", "--format=%(refname:short)", "--contains", sha).split())
        if not (given.get("ref") or earlier or branches - {p.branch for p in self.repo.pulls.values() if p.fork}):
            raise Refusal(404, {"message": "404 References for commit Not Found"})
        if long := [key for key in ("name", "description", "target_url", "ref") if len(given.get(key) or "") > 255]:
            raise Refusal(400, {"message": {key: ["is too long (maximum is 255 characters)"] for key in long}})
        before = next((status["state"] for status in earlier[::-1] if status["context"] == context), None)
        event = {"pending": "enqueue", "running": "run", "skipped": "skip"}.get(state)
        if event and (before == "running" or before == state == "pending"):
            why = f'(Reason(s): Status cannot transition via "{event}")'
            raise Refusal(400, {"message": f"Cannot transition status via :{event} from :{before} {why}"})
        return self.record(sha, state, context) | {"sha": sha, "status": state, "name": context}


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
        if not (control := re.fullmatch(r"/_test/(.+)/(\d+)", path)):
            return (GitLab if path.startswith("/api/v4/") else GitHub)(self).serve(path)
        repo, number = repository(control[1], "no such repository"), int(control[2])
        if self.command == "PUT":
            repo.change(number, self.given)
        comments = repo.pulls[number].comments if number in repo.pulls else []
        return 200, {"comments": [comment["body"] for comment in comments], "statuses": repo.statuses}

    def git(self, name, rest, query, sent):
        scheme, _, given = self.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "basic" or base64.b64decode(given).decode().partition(":")[2] != TOKEN:
            return 401, b"", {"WWW-Authenticate": 'Basic realm="git"'}
        request = {
            "GIT_PROJECT_ROOT": str(FOLDER / repository(name, "Not Found").name),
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
