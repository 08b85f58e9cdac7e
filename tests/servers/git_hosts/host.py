"""What the hosts' APIs have in common."""

import math
import re
import time
from datetime import UTC, datetime
from http import HTTPStatus
from urllib.parse import unquote, urlencode

from .repositories import IDS, TOKEN, Refusal, repository

# The seconds that a rate limit lasts.
PAUSE = 2


class Host:
    def __init__(self, request):
        self.request, self.headers = request, {}

    def serve(self, path):
        self.token = self.request.headers.get("Authorization", "").removeprefix("Bearer ")
        if not self.is_allowed():
            raise Refusal(401, {"message": self.UNAUTHORIZED})
        if path == self.PROBE:
            return 200, {}
        name, rest = self.split(path)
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

    def is_allowed(self):
        return self.token == TOKEN

    def split(self, path):
        """Gives the repository that a path is about, and the rest of the path."""
        return self.found(re.fullmatch(self.PREFIX, path)).groups("")

    def found(self, value):
        if not value:
            raise Refusal(404, {"message": self.NOT_FOUND})
        return value

    def head(self, branch):
        return self.found(self.repo.commit(f"refs/heads/{branch}"))

    def open_pulls(self):
        return [pull for _, pull in sorted(self.repo.pulls.items(), reverse=True) if pull.state == "open"]

    def pull(self, number):
        return self.found(self.repo.pulls.get(int(number)))

    def page(self, rows):
        query, url = self.request.query, self.request.origin + self.request.path.partition("?")[0]
        size, page = min(max(int(query.get("per_page", self.PAGE)), 1), 100), max(int(query.get("page", 1)), 1)
        last = max(math.ceil(len(rows) / size), 1)
        pages = {"prev": page - 1 or "", "next": page + 1 if page < last else "", "first": 1, "last": last}
        pages = self.linked(pages, page, size, len(rows))
        if links := [f'<{url}?{urlencode(query | {"page": to})}>; rel="{name}"' for name, to in pages.items() if to]:
            self.headers["Link"] = ", ".join(links)
        return rows[(page - 1) * size : page * size]

    def linked(self, pages, page, _size, _total):
        return {name: to for name, to in pages.items() if to != page}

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

    def record(self, sha, state, context, **more):
        description = self.request.given.get("description")
        self.repo.statuses.append({"sha": sha, "state": state, "context": context, "description": description} | more)
        return {"id": next(IDS), "description": description, "target_url": self.request.given.get("target_url")}
