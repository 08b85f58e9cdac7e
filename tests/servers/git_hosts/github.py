"""GitHub's REST API."""

import math
import time

from .github_app import APP
from .host import PAUSE, Host
from .repositories import IDS, Refusal, number_of


class GitHub(Host):
    PREFIX, PAGE, PRECISION = r"/api/v3/repos/([^/]+/[^/]+)(?:/(.+))?", 30, "seconds"
    UNAUTHORIZED, NO_REPOSITORY, NOT_FOUND = "Bad credentials", "Not Found", "Not Found"
    PROBE = "/api/v3/meta"

    def is_allowed(self):
        return super().is_allowed() or APP.may(self.token) == "write"

    def routes(self):
        return {
            r"GET ": lambda: {"id": self.repo.id, "full_name": self.repo.name, "default_branch": "main"},
            r"GET branches/(.+)": lambda name: {"commit": {"sha": self.head(name), "author": self.user("author")}},
            r"GET pulls": lambda: [self.brief(pull) for pull in self.open_pulls()],
            r"GET commits/([^/]+)/check-runs": self.check_runs,
            r"POST check-runs": self.add_check_run,
            r"PATCH check-runs/(\d+)": lambda n: self.update(
                next(r for r in self.repo.check_runs if r["id"] == int(n))
            ),
            r"GET pulls/(\d+)": self.one,
            r"GET pulls/(\d+)/files": self.files,
            r"GET pulls/(\d+)/reviews": self.reviews,
            r"GET commits/([^/]+)/pulls": lambda sha: [self.brief(p) for p in self.repo.pulls_with(self.commit(sha))],
            r"GET collaborators/([^/]+)/permission": self.permission,
            r"GET issues/(\d+)/events": self.events,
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
            "id": pull.id, "number": pull.number, "title": pull.branch, "draft": pull.draft,
            "user": self.user(pull.author),
            "state": "open" if pull.state == "open" else "closed",
            "merged_at": self.stamp(pull.changed) if pull.state == "merged" else None,
            "html_url": f"{self.request.origin}/{self.repo.name}/pull/{pull.number}",
            "head": side("fork-of-" * pull.fork + self.repo.name, pull.branch, pull.head),
            "base": side(self.repo.name, pull.base, pull.versions[-1].start),
        } | ({"merge_commit_sha": pull.merge_commit} if old_api else {})  # fmt: skip

    def one(self, number):
        pull = self.pull(number)
        return self.brief(pull) | {
            "merged": pull.state == "merged",
            "mergeable_state": "blocked" if pull.is_blocked else "clean",
            "changed_files": len(pull.versions[-1].files),
        }

    def check_runs(self, sha):
        wanted = sha, self.request.query["check_name"]
        return {"check_runs": [run for run in self.repo.check_runs if (run["head_sha"], run["name"]) == wanted][-1:]}

    def add_check_run(self):
        if not APP.may(self.token):
            raise Refusal(403, {"message": "You must authenticate via a GitHub App."})
        self.repo.check_runs.append({"id": next(IDS), "head_sha": self.commit(self.request.given["head_sha"])})
        return self.update(self.repo.check_runs[-1])

    def update(self, run):
        given = self.request.given
        if (given["status"] == "completed") != ("conclusion" in given) or {"title", "summary"} - set(given["output"]):
            raise Refusal(422, {"message": "Invalid request."})
        run.update(given)
        self.record(run["head_sha"], run.get("conclusion", "pending"), run["name"], check_run=run["id"])
        return run

    def files(self, number):
        if self.pull(number).is_heavy:
            error = {"resource": "PullRequest", "field": "diff", "code": "not_available"}
            message = "Server Error: Sorry, this diff is taking too long to generate."
            raise Refusal(422, {"message": message, "errors": [error]})
        words = {"A": "added", "D": "removed", "M": "modified", "R": "renamed"}
        return [
            {"filename": new, "status": words.get(kind, "changed")}
            | ({"previous_filename": old} if kind == "R" else {})
            for kind, old, new in self.pull(number).versions[-1].files[:3000]
        ]

    def reviews(self, number):
        """A review's commit moves to the one that a force-push puts in its place."""
        pull = self.pull(number)
        moved = {version.rewrites: version.head for version in pull.versions}
        return [
            {"id": r["id"], "user": self.user(r["user"]), "state": r["state"], "submitted_at": self.stamp(r["at"])}
            | {"commit_id": moved.get(r["commit"], r["commit"])}
            for r in pull.reviews
        ]

    def events(self, number):
        forced = [version for version in self.pull(number).versions if version.rewrites]
        return [{"id": v.id, "event": "head_ref_force_pushed", "created_at": self.stamp(v.at)} for v in forced]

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
