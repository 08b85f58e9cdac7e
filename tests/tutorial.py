"""Follows a page of the manual in a real shell on a terminal, and fails where the page and the product part.

In a `console` block, a line that starts with `$ ` is typed, and the lines below it must appear in that order.
`...` stands for lines that are left out. A `yaml` block that starts with a comment is saved under the name in it.
"""

import os
import pty
import re
import sys
from pathlib import Path

PROMPT = "<ready>"
ANSWERS = {
    b"Type yes to approve, no to reject, or just Enter to decide later: ": b"yes\n",
    b"Type yes to approve, or just Enter to decide later: ": b"yes\n",
    b"Deploy this changeset? [y/N]: ": b"y\n",
}
PAGES_ACCOUNT, EMULATORS_ACCOUNT = "111122223333", "000000000000"
COLOUR = r"\x1b\[[0-9;]*m"
PAGES_HOME = "/home/ada"
# What a reader copies from one command's output into the next: a run's ID, or the broker's role.
COPIED = r"\b01[0-9a-z]{10}(?:[0-9a-z]{14})?\b|BrokerRole-\w+"
# What differs from one time to the next.
VARYING = [COPIED, r"sha256:[0-9a-f]+", r"\b\d+\.\ds\b", r"\b\d+ min\b", r"127\.0\.0\.1:\d+"]


class Shell:
    def __init__(self):
        child, self.terminal = pty.fork()
        if child == 0:
            environment = {**os.environ, "PS1": PROMPT, "NO_COLOR": "1", "TERM": "dumb", "COLUMNS": "200"}
            os.execvpe("bash", ["bash", "--norc", "--noediting"], environment)
        self.read_to_prompt()

    def read_to_prompt(self):
        screen = b""
        while not screen.endswith(PROMPT.encode()):
            screen += os.read(self.terminal, 4096)
            for question, answer in ANSWERS.items():
                if screen.endswith(question):
                    os.write(self.terminal, answer)
        return re.sub(COLOUR, "", screen.decode()).removesuffix(PROMPT).splitlines()[1:]

    def run(self, command):
        os.write(self.terminal, f"{command}\n".encode())
        return self.read_to_prompt()


def steady(line):
    return " ".join(re.sub("|".join(VARYING), "_", line).split())


def follow(shell, command, shown, copied):
    """`copied` gives the real value for each that the page has shown, by its first twelve characters."""
    printed = shell.run(re.sub(COPIED, lambda found: copied[found[0][:12]], command))
    print(f"$ {command}", *printed, sep="\n")
    if printed and not shown:
        sys.exit(f"the page shows no output for `{command}`")
    rest = iter(printed)
    for line in shown:
        if line.strip() in ("", "..."):
            continue
        real = next((real for real in rest if steady(real) == steady(line)), None)
        if real is None:
            sys.exit(f"`{command}` did not print: {line}")
        for on_page, actual in zip(re.findall(COPIED, line), re.findall(COPIED, real), strict=True):
            copied[on_page[:12]] = actual


def main():
    shell, copied = Shell(), {}
    page = Path(sys.argv[1]).read_text().replace(PAGES_ACCOUNT, EMULATORS_ACCOUNT).replace(PAGES_HOME, str(Path.home()))
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        if language == "yaml" and block.startswith("# "):
            Path(shell.run("pwd")[0], block.splitlines()[0].removeprefix("# ")).write_text(block)
        elif language == "console":
            for entry in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
                command, *shown = re.sub(r"\\\n *", "", entry).splitlines()
                follow(shell, command, shown, copied)


main()
