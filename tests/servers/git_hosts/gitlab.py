"""GitLab's REST API."""

import math
import time
from urllib.parse import unquote

from .host import PAUSE, Host
from .repositories import IDS, Refusal, number_of


class GitLab(Host):
    PREFIX, PAGE, PRECISION = r"/api/v4/projects/([^/]+)(?:/(.+))?", 20, "milliseconds"
    UNAUTHORIZED, NO_REPOSITORY, NOT_FOUND = "401 Unauthorized", "404 Project Not Found", "404 Not found"
    PROBE = "/api/v4/user"

    def routes(self):
        return {
            r"GET ": self.project,
            r"GET repository/branches/([^/]+)": lambda name: {"commit": {"id": self.head(unquote(name))}},
            r"GET merge_requests": lambda: [self.brief(pull) for pull in self.open_pulls()],
            r"GET pipelines": lambda: self.pipelines(self.request.query["sha"]),
            r"GET repository/files/([^/]+)": self.file,
            r"GET repository/commits/([^/]+)": self.parents,
            r"GET repository/commits/([^/]+)/statuses": self.statuses,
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

    def linked(self, pages, page, size, total):
        self.headers = {"x-page": page, "x-per-page": size, "x-total": total, "x-total-pages": pages["last"]}
        self.headers |= {"x-next-page": pages["next"], "x-prev-page": pages["prev"]}
        return pages

    def project(self):
        settings = {"id": self.repo.id, "default_branch": "main", "ci_config_path": "", "auto_devops_enabled": False}
        return settings | {"only_allow_merge_if_pipeline_succeeds": self.repo.pipelines_must_succeed}

    def pipelines(self, sha):
        return [pipeline for pipeline in self.repo.pipelines[::-1] if pipeline["sha"] == sha]

    def file(self, path):
        """HEAD is the default branch, whichever one the test has checked out."""
        ref = self.request.query["ref"].replace("HEAD", "main")
        return {"file_path": path, "blob_id": self.found(self.repo.git("rev-parse", "--verify", f"{ref}:{path}"))}

    def parents(self, name):
        sha = self.commit(name)
        return {"id": sha, "parent_ids": self.repo.git("rev-parse", f"{sha}^@").split()}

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
            "id": pull.id, "iid": pull.number, "title": pull.branch, "draft": pull.draft,
            "author": self.user(pull.author),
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

    def statuses(self, sha):
        """Only the latest of each name, unless `all` is asked for."""
        latest = self.repo.latest_states(sha).items()
        return [{"name": name, "status": "failed" if state == "failure" else state} for name, state in latest]

    def merge_status(self, pull):
        has_failed = any(status["status"] == "failed" for status in self.statuses(pull.head))
        if self.repo.pipelines_must_succeed and has_failed:
            return "ci_must_pass"
        return "not_approved" if pull.is_blocked else "mergeable"

    def one(self, number):
        pull = self.pull(number)
        last = pull.versions[-1]
        refs = {"base_sha": last.base, "start_sha": last.start, "head_sha": last.head}
        own = (pull.branch, f"refs/merge-requests/{number}/head", f"refs/merge-requests/{number}/merge")
        pipeline = next((pipeline for pipeline in self.repo.pipelines[::-1] if pipeline["ref"] in own), None)
        return self.brief(pull) | {
            "head_pipeline": pipeline,
            "detailed_merge_status": self.merge_status(pull),
            "diff_refs": refs,
            "changes_count": self.version(last)["real_size"],
        }

    def diffs(self, number):
        return [
            {"old_path": old, "new_path": new, "new_file": k == "A", "renamed_file": k == "R", "deleted_file": k == "D"}
            for k, old, new in self.pull(number).versions[-1].files[:1000]
        ]

    def approvals(self, number):
        pull = self.pull(number)
        verdicts = {review["user"]: review for review in pull.reviews if review["state"] != "COMMENTED"}
        given = [review for review in verdicts.values() if review["state"] == "APPROVED"]
        by = [
            {"user": self.user(r["user"])} | ({} if self.repo.is_old else {"approved_at": self.stamp(r["at"])})
            for r in given
        ]
        return {"approved": True, "approved_by": by}  # With no approval rules, "approved" holds even for nobody.

    def member(self, number):
        name = self.found(next((name for name in self.repo.permissions if number_of(name) == int(number)), None))
        return self.user(name) | {"access_level": 30 if self.repo.permissions[name] == "write" else 20}

    def comment(self, comment):
        return comment | {"author": self.user("plangate"), "system": False}

    def notes(self, number):
        pull = self.pull(number)
        approvals = [
            {"id": r["id"], "body": "approved this merge request", "system": True, "author": self.user(r["user"])}
            | {"created_at": self.stamp(r["at"])}
            for r in pull.reviews
            if r["state"] == "APPROVED"
        ]
        notes = approvals + [self.comment(comment) for comment in pull.comments]
        return sorted(notes, key=lambda note: note["created_at"], reverse=self.request.query.get("sort") != "asc")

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
        # It joins the newest pipeline that fits, or else makes one.
        fitting = [
            pipeline
            for pipeline in self.pipelines(sha)
            if given.get("pipeline_id") in (None, pipeline["id"]) and given.get("ref") in (None, pipeline["ref"])
        ]
        if not fitting:
            ref = given.get("ref") or min(branches)
            fitting = [{"id": next(IDS), "sha": sha, "ref": ref, "source": "external"}]
            self.repo.pipelines += fitting
        return self.record(sha, state, context, pipeline=fitting[0]["source"]) | {
            "sha": sha,
            "status": state,
            "name": context,
        }
