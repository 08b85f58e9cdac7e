"""What runners pass on to their jobs, so that a configuration that was written for AWS meets the emulator."""

import os

from . import settings

# A runner gives its jobs each variable of its own that has this prefix, without it.
PREFIX = "PLANGATE_ENV_"


def variables() -> dict[str, str]:
    url = f"http://127.0.0.1:{os.environ['PROXY_PORT']}"
    proxies = {"http_proxy": url, "https_proxy": url, "no_proxy": "127.0.0.1,localhost,::1"}
    given = {
        # Programs differ in which case they read.
        **proxies,
        **{name.upper(): value for name, value in proxies.items()},
        "AWS_CA_BUNDLE": str(settings.sandbox().authority),
        "AWS_CONFIG_FILE": str(settings.sandbox().for_jobs / "config"),
        "AWS_SDK_LOAD_CONFIG": "1",
    }
    return {PREFIX + name: value for name, value in given.items()}
