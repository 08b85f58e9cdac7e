"""A real Kubernetes control plane on loopback, with no nodes.

Usage: kubernetes.py ETCD_PREFIX SERVER_PREFIX FOLDER. It writes `kubeconfig` there, prints its port,
and ends with its input.
"""

import contextlib
import json
import secrets
import socket
import ssl
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

etcd, server, folder = (Path(argument) for argument in sys.argv[1:])
with contextlib.ExitStack() as stack:
    ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(3)]
api, clients, peers = f"https://127.0.0.1:{ports[0]}", *(f"http://127.0.0.1:{port}" for port in ports[1:])

token, key = secrets.token_hex(), rsa.generate_private_key(65537, 2048)
(folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
(folder / "accounts.pem").write_bytes(
    key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
)
kubeconfig = {
    "apiVersion": "v1",
    "kind": "Config",
    "current-context": "test",
    "clusters": [{"name": "test", "cluster": {"server": api, "certificate-authority": f"{folder}/apiserver.crt"}}],
    "users": [{"name": "admin", "user": {"token": token}}],
    "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
}
(folder / "kubeconfig").write_text(json.dumps(kubeconfig))


def start(stack, program, flags):
    log = stack.enter_context((folder / f"{program.name}.log").open("w"))
    arguments = [f"--{name}={value}" for name, value in flags.items()]
    process = subprocess.Popen([program, *arguments], cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    stack.enter_context(process)
    stack.callback(process.kill)
    return process


def is_ready():
    with contextlib.suppress(OSError):
        request = urllib.request.Request(f"{api}/readyz", headers={"Authorization": f"Bearer {token}"})
        trust = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=folder / "apiserver.crt"))
        return urllib.request.build_opener(urllib.request.ProxyHandler({}), trust).open(request).status == 200


with contextlib.ExitStack() as stack:
    store = {"listen-client-urls": clients, "advertise-client-urls": clients, "listen-peer-urls": peers}
    start(stack, etcd / "bin/etcd", store)
    flags = {
        "etcd-servers": clients,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "secure-port": ports[0],
        "cert-dir": folder,
        "token-auth-file": "tokens.csv",
        "service-account-key-file": "accounts.pem",
        "service-account-signing-key-file": "accounts.pem",
        "service-account-issuer": api,
        "service-cluster-ip-range": "10.0.0.0/24",
    }
    apiserver = start(stack, server / "bin/kube-apiserver", flags)
    while not is_ready():
        assert apiserver.poll() is None, (folder / "kube-apiserver.log").read_text()
        time.sleep(0.3)
    # Without these two, a quota never takes effect and a namespace is never deleted.
    flags = {"kubeconfig": "kubeconfig", "controllers": "namespace,resourcequota", "leader-elect": "false"}
    start(stack, server / "bin/kube-controller-manager", flags | {"secure-port": 0})
    print(ports[0], flush=True)
    sys.stdin.read()
