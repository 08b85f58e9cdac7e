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
QUESTION = "Type yes to approve, no to reject, or just Enter to decide later: "
RUN_ID = r"\b0[0-9a-z]{11}(?:[0-9a-z]{14})?\b"
# What differs from one time to the next.
VARYING = [RUN_ID, r"sha256:[0-9a-f]+", r"\b\d+\.\ds\b", r"\b\d+ min\b", r"127\.0\.0\.1:\d+"]


class Shell:
    def __init__(self):
        child, self.terminal = pty.fork()
        if child == 0:
            environment = {**os.environ, "PS1": PROMPT, "NO_COLOR": "1", "TERM": "dumb"}
            os.execvpe("bash", ["bash", "--norc", "--noediting"], environment)
        self.read_to_prompt()

    def read_to_prompt(self):
        screen = b""
        while not screen.endswith(PROMPT.encode()):
            screen += os.read(self.terminal, 4096)
            if screen.endswith(QUESTION.encode()):
                os.write(self.terminal, b"yes\n")
        return screen.decode().removesuffix(PROMPT).splitlines()[1:]

    def run(self, command):
        os.write(self.terminal, f"{command}\n".encode())
        return self.read_to_prompt()


def steady(line):
    return " ".join(re.sub("|".join(VARYING), "_", line).split())


def follow(shell, command, shown, run_ids):
    """`run_ids` gives the real run for each that the page has shown."""
    printed = shell.run(re.sub(RUN_ID, lambda found: run_ids[found[0][:12]], command))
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
        for on_page, actual in zip(re.findall(RUN_ID, line), re.findall(RUN_ID, real), strict=True):
            run_ids[on_page[:12]] = actual


def main():
    shell, run_ids = Shell(), {}
    page = Path(sys.argv[1]).read_text()
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        if language == "yaml" and block.startswith("# "):
            Path(shell.run("pwd")[0], block.splitlines()[0].removeprefix("# ")).write_text(block)
        elif language == "console":
            for entry in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
                command, *shown = entry.splitlines()
                follow(shell, command, shown, run_ids)


main()
