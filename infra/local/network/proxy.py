"""The HTTP proxy of the local stack's jobs, which keeps them from real accounts.

AWS's addresses lead to the emulator. Other hosts are closed to a plan or an apply, with its providers and its backend,
unless the user allows them. They are open to the rest, so that sources, modules and providers can be fetched.
"""

import asyncio
import base64
import contextlib
import functools
import socket
import threading
from asyncio import StreamReader, StreamWriter
from urllib.parse import unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from .. import settings
from . import allowed, callers
from .certificates import Authority

AWS = (".amazonaws.com", ".amazonaws.com.cn", ".amazonaws.eu", ".api.aws", ".on.aws", ".amazonwebservices.com.cn")
# The SDKs put a label in front of the endpoint for some calls, such as the account's number for a bucket's tags.
BELOW_THE_ENDPOINT = ".127.0.0.1"
# `init` makes an empty state, or a workspace, where one of these has none. So an engine never reaches them unasked.
OTHER_CLOUDS = (
    ".googleapis.com",
    ".core.windows.net",
    "management.azure.com",
    "app.terraform.io",
    "app.eu.terraform.io",
)
TUNNEL_IS_OPEN = b"HTTP/1.1 200 OK\r\n\r\n"


class Request:
    """The head of a request to a proxy: for a tunnel, or for a URL in plain HTTP."""

    def __init__(self, head: bytes) -> None:
        self.line, *headers = head.decode("latin-1").strip().split("\r\n")
        self.method, target, self.version = self.line.split(" ")
        self.is_tunnel = self.method == "CONNECT"
        self.url = urlsplit(f"https://{target}" if self.is_tunnel else target)
        self.host = (self.url.hostname or "").rstrip(".")
        self.headers = headers
        if not self.is_tunnel:
            # The next request on this connection could be for another host.
            self.headers = [one for one in headers if not one.lower().startswith("connection:")] + ["Connection: close"]

    def head(self, line: str, more: list[str]) -> bytes:
        return "\r\n".join([line, *self.headers, *more, "", ""]).encode("latin-1")

    def for_the_host(self) -> bytes:
        path = self.url._replace(scheme="", netloc="").geturl() or "/"
        return self.head(f"{self.method} {path} {self.version}", [])


async def copy(reader: StreamReader, writer: StreamWriter) -> None:
    with contextlib.closing(writer):
        while piece := await reader.read(1 << 16):
            writer.write(piece)
            await writer.drain()


def refuse(client: StreamWriter, status: str) -> None:
    """The cause is in the status line too, because Go's client never shows the body."""
    client.write(f"HTTP/1.1 {status}\r\nContent-Length: {len(status)}\r\n\r\n{status}".encode("latin-1"))


class Proxy:
    def __init__(self, emulator_port: int) -> None:
        self.emulator_port = emulator_port
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = int(self.listener.getsockname()[1])
        self.authority = Authority()
        self.server_context = functools.cache(self.authority.server_context)

    def start(self) -> None:
        async def listen() -> None:
            await (await asyncio.start_server(self.serve, sock=self.listener)).serve_forever()

        threading.Thread(target=asyncio.run, args=[listen()], daemon=True).start()

    async def serve(self, from_client: StreamReader, client: StreamWriter) -> None:
        with contextlib.closing(client), contextlib.suppress(OSError, EOFError):
            request = Request(await from_client.readuntil(b"\r\n\r\n"))
            is_for_aws = request.host.endswith((*AWS, BELOW_THE_ENDPOINT))
            if not is_for_aws and not self.may_leave(client, request.host):
                return refuse(client, f"403 {allowed.advice(request.host)}")
            try:
                from_host, host = await (self.to_emulator if is_for_aws else self.to_outside)(request, client)
            except OSError as error:
                return refuse(client, f"502 {request.host} cannot be reached: {error}")
            await asyncio.gather(copy(from_client, host), copy(from_host, client), return_exceptions=True)

    def may_leave(self, client: StreamWriter, host: str) -> bool:
        if allowed.has_name(host):
            return True
        caller = callers.owner(client.get_extra_info("peername")[1], self.port)
        if caller is None or (caller.is_engine and host.endswith(OTHER_CLOUDS)):
            return False
        return callers.confined_by(caller) is None

    async def to_emulator(self, request: Request, client: StreamWriter) -> tuple[StreamReader, StreamWriter]:
        from_host, host = await asyncio.open_connection("127.0.0.1", self.emulator_port)
        if request.is_tunnel:
            client.write(TUNNEL_IS_OPEN)
            await client.start_tls(self.server_context(request.host))
        else:
            host.write(request.for_the_host())
        return from_host, host

    async def to_outside(self, request: Request, client: StreamWriter) -> tuple[StreamReader, StreamWriter]:
        """Through the user's own proxy, if they have one."""
        proxies = settings.proxies()
        given = proxies.get(request.url.scheme)
        if given and not proxy_bypass_environment(request.host, proxies):
            proxy = urlsplit(given if "://" in given else f"http://{given}")
            from_host, host = await asyncio.open_connection(proxy.hostname, proxy.port or 80)
            sign_in = base64.b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode()).decode()
            host.write(request.head(request.line, [f"Proxy-Authorization: Basic {sign_in}"] if proxy.username else []))
            return from_host, host
        from_host, host = await asyncio.open_connection(request.host, request.url.port or 80)
        if request.is_tunnel:
            client.write(TUNNEL_IS_OPEN)
        else:
            host.write(request.for_the_host())
        return from_host, host
