//! Folders that last as long as the test run.

use std::{
    fs,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::LazyLock,
};

use super::programs::home;

/// With the process that removes it, whose input closes when this one ends, however that happens.
fn until_the_end(parent: &Path) -> (PathBuf, Child) {
    let folder = parent.join(format!("plangate-tests-{}", std::process::id()));
    fs::create_dir_all(&folder).unwrap();
    let mut remover = Command::new("sh");
    remover
        .args(["-c", "cat; chmod -R u+w \"$0\"; rm -rf \"$0\""])
        .arg(&folder)
        .process_group(0);
    let remover = remover
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    (folder, remover.unwrap())
}

/// The one folder that both the tests and the functions can write.
pub fn shared_folder() -> &'static Path {
    static FOLDER: LazyLock<(PathBuf, Child)> =
        LazyLock::new(|| until_the_end(&std::env::temp_dir()));
    &FOLDER.0
}

/// On the same disk as the installed programs, so that it can have hard links to them.
pub fn folder_in_home() -> &'static Path {
    static FOLDER: LazyLock<(PathBuf, Child)> = LazyLock::new(|| until_the_end(&home()));
    &FOLDER.0
}
