"""What runners pass on to their jobs, so that a configuration that was written for AWS meets the emulator."""

import functools
import os

from . import settings
from .proxy import Proxy

# A runner gives its jobs each variable of its own that has this prefix, without it.
PREFIX = "PLANGATE_ENV_"


@functools.cache
def variables() -> dict[str, str]:
    """The first call starts the proxy."""
    proxy, folder = Proxy(int(os.environ["GATEWAY_PORT"])), settings.sandbox().for_jobs
    proxy.start()
    (folder / "authority.pem").write_bytes(proxy.authority.certificate)
    url = f"http://127.0.0.1:{proxy.port}"
    proxies = {"http_proxy": url, "https_proxy": url, "no_proxy": "127.0.0.1,localhost,::1"}
    given = {
        # Programs differ in which case they read.
        **proxies,
        **{name.upper(): value for name, value in proxies.items()},
        "AWS_CA_BUNDLE": str(folder / "authority.pem"),
        "AWS_CONFIG_FILE": str(folder / "config"),
        "AWS_SDK_LOAD_CONFIG": "1",
    }
    return {PREFIX + name: value for name, value in given.items()}
