"""The emulator is one Python process, and the slowest part. These save time and memory, and change no answer."""

import contextlib
import functools
import gc
import mmap
import queue
import socket
import socketserver
import sys
from types import SimpleNamespace
from typing import Any

from ministack.core import iam_evaluator, lambda_runtime
from ministack.services import lambda_svc, s3

from . import Function, around
from .simulator import text

LARGE_BYTES = 1 << 24


class PatientQueue(queue.Queue[Any]):
    """An idle function's thread would look ten times a second whether it may end. It can find that out later."""

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        is_for_events = self.maxsize == 1
        return super().get(block, 5 if is_for_events else timeout)


class QuietServer(socketserver.ThreadingTCPServer):
    """The same for the thread that accepts a function's connections."""

    def serve_forever(self, poll_interval: float = 0) -> None:
        with contextlib.suppress(OSError):
            while True:
                self.process_request(*self.get_request())

    def shutdown(self) -> None:
        self.socket.shutdown(socket.SHUT_RDWR)


def body_for_range(bucket: str, key: str, record: Any) -> Any:
    """Each range of a large object would read the whole of its file."""
    if record.get("body") is not None or record["size"] <= LARGE_BYTES:
        return s3._read_body(bucket, key, record)
    with open(s3._object_disk_path(bucket, key), "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def apply() -> None:
    s3._body_for_range = body_for_range
    lambda_runtime.queue = SimpleNamespace(**vars(queue) | {"Queue": PatientQueue})
    vars(socketserver)["ThreadingTCPServer"] = QuietServer
    # Two idle waits of 50 ms in every invocation: for a log line, and for a delayed acknowledgement.
    lambda_runtime.Worker._drain_stderr_bounded.__defaults__ = (0.002, 0.002, 0.25)
    socketserver.StreamRequestHandler.disable_nagle_algorithm = True

    # Each cold start would take the digest of the whole package, and each request parse its caller's policies twice.
    lambda_svc._provided_runtime_code_dir = functools.lru_cache(4)(lambda_svc._provided_runtime_code_dir)
    parse = functools.lru_cache(1024)(iam_evaluator.parse_policy_document)
    iam_evaluator.parse_policy_document = lambda policy: parse(text(policy))

    @around(s3, "_version_entry_from_record")
    def _(original: Function, record: Any, version: str, data: Any) -> Any:
        # Each provisioner keeps its providers in the bucket. They are on the disk too, and are read from there.
        return original(record, version, None if record["size"] > LARGE_BYTES else data)

    # A thread that comes back from a system call waits this long for a busy one.
    sys.setswitchinterval(0.001)
    gc.set_threshold(50_000)
