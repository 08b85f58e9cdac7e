//! Commands that a test starts, and what they print.

use std::{
    fs,
    process::{Child, Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    time::Duration,
};

use serde_json::Value;

use super::{case::Case, kill, text};

pub struct Background(Child);

impl Background {
    /// Sends the signal, and returns the exit status.
    pub fn signal(mut self, signal: &str) -> Option<i32> {
        kill(signal, &self.0.id().to_string());
        self.0.wait().unwrap().code()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code, code,
            "stdout:\n{}\nstderr:\n{}",
            self.stdout, self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}:\n{}\n{}", self.stdout, self.stderr))
    }

    /// The code of the error that a refused command printed.
    #[track_caller]
    pub fn refusal(self) -> String {
        assert_ne!(self.code, 0, "{}", self.stdout);
        text(&self.json()["error"]["code"]).to_owned()
    }
}

impl Case {
    /// Starts a command that goes on until it is dropped. What it prints is in the files `stdout` and `stderr`.
    pub fn background(&self, mut command: Command) -> Background {
        let [stdout, stderr] =
            ["stdout", "stderr"].map(|name| fs::File::create(self.path(name)).unwrap());
        Background(command.stdout(stdout).stderr(stderr).spawn().unwrap())
    }

    /// Runs the command to its end. The limit only turns a hang into a failure.
    pub fn finish(&self, mut command: Command) -> Ran {
        let files = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        let [stdout, stderr] = [0, 1].map(|index| Stdio::from(files[index].reopen().unwrap()));
        let mut child = command.stdout(stdout).stderr(stderr).spawn().unwrap();
        let (process, (ended, ending)) = (child.id().to_string(), mpsc::channel::<()>());
        std::thread::spawn(move || {
            if ending.recv_timeout(Duration::from_secs(420)) == Err(RecvTimeoutError::Timeout) {
                kill("-KILL", &process);
            }
        });
        let status = child.wait().unwrap();
        drop(ended);
        let [stdout, stderr] = files.map(|file| fs::read_to_string(file).unwrap());
        Ran {
            code: status.code().unwrap_or(-1),
            stdout,
            stderr,
        }
    }
}
