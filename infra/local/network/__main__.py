"""Runs the emulator behind the proxy and the firewall, prints its process id, and ends with it.

This process is the emulator's parent because many systems let a process read the memory of its descendants alone.
"""

import os
import subprocess
import sys

from .. import settings
from . import firewall
from .proxy import Proxy

proxy = Proxy(int(os.environ["GATEWAY_PORT"]))


def start_emulator() -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-m", "local.emulator"],
        env=os.environ | {"PROXY_PORT": str(proxy.port)},
        stdout=sys.stderr,
        # It inherits the lock that shows the stack to be running.
        close_fds=False,
    )


proxy.start()
settings.sandbox().authority.write_bytes(proxy.authority.certificate)
emulator = firewall.start(start_emulator) if settings.has_firewall() else start_emulator()
print(emulator.pid, flush=True)
emulator.wait()
# A name lookup that is under way would keep the process alive.
os._exit(0)
