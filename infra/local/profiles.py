"""The emulator's profiles for jobs that have no role: a default one, and a namesake of each of the user's."""

import configparser
import re
from pathlib import Path

USUAL_ACCOUNT = "123456789012"
# The settings that tell a profile's account. Nothing else of the user's profiles is used.
TELLING = ("sso_account_id", "role_arn", "login_session", "aws_account_id")


def accounts(files: list[Path]) -> dict[str, str]:
    """By the name of each profile in `files`, the account that it stands for."""
    parser = configparser.RawConfigParser(strict=False)
    parser.read(files, encoding="utf-8-sig")
    found = {"default": USUAL_ACCOUNT}
    for section in parser.sections():
        name = section.removeprefix("profile ").strip()
        told = re.search(r"\b\d{12}\b", " ".join(parser[section].get(key, "") for key in TELLING))
        # Other kinds of section have a space too, such as `sso-session NAME`.
        if name != "default" and " " not in name:
            found[name] = told[0] if told else found.get(name, USUAL_ACCOUNT)
    return found


def config_file(files: list[Path]) -> str:
    """The emulator takes an account's number as the key of its root user."""
    return "".join(
        f"[{name if name == 'default' else f'profile {name}'}]\n"
        f"aws_access_key_id = {account}\naws_secret_access_key = test\n"
        for name, account in accounts(files).items()
    )
