//! Signatures by the real GnuPG.

use std::{path::Path, process::Command};

use super::{Case, programs::program};

/// Signs `file` as `FILE.sig` with a new key, and returns the key's id and its public half.
pub fn sign(case: &Case, file: &Path) -> (String, String) {
    let run = |name: &str, arguments: &[&str]| {
        let mut command = Command::new(program(name));
        command.env("GNUPGHOME", case.path("")).args(arguments);
        case.finish(command).exits(0).stdout
    };
    run(
        "gpg",
        &[
            "--batch",
            "--passphrase=",
            "--quick-generate-key",
            "tests@example.com",
            "rsa2048",
        ],
    );
    run("gpg", &["--batch", "--detach-sign", file.to_str().unwrap()]);
    run("gpgconf", &["--kill", "gpg-agent"]);
    let listed = run("gpg", &["--with-colons", "--list-keys"]);
    let id = listed
        .lines()
        .find(|line| line.starts_with("pub:"))
        .unwrap()
        .split(':')
        .nth(4)
        .unwrap();
    (id.to_owned(), run("gpg", &["--armor", "--export"]))
}
