"""Lambda's execution environments: one tenant each, stopped between invocations, and gone with all their processes."""

import contextlib
import contextvars
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from shutil import disk_usage, rmtree
from types import SimpleNamespace
from typing import Any

from ministack.core import lambda_runtime
from ministack.services import lambda_svc

from .. import jobs, settings
from ..server import ACCOUNT
from . import Function, around

# Lambda allows this many sandboxes of tenants, busy or idle, for each unit of the account's concurrency.
TENANTS_PER_UNIT = 2.5
# It does not say when it reclaims an idle one. Here that is after this many seconds if they are all taken,
# and at once when too many idle, or when their disk runs short. One that has the aws provider takes a gigabyte.
IDLE_SECONDS, MOST_IDLE, LEAST_FREE_BYTES = 30, 24, 6 << 30
# All that a function inherits of the emulator's own environment.
INHERITED = ("LANG", "AWS_ENDPOINT_URL", "AWS_EC2_METADATA_DISABLED", "CHECKPOINT_DISABLE")

tenant: contextvars.ContextVar[str | None] = contextvars.ContextVar("tenant", default=None)
# Whether the function that is being invoked is in the stack's own account.
is_own: contextvars.ContextVar[bool] = contextvars.ContextVar("is_own", default=False)
# A sandbox ends with the thread that started it, so one lasting thread starts them all.
starter = ThreadPoolExecutor(1)
cleaner = ThreadPoolExecutor(1)
folders: dict[int, Path] = {}


def signal_session(leader: int, sent: signal.Signals) -> None:
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if os.getsid(int(name)) == leader:
                os.kill(int(name), sent)


def mark_as_own(leader: int) -> None:
    """Lets the processes of a session reach other hosts, but for a plan or an apply among them."""
    (settings.sandbox().own_sessions / str(leader)).touch()


def end_sandbox(leader: int) -> None:
    """Kills a function's process and all that it started. They share its session, or its namespace of process ids."""
    signal_session(leader, signal.SIGKILL)
    (settings.sandbox().own_sessions / str(leader)).unlink(missing_ok=True)
    if folder := folders.pop(leader, None):
        cleaner.submit(rmtree, folder, ignore_errors=True)


def all_workers() -> list[Any]:
    return [worker for workers in list(lambda_runtime._workers.values()) for worker in workers]


def end_all() -> None:
    for worker in all_workers():
        if worker._proc is not None:
            end_sandbox(worker._proc.pid)


def start(command: list[str], **options: Any) -> Any:
    """Takes the place of `subprocess.Popen`. Only custom runtimes are confined."""
    if "AWS_LAMBDA_RUNTIME_API" not in options.get("env", {}):
        return subprocess.Popen(command, **options, start_new_session=True)
    environment = {name: value for name, value in options["env"].items() if name in INHERITED or name not in os.environ}
    environment |= jobs.variables()
    tmp = settings.sandbox().new_tmp()
    process = starter.submit(settings.sandbox().start, Path(options["cwd"]), tmp, environment, "bootstrap").result()
    folders[process.pid] = tmp
    if is_own.get():
        mark_as_own(process.pid)
    return process


def signal_sandbox(worker: Any, sent: signal.Signals) -> None:
    if process := worker._proc:
        # Only tenants' code is expected to leave its process group, and finding those that did takes longer.
        with contextlib.suppress(ProcessLookupError):
            (signal_session if getattr(worker, "tenant", None) else os.killpg)(process.pid, sent)


def make_room() -> bool:
    """Reclaims tenants' sandboxes if need be. Returns whether there may be one more."""
    tenants = [worker for worker in all_workers() if getattr(worker, "tenant", None)]
    idle = sorted((worker for worker in tenants if not worker.in_use), key=lambda worker: worker.last_used)
    full = len(tenants) >= TENANTS_PER_UNIT * settings.quotas().concurrency
    if full and (not idle or time.time() - idle[0].last_used < IDLE_SECONDS):
        return False
    is_short_of_disk = disk_usage(settings.sandbox().folder).free < LEAST_FREE_BYTES
    oldest = idle[:1] if full or len(idle) > MOST_IDLE else []
    for worker in idle if is_short_of_disk else oldest:
        for workers in lambda_runtime._workers.values():
            if worker in workers:
                workers.remove(worker)
        cleaner.submit(lambda_runtime.kill_workers, [worker])
    return True


def acquire(name: str, config: Any, code: bytes, qualifier: str = "$LATEST") -> tuple[Any, str]:
    with lambda_runtime._lock:
        workers = lambda_runtime._workers.setdefault(lambda_runtime._worker_key(name, config, qualifier), [])
        free = (worker for worker in workers if not worker.in_use and getattr(worker, "tenant", None) == tenant.get())
        worker, how = next(free, None), "reused"
        if worker is None:
            if tenant.get() and not make_room():
                return None, "func_cap"
            worker, how = lambda_runtime._worker_class_for(config)(name, config, code), "spawn"
            worker.tenant = tenant.get()
            workers.append(worker)
        worker.in_use, worker.last_used = True, time.time()
        return worker, how


def apply() -> None:
    lambda_runtime.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": start})
    lambda_svc.acquire_worker = acquire

    @around(lambda_runtime, "_signal")
    def _(_original: Function, process: Any) -> None:
        if process is not None:
            end_sandbox(process.pid)

    @around(lambda_runtime.ProvidedWorker, "invoke")
    def _(original: Function, worker: Any, *arguments: Any, **keywords: Any) -> Any:
        is_own.set(worker.config["FunctionArn"].split(":")[4] == ACCOUNT)
        signal_sandbox(worker, signal.SIGCONT)
        try:
            return original(worker, *arguments, **keywords)
        finally:
            signal_sandbox(worker, signal.SIGSTOP)
            worker.last_used = time.time()
