"""Bitbucket Cloud's REST API."""

import re
from urllib.parse import urlencode

from .host import PAUSE, Host
from .repositories import Refusal, number_of

STATES = {"INPROGRESS": "pending", "SUCCESSFUL": "success", "FAILED": "failure"}


def error(status, message, headers=None):
    return Refusal(status, {"type": "error", "error": {"message": message}}, headers)


class Bitbucket(Host):
    PREFIX, PRECISION = r"/2.0/repositories/([^/]+/[^/]+)(?:/(.+))?", "microseconds"
    UNAUTHORIZED, NO_REPOSITORY, NOT_FOUND = "Token is invalid", "Repository not found", "Resource not found"
    PROBE = "/2.0/repositories/acme"

    def split(self, path):
        if match := re.fullmatch(r"/2.0/workspaces/([^/]+)/permissions/repositories/([^/]+)", path):
            return "/".join(match.groups()), "permissions"
        return super().split(path)

    def routes(self):
        return {
            r"GET ": lambda: {"full_name": self.repo.name, "mainbranch": {"type": "branch", "name": "main"}},
            r"GET refs/branches/(.+)": lambda name: {
                "target": {"hash": self.head(name), "author": {"user": self.user("author")}}
            },
            r"GET branch-restrictions": self.restrictions,
            r"GET commit/([^/]+)/statuses": self.builds,
            r"GET permissions": self.permissions,
            r"GET commit/([^/]+)": lambda name: {"hash": self.found(self.repo.commit(name))},
            r"GET diffstat/(\w+)\.\.(\w+)": self.diffstat,
            r"GET pullrequests": self.all,
            r"GET pullrequests/(\d+)": self.one,
            r"GET pullrequests/(\d+)/activity": self.activity,
            r"GET pullrequests/(\d+)/comments": lambda n: [self.comment(c) for c in self.pull(n).comments],
            r"POST pullrequests/(\d+)/comments": self.add_comment,
            r"PUT pullrequests/(\d+)/comments/(\d+)": lambda n, comment: self.edit(self.pull(n).comments, comment),
            r"POST commit/([^/]+)/statuses/build": self.status,
        }

    def limited(self, _):
        return error(429, "Rate limit for this resource has been exceeded", {"Retry-After": PAUSE})

    def page(self, rows):
        query, url = self.request.query, self.request.origin + self.request.path.partition("?")[0]
        size, page = int(query.get("pagelen", 100 if "/diffstat/" in url else 10)), int(query.get("page", 1))
        if size > (50 if url.endswith(("/pullrequests", "/activity")) else 100):
            raise error(400, "Invalid pagelen")
        more = {"next": f"{url}?{urlencode(query | {'page': page + 1})}"} if page * size < len(rows) else {}
        return {"pagelen": size, "page": page, "values": rows[(page - 1) * size : page * size]} | more

    def user(self, name):
        return {"type": "user", "account_id": f"557058:{name}", "uuid": f"{{{number_of(name)}}}", "nickname": "anyone"}

    def permissions(self):
        return [{"user": self.user(name), "permission": level} for name, level in self.repo.permissions.items()]

    def restrictions(self):
        rules = [
            ("main", "force", None),
            ("main", "require_approvals_to_merge", 1),
            ("ma*", "require_tasks_to_be_completed", None),
            *[("main", "require_passing_builds_to_merge", 1)] * self.repo.pipelines_must_succeed,
            ("release/*", "require_approvals_to_merge", 5),
        ]
        return [{"branch_match_kind": "glob", "pattern": on, "kind": kind, "value": value} for on, kind, value in rules]

    def builds(self, sha):
        words = {ours: theirs for theirs, ours in STATES.items()}
        return [{"name": name, "state": words[state]} for name, state in self.repo.latest_states(sha).items()]

    def diffstat(self, source, destination):
        rows = []
        for line in self.repo.git("diff", "--name-status", "-M", f"{destination}...{source}").splitlines():
            kind, *paths = line.split("\t")
            old, new = {"path": paths[0]}, {"path": paths[-1]}
            rows.append({"old": None if kind == "A" else old, "new": None if kind == "D" else new})
        return rows

    def side(self, name, branch, sha):
        return {"branch": {"name": branch}, "commit": {"hash": sha[:12]}, "repository": {"full_name": name}}

    def brief(self, pull):
        return {
            "id": pull.number, "draft": pull.draft, "task_count": int(pull.is_blocked),
            "author": self.user(pull.author),
            "state": {"open": "OPEN", "merged": "MERGED"}.get(pull.state, "DECLINED"),
            "source": self.side("fork-of-" * pull.fork + self.repo.name, pull.branch, pull.head),
            "destination": self.side(self.repo.name, pull.base, pull.versions[-1].start),
            "merge_commit": pull.merge_commit and {"hash": pull.merge_commit[:12]},
        }  # fmt: skip

    def all(self):
        latest_first = sorted(self.repo.pulls.values(), key=lambda pull: -pull.changed)
        wanted = self.request.query.get("state", "OPEN")
        return [brief for brief in map(self.brief, latest_first) if brief["state"] == wanted]

    def one(self, number):
        pull = self.pull(number)
        verdicts = {review["user"]: review["state"].lower() for review in pull.reviews}
        participants = [
            {"user": self.user(name), "approved": state == "approved", "state": state}
            for name, state in verdicts.items()
        ]
        return self.brief(pull) | {"participants": participants}

    def activity(self, number):
        """The merge is an update too, and comes after every approval."""
        pull = self.pull(number)
        heads = [(v.at, v.head) for v in pull.versions] + [(pull.changed, pull.head)] * (pull.state == "merged")
        entries = [(at, "update", {"source": self.side(self.repo.name, pull.branch, head)}) for at, head in heads]
        approvals = [review for review in pull.reviews if review["state"] == "APPROVED"]
        entries += [(review["at"], "approval", {"user": self.user(review["user"])}) for review in approvals]
        entries.sort(key=lambda entry: -entry[0])
        return [{kind: entry | {"date": self.stamp(at)}} for at, kind, entry in entries]

    def comment(self, comment):
        return {"id": comment["id"], "content": {"raw": comment["body"]}, "user": self.user("plangate")}

    def text(self):
        body = self.request.given.get("content", {}).get("raw") or ""
        if body.strip() and len(body) <= 32768:
            return body
        raise error(400, "content: Ensure this value has at most 32768 characters")

    def status(self, name):
        given, sha = self.request.given, self.found(self.repo.commit(name))
        if given.get("state") not in STATES or not given.get("url") or not 0 < len(given.get("key", "")) <= 40:
            raise error(400, "a status needs a state, a url, and a key of at most 40 characters")
        return self.record(sha, STATES[given["state"]], given["name"], refname=given.get("refname"))
