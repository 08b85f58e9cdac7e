//! The command, as a person at a terminal meets it.

use std::process::Command;

use super::{Case, PROGRAM, Ran};

/// Runs a command on a pseudo-terminal. Each time that it asks, it types the next of the answers in its first argument.
const TYPIST: &str = "
import os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[2], sys.argv[2:])
screen, answers = b'', sys.argv[1].split(',')
try:
    while chunk := os.read(terminal, 4096):
        screen += chunk
        if screen.endswith(b'decide later: '):
            os.write(terminal, (answers.pop(0) if answers else '').encode() + b'\\n')
except OSError:
    pass
sys.stdout.buffer.write(screen.replace(b'\\r\\n', b'\\n'))
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
";

impl Case {
    /// The whole screen is in `stdout`. A question beyond the `answers` gets just Enter.
    pub fn at_terminal(&self, answers: &[&str], arguments: &[&str]) -> Ran {
        let mut python = Command::new("python3");
        python
            .args(["-c", TYPIST, &answers.join(","), PROGRAM])
            .args(arguments.iter().map(|argument| self.fill(argument)))
            .current_dir(self.path(""))
            .env_remove("AWS_PROFILE")
            .env_remove("AWS_SESSION_TOKEN")
            .env("NO_COLOR", "1")
            .envs(&self.stack().exports);
        self.finish(python)
    }
}
