//! Notices that a job has run out of memory. The kernel then kills its largest process, which is seldom the runner.

use std::{
    fs,
    sync::atomic::{AtomicU64, Ordering},
};

pub const HINT: &str = "a process was killed, most likely for lack of memory: set `runner` to codebuild or a pool, or raise BuildSize";

static CHILDREN_KILLED: AtomicU64 = AtomicU64::new(0);

/// For a child that got a SIGKILL which the runner did not send.
pub fn note_killed_child() {
    CHILDREN_KILLED.fetch_add(1, Ordering::Relaxed);
}

/// A count that grows with each such death. The kernel's also has the processes that the runner cannot see, such as providers.
pub fn kills() -> u64 {
    let statistics = fs::read_to_string("/proc/vmstat").unwrap_or_default();
    let by_the_kernel =
        (statistics.lines()).find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok());
    by_the_kernel.unwrap_or(0) + CHILDREN_KILLED.load(Ordering::Relaxed)
}
