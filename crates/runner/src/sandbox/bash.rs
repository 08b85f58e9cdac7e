//! Makes `<(...)` work on Lambda, which has no `/dev/fd`.
//!
//! Bash has that path compiled in, and `/dev` cannot be written. So a job gets a copy of the host's bash with another path of
//! the same length. Scripts name `/bin/bash` in their first line, so that one hands over to the copy whenever it starts.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
};

use anyhow::Result;

use super::{Environment, Folders};

const MISSING: &str = "/dev/fd/";
const STAND_IN: &str = "/tmp/fd/";

/// Bash reads the file that `BASH_ENV` names before any script. The copy is in the same folder.
const HANDOVER: &str = r#"{ [[ /proc/$$/exe -ef /bin/bash ]] || return 0; } 2>/dev/null
mapfile -d '' words </proc/$$/cmdline
exec -a "${words[0]}" "${BASH_SOURCE%/*}/bash" "${words[@]:1}"
"#;

/// Does nothing on a host that has `/dev/fd`.
pub fn offer_process_substitution(folders: &Folders, environment: &mut Environment) -> Result<()> {
    if Path::new(MISSING).exists() {
        return Ok(());
    }
    let link = Path::new(STAND_IN.trim_end_matches('/'));
    if !link.is_symlink() {
        symlink("/proc/self/fd", link)?;
    }
    let (copy, handover) = (folders.private("bash"), folders.private("bash-env"));
    if !copy.exists() {
        let mut program = fs::read("/bin/bash")?;
        for start in Vec::from_iter(memchr::memmem::find_iter(&program, MISSING)) {
            program[start..start + MISSING.len()].copy_from_slice(STAND_IN.as_bytes());
        }
        fs::write(&copy, program)?;
        fs::set_permissions(&copy, Permissions::from_mode(0o755))?;
        fs::write(&handover, HANDOVER)?;
    }
    environment.set("BASH_ENV", handover.display());
    Ok(())
}
