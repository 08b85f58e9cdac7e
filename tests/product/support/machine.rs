//! A user with a stack of their own, who starts it and types commands in a shell.

use std::{path::Path, process::Command};

use super::{Case, PROGRAM, Ran, emulator::second_home, program, stack};

/// The stack is down and empty at first, and is wiped when this is dropped.
pub struct Machine {
    pub case: Case,
    wrapper: String,
}

impl Machine {
    /// Each shell is started by `wrapper`, such as `env HOME=@DIR@/home`.
    pub fn new(case: Case, wrapper: &str) -> Self {
        let machine = Self {
            wrapper: case.fill(wrapper),
            case,
        };
        machine.types("plangate local down --wipe").exits(0);
        machine
    }

    /// A machine that differs from this one by these options of bubblewrap.
    pub fn changed(case: Case, options: &str) -> Self {
        let bubblewrap = stack().bubblewrap();
        Self::new(case, &format!("'{bubblewrap}' --dev-bind / / {options}"))
    }

    /// In the case's folder.
    pub fn types(&self, line: &str) -> Ran {
        let [own, git] = [Path::new(PROGRAM), &program("git")].map(|file| file.with_file_name(""));
        let path = format!("{}:{}:/usr/bin:/bin", own.display(), git.display());
        let mut shell = Command::new("bash");
        shell
            .args(["-c", &format!("{} bash -c \"$0\"", self.wrapper), line])
            .current_dir(self.case.path(""))
            .env_clear()
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("PATH", path)
            .env("PLANGATE_HOME", second_home(self.case.name()));
        self.case.finish(shell)
    }

    /// In a shell that points at their stack.
    pub fn types_at_stack(&self, line: &str) -> Ran {
        self.types(&format!("eval \"$(plangate local env)\"; {line}"))
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.types("plangate local down --wipe");
    }
}
