//! The parts of the command that need Lambda's own platform.

use std::env::consts::{ARCH, OS};

use plangate_base::{Code, Failure};

#[derive(Clone, Copy)]
pub enum LinuxOnly {
    LocalStack,
    Toolchain,
    Runner,
}

impl LinuxOnly {
    pub fn require(self) -> Result<(), Failure> {
        self.check(OS, ARCH)
    }

    fn check(self, system: &str, processor: &str) -> Result<(), Failure> {
        if (system, processor) == ("linux", "x86_64") {
            return Ok(());
        }
        let (what, hint) = match self {
            Self::LocalStack => (
                "the local stack",
                "use a Linux machine or VM for it, or deploy to AWS and pass --stack",
            ),
            Self::Toolchain => (
                "building the runners' toolchain",
                "a release package has it built: run the `plangate` in the package, or `plangate toolchain push --from PACKAGE/toolchain`",
            ),
            Self::Runner => ("a runner", "run the pool on Linux hosts"),
        };
        let message = format!("{what} needs Linux on x86-64, and this is {system} on {processor}");
        Err(Failure::new(Code::InvalidRequest, message, hint))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mac_is_told_what_needs_linux() {
        let refusal = LinuxOnly::LocalStack.check("macos", "aarch64").unwrap_err();
        assert_eq!(
            refusal.message,
            "the local stack needs Linux on x86-64, and this is macos on aarch64"
        );
        assert!(LinuxOnly::Runner.check("linux", "aarch64").is_err());
        assert_eq!(LinuxOnly::Toolchain.check("linux", "x86_64"), Ok(()));
    }
}
