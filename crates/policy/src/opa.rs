//! Runs the `opa` executable with an empty environment, under limits of time and memory.

use std::{
    fmt,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::Command,
};

/// For an input up to this size there is memory to spare, so Go is told to collect garbage less often.
const MODEST_BYTES: usize = 16 << 20;
const MOST_OUTPUT_BYTES: u64 = 256 << 20;

#[derive(Clone)]
pub struct Opa {
    pub program: PathBuf,
    /// For all the rules together.
    pub time_limit: Duration,
    pub memory_mib: u64,
}

/// What OPA prints when it refuses or cannot finish.
#[derive(Debug, Deserialize)]
pub struct Errors {
    pub errors: Vec<Error>,
}

#[derive(Debug, Deserialize)]
pub struct Error {
    message: String,
    location: Option<Location>,
}

#[derive(Debug, Deserialize)]
struct Location {
    file: String,
    row: u32,
}

impl fmt::Display for Errors {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |Error { message, location }: &Error| match location {
            Some(Location { file, row }) => format!("{file}:{row}: {message}"),
            None => message.clone(),
        };
        formatter.write_str(&self.errors.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Errors {}

impl Opa {
    /// The limits leave room in the policy function's 180 seconds and 3,008 MB.
    pub fn new(program: PathBuf) -> Self {
        Self {
            program,
            time_limit: Duration::from_secs(60),
            memory_mib: 2048,
        }
    }

    /// An `opa` that is still running at the limit is killed.
    pub(crate) async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let too_long = |_| anyhow!("they ran for over {} seconds", self.time_limit.as_secs());
        tokio::time::timeout(self.time_limit, work)
            .await
            .map_err(too_long)?
    }

    /// Returns what it printed.
    pub(crate) async fn run(
        &self,
        folder: &Path,
        arguments: &[&str],
        input: &[u8],
    ) -> Result<Vec<u8>> {
        // Go reserves far more address space than it uses, so the limit is on data. Its collector is told to stay below.
        let mut child = Command::new("/bin/sh")
            .args([
                "-c",
                r#"ulimit -d "$0" && exec "$@""#,
                &(self.memory_mib << 10).to_string(),
            ])
            .arg(&self.program)
            .args(arguments)
            .current_dir(folder)
            .env_clear()
            .env("GOMEMLIMIT", format!("{}MiB", self.memory_mib * 3 / 4))
            .envs((input.len() <= MODEST_BYTES).then_some(("GOGC", "300")))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .context("starting OPA")?;
        let mut stdin = child.stdin.take().context("OPA has no input")?;
        let feed = async move {
            // If it stops reading, its exit says why.
            _ = stdin.write_all(input).await;
            Ok(())
        };
        let ((), stdout, stderr) =
            tokio::try_join!(feed, read(child.stdout.take()), read(child.stderr.take()))?;
        let status = child.wait().await?;
        if status.success() {
            return Ok(stdout);
        }
        if let Some(errors) = [&stdout, &stderr]
            .iter()
            .find_map(|said| serde_json::from_slice::<Errors>(said).ok())
        {
            return Err(errors.into());
        }
        let said = String::from_utf8_lossy(&stderr);
        let cause = said.lines().next().unwrap_or("it said nothing");
        // When Go is refused memory, it says so or it crashes, depending on what it wanted the memory for.
        if cause.contains("memory") || cause.starts_with("SIGSEGV") {
            bail!(
                "OPA crashed, as it does when they need over {} MiB of memory ({cause})",
                self.memory_mib
            );
        }
        bail!("OPA ended with {status}: {cause}")
    }
}

async fn read(pipe: Option<impl AsyncRead + Unpin>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.context("OPA has no output")?
        .take(MOST_OUTPUT_BYTES)
        .read_to_end(&mut bytes)
        .await?;
    ensure!(
        (bytes.len() as u64) < MOST_OUTPUT_BYTES,
        "they gave over 256 MiB of output"
    );
    Ok(bytes)
}

/// The value of a query, from what `opa eval --format=json` printed.
pub fn value_of<T: DeserializeOwned>(printed: &[u8]) -> Result<T> {
    #[derive(Deserialize)]
    struct Evaluation<T> {
        result: [Solution<T>; 1],
    }
    #[derive(Deserialize)]
    struct Solution<T> {
        expressions: [Expression<T>; 1],
    }
    #[derive(Deserialize)]
    struct Expression<T> {
        value: T,
    }
    let Evaluation {
        result:
            [
                Solution {
                    expressions: [Expression { value }],
                },
            ],
    } = serde_json::from_slice(printed).context("OPA gave no verdict")?;
    Ok(value)
}
