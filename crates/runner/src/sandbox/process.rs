//! Child processes: read without ever blocking them, and interrupted once.

use std::{fs::File, os::unix::process::ExitStatusExt, process::Stdio, time::Duration};

use anyhow::{Context, Result};
use plangate_base::Failure;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::unix::pipe,
    process::Command,
    sync::watch,
    time::{Instant, sleep_until, timeout},
};

#[derive(Clone)]
pub struct Supervisor {
    pub stop: watch::Receiver<Option<Failure>>,
    /// How long an interrupted process has before it is killed.
    pub grace: Duration,
}

/// What a request to stop does to a process.
#[derive(Clone, Copy, PartialEq)]
pub enum OnStop {
    /// One SIGINT, to the process alone: the engine winds down its providers itself, and a second signal can lose a resource.
    Interrupt,
    /// SIGTERM to its whole group.
    Terminate,
    /// It saves what there is, and runs to its end.
    Finish,
}

pub struct Exit {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    /// Why it was asked to stop.
    pub stopped: Option<Failure>,
}

impl Exit {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    /// How it failed, to follow its name.
    pub fn in_words(&self) -> String {
        self.code
            .map_or("was killed by a signal".to_owned(), |code| {
                format!("exited with status {code}")
            })
    }
}

pub type Lines<'a> = &'a mut (dyn FnMut(&str) + Send);

impl Supervisor {
    /// Fails if the job has been told to stop.
    pub fn check(&self) -> Result<(), Failure> {
        self.stop.borrow().clone().map_or(Ok(()), Err)
    }

    /// Drops `work` if the job is told to stop.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        let mut stop = self.stop.clone();
        let stopped = async {
            stop.wait_for(Option::is_some)
                .await
                .ok()
                .and_then(|reason| reason.clone())
        };
        tokio::select! {
        done = work => Ok(done),
        Some(reason) = stopped => Err(reason),
        }
    }

    /// Gives `lines` all that the process prints, in the order written, or only its standard error if `stdout` is a file.
    pub async fn run(
        &self,
        mut command: Command,
        on_stop: OnStop,
        stdout: Option<File>,
        lines: Lines<'_>,
    ) -> Result<Exit> {
        let mut stop = self.stop.clone();
        if on_stop != OnStop::Finish {
            self.check()?;
        }
        // Two pipes would lose the order between them.
        let (reader, writer) = std::io::pipe()?;
        command
            .process_group(0)
            .kill_on_drop(true)
            .stdin(Stdio::null())
            .stderr(writer.try_clone()?)
            .stdout(stdout.map_or(Stdio::from(writer), Stdio::from));
        let mut child = command
            .spawn()
            .with_context(|| format!("starting {}", command.as_std().get_program().display()))?;
        // It has the pipe's other end, which must close with the child's.
        drop(command);
        let pid = child
            .id()
            .and_then(|id| Pid::from_raw(id as i32))
            .context("the process has no id")?;
        let mut printed =
            BufReader::new(pipe::Receiver::from_owned_fd(reader.into())?).split(b'\n');
        let mut is_open = true;

        let (mut stopped, mut kill_at) = (None, None);
        // A signal fails only if its target has already gone.
        let status = loop {
            tokio::select! {
                status = child.wait() => break status?,
                line = printed.next_segment(), if is_open => match line? {
                    Some(line) => lines(&String::from_utf8_lossy(&line)),
                    None => is_open = false,
                },
                Ok(()) = stop.changed(), if stopped.is_none() && on_stop != OnStop::Finish => {
                    stopped = stop.borrow().clone();
                    kill_at = Some(Instant::now() + self.grace);
                    _ = if on_stop == OnStop::Interrupt { kill_process(pid, Signal::INT) } else { kill_process_group(pid, Signal::TERM) };
                }
                () = sleep_until(kill_at.unwrap_or_else(Instant::now)), if kill_at.is_some() => {
                    kill_at = None;
                    _ = kill_process_group(pid, Signal::KILL);
                }
            }
        };
        if stopped.is_none() && status.signal() == Some(Signal::KILL.as_raw()) {
            super::memory::note_killed_child();
        }
        _ = kill_process_group(pid, Signal::KILL);
        // A daemon that left the group may hold the pipe open, and is dealt with when the job ends.
        let give_up = Instant::now() + Duration::from_secs(5);
        while let Ok(Ok(Some(line))) = timeout(Duration::from_secs(1), printed.next_segment()).await
            && Instant::now() < give_up
        {
            lines(&String::from_utf8_lossy(&line));
        }
        Ok(Exit {
            code: status.code(),
            stopped,
        })
    }
}
