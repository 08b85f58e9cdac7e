//! Finds and ends the processes that a job has left behind, so that none meets the next job.
//!
//! A process whose parent has ended passes to the nearest subreaper. On a pool and in CodeBuild that is the runner.
//! Lambda lets no process be one, but there the sandbox is the runner's alone, so any new orphan is a job's.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    sync::OnceLock,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, waitpid};

/// A process that is stuck in the kernel does not die when it is killed.
const TIMEOUT: Duration = Duration::from_secs(5);

/// Set only in a sandbox of the runner's own: the platform's processes, each by its id and its start time.
static PLATFORM: OnceLock<BTreeSet<(i32, u64)>> = OnceLock::new();

struct Process {
    parent: i32,
    /// Tells it from an earlier process with the same id.
    started: u64,
    /// It has ended, and only waits for its parent to notice.
    dead: bool,
}

type Table = BTreeMap<i32, Process>;

/// Makes this process the parent of its descendants' orphans.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    if let Err(error) = rustix::process::set_child_subreaper(Some(getpid())) {
        tracing::warn!("a job's orphans will not be found on this host: {error}");
    }
}

/// Takes every orphan from now on for a job's. Only for where nothing else starts processes.
pub fn own_the_sandbox() {
    PLATFORM.get_or_init(|| {
        processes()
            .into_iter()
            .map(|(id, process)| (id, process.started))
            .collect()
    });
}

/// proc_pid_stat(5) gives the fields. The program's name, in brackets, may hold any character.
fn parse(stat: &str) -> Option<Process> {
    let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let (state, threads) = (*fields.first()?, *fields.get(17)?);
    Some(Process {
        parent: fields.get(1)?.parse().ok()?,
        started: fields.get(19)?.parse().ok()?,
        dead: state == "Z" && threads == "1",
    })
}

fn processes() -> Table {
    let read = |entry: fs::DirEntry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        Some((
            id,
            parse(&String::from_utf8_lossy(
                &fs::read(entry.path().join("stat")).ok()?,
            ))?,
        ))
    };
    fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(read)
        .collect()
}

/// The parent of `id`, then its parent, and so on.
fn ancestors(table: &Table, id: i32) -> impl Iterator<Item = i32> {
    let parent = |id: &i32| {
        table
            .get(id)
            .map(|process| process.parent)
            .filter(|parent| *parent != 0)
    };
    // The table is not read in one instant, so a reused id could make a circle.
    std::iter::successors(parent(&id), parent).take(table.len())
}

/// The descendants of `runner` and, given the `platform`, every later process that the runner's ancestors have adopted.
fn orphans(table: &Table, runner: i32, platform: Option<&BTreeSet<(i32, u64)>>) -> Vec<i32> {
    let is_platform = |id: i32| {
        platform
            .zip(table.get(&id))
            .is_some_and(|(known, process)| known.contains(&(id, process.started)))
    };
    let adopters: Vec<i32> = ancestors(table, runner).collect();
    let is_orphan = |id: &i32| {
        let owner =
            ancestors(table, *id).find(|ancestor| *ancestor == runner || is_platform(*ancestor));
        !is_platform(*id) && owner.is_some_and(|owner| owner == runner || adopters.contains(&owner))
    };
    table.keys().copied().filter(is_orphan).collect()
}

/// It goes round again, because a process may have forked since the table was read.
pub fn kill() {
    let (runner, give_up) = (getpid().as_raw_pid(), Instant::now() + TIMEOUT);
    while Instant::now() < give_up {
        let table = processes();
        let mut killed_any = false;
        for id in orphans(&table, runner, PLATFORM.get()) {
            let Some(pid) = Pid::from_raw(id) else {
                continue;
            };
            if table[&id].dead {
                // Only its parent can collect it, and that may be the platform.
                _ = waitpid(Some(pid), WaitOptions::NOHANG);
            } else {
                killed_any |= kill_process(pid, Signal::KILL).is_ok();
            }
        }
        if !killed_any {
            return;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    tracing::error!("a process of the job could not be ended");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_is_an_orphan_only_in_the_runners_own_sandbox_and_an_extension_never_is() {
        let (init, runner, extension) = (1, 2, 3);
        let (child, orphan, orphans_child, extensions_child, reused) = (10, 11, 12, 13, 4);
        let parents = [
            (init, 0),
            (runner, init),
            (extension, init),
            (reused, init),
            (child, runner),
            (orphan, init),
            (orphans_child, orphan),
            (extensions_child, extension),
        ];
        let table = parents
            .map(|(id, parent)| {
                (
                    id,
                    Process {
                        parent,
                        started: 7,
                        dead: false,
                    },
                )
            })
            .into();
        let platform = [(init, 7), (runner, 7), (extension, 7), (reused, 5)].into();
        assert_eq!(orphans(&table, runner, None), [child]);
        assert_eq!(
            orphans(&table, runner, Some(&platform)),
            [reused, child, orphan, orphans_child]
        );
    }
}
