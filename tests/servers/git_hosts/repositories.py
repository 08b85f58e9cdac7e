"""Real git repositories, with pull requests kept in memory."""

import itertools
import re
import subprocess
import sys
import time
import zlib
from pathlib import Path
from types import SimpleNamespace

FOLDER, TOKEN = Path(sys.argv[1]).absolute(), sys.argv[2]
IDS, REPOSITORIES = itertools.count(1001), {}


class Refusal(Exception):
    """Its arguments are the answer: a status, a body and perhaps headers."""


def number_of(name):
    return zlib.crc32(name.encode()) >> 1


class Repository:
    def __init__(self, name):
        self.name, self.id = name, number_of(name)
        self.pulls, self.permissions, self.statuses, self.errors = {}, {}, [], []
        self.check_runs, self.fetch_pause, self.fetch_refusals = [], 0, 0
        self.pipelines, self.pipelines_must_succeed, self.is_old = [], False, False

    def git(self, *arguments):
        done = subprocess.run(["git", "-C", FOLDER / self.name, *arguments], capture_output=True)
        return "" if done.returncode else done.stdout.decode(errors="replace").strip()

    def commit(self, name):
        return self.git("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")

    def change(self, number, given):
        for key in ("errors", "fetch_pause", "fetch_refusals", "pipelines_must_succeed", "is_old"):
            setattr(self, key, given.pop(key, getattr(self, key)))
        self.pipelines += [pipeline | {"id": next(IDS)} for pipeline in given.pop("pipelines", [])]
        self.statuses += given.pop("statuses", [])
        if number not in self.pulls and not given:
            return
        pull = self.pulls.get(number) or SimpleNamespace(
            id=next(IDS), number=number, branch="", base="main", author="author", fork=False, state="open",
            merge_commit=None, reviews=[], comments=[], versions=[], head=None, draft=False, is_blocked=False,
            is_heavy=False,
        )  # fmt: skip
        reviews = given.pop("reviews", [])
        vars(pull).update(given)
        self.follow(pull)
        if not pull.head:
            raise Refusal(400, {"message": f"no branch named {pull.branch!r}"})
        self.pulls[number], pull.changed = pull, max(time.time(), pull.versions[-1].at + 0.002)
        for review in reviews:
            at = reviewed_at(pull, review["commit"]) if "commit" in review else pull.changed
            pull.reviews.append({"id": next(IDS), "commit": pull.head, "state": "APPROVED", "at": at} | review)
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
        rewrites = pull.head if pull.head and self.git("merge-base", pull.head, head) != pull.head else None
        pull.head = head
        pull.versions.append(
            SimpleNamespace(
                id=next(IDS),
                at=time.time(),
                head=head,
                onto=pull.base,
                start=start,
                base=base,
                files=files,
                rewrites=rewrites,
            )
        )
        for kind in ("pull", "merge-requests"):
            self.git("update-ref", f"refs/{kind}/{pull.number}/head", head)

    def latest_states(self, sha):
        return {status["context"]: status["state"] for status in self.statuses if status["sha"] == sha}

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


def reviewed_at(pull, commit):
    """Just after the reviewed commit was pushed, or before every version if it never was one."""
    return next((v.at + 0.001 for v in pull.versions if v.head == commit), pull.versions[0].at - 60)
