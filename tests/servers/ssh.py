"""A real sshd on loopback, with one user, git.

Usage: ssh.py OPENSSH_PREFIX NSS_WRAPPER FOLDER. It writes the keys `host` and `user` there, prints its port,
and ends with its input.
"""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

prefix, wrapper, folder = (Path(argument) for argument in sys.argv[1:])
for name in ("host", "user"):
    subprocess.run([prefix / "bin/ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
with socket.socket() as probe:
    probe.bind(("127.0.0.1", 0))
    port = probe.getsockname()[1]

# As root, sshd would want a user and a folder of its own on this system.
launcher, user, group = (["unshare", "--user"], 65534, 65534) if os.getuid() == 0 else ([], os.getuid(), os.getgid())
(folder / "passwd").write_text(f"git:x:{user}:{group}::{folder}:/bin/sh\n")
(folder / "group").write_text(f"git:x:{group}:\n")
(folder / "sshd_config").write_text(
    f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
    f"StrictModes no\nPidFile none\nPerSourcePenalties no\nSetEnv PATH={Path(shutil.which('git')).parent}\n"
)
users = [f"LD_PRELOAD={wrapper}", f"NSS_WRAPPER_PASSWD={folder}/passwd", f"NSS_WRAPPER_GROUP={folder}/group"]
command = [*launcher, "env", *users, prefix / "bin/sshd", "-D", "-e", "-f", folder / "sshd_config"]
with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as server:
    said = server.stderr.readline()
    assert "listening" in said, said
    print(port, flush=True)
    sys.stdin.read()
    server.terminate()
