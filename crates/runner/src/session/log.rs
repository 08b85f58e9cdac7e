//! The job's log: redacted line by line, and sent up in numbered chunks while the job runs.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use plangate_base::{Secret, text::shorten, visible::without_colours};
use plangate_mask::Redactor;
use plangate_plan::{changes::Progress, redact::Sensitive, resource_outcomes::Operation};
use plangate_spec::{credentials::Sessions, protocol::Chunk};
use plangate_store::Objects;
use tokio::{
    sync::oneshot,
    task::JoinHandle,
    time::{Instant, timeout_at},
};

const INTERVAL: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(120);
const LONGEST_LINE: usize = 16 << 10;
const CHUNK_BYTES: usize = 128 << 10;
const MOST_DEPRECATIONS: usize = 20;
const MOST_BYTES: usize = 64 << 20;

/// Writes to the log. Clones share it.
#[derive(Clone)]
pub struct LogWriter(Arc<Mutex<Pending>>);

struct Pending {
    sensitive: Sensitive,
    redactor: Redactor,
    /// Of what was declared secret. A provider marks many an id.
    ids: Redactor,
    chunks: VecDeque<Chunk>,
    bytes: usize,
    /// Not yet redacted.
    deprecations: BTreeSet<String>,
}

pub struct Log {
    writer: LogWriter,
    closing: oneshot::Sender<()>,
    sender: JoinHandle<()>,
}

impl Pending {
    fn chunk(&mut self) -> &mut Chunk {
        if self
            .chunks
            .back()
            .is_none_or(|chunk| chunk.text.len() >= CHUNK_BYTES)
        {
            self.chunks.push_back(Chunk::default());
        }
        self.chunks.back_mut().expect("there is at least one chunk")
    }
}

impl LogWriter {
    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Hides these values too, from here on.
    pub fn hide(&self, sensitive: Sensitive) {
        let mut pending = self.pending();
        pending.sensitive.extend(sensitive);
        (pending.redactor, pending.ids) = (
            pending.sensitive.redactor(),
            pending.sensitive.declared_redactor(),
        );
    }

    pub fn hide_sessions(&self, sessions: &Sessions) {
        let mut sensitive = Sensitive::default();
        for credentials in [&sessions.job].into_iter().chain(&sessions.cloud) {
            sensitive.declare_secret(&credentials.secret_access_key);
            sensitive.declare_secret(&credentials.session_token);
        }
        let tokens = sessions.tokens.iter();
        for token in tokens.flat_map(|tokens| tokens.by_audience.values()) {
            sensitive.declare_secret(token);
        }
        self.hide(sensitive);
    }

    pub fn hide_secret(&self, secret: &Secret) {
        let mut sensitive = Sensitive::default();
        sensitive.declare_secret(secret);
        self.hide(sensitive);
    }

    pub fn sensitive(&self) -> Sensitive {
        self.pending().sensitive.clone()
    }

    pub fn redact(&self, text: &str) -> String {
        self.pending().redactor.redact(text)
    }

    /// Goes up with the log, so that it is known even if the runner is killed.
    pub fn progress(
        &self,
        Progress {
            address,
            finished,
            id,
        }: Progress,
    ) {
        let mut pending = self.pending();
        let progress = Progress {
            address,
            finished,
            id: id.filter(|id| !pending.ids.finds(id)),
        };
        pending.chunk().progress.push(progress);
    }

    /// Goes up with the log too.
    pub fn operation(&self, operation: Operation) {
        self.pending().chunk().operations.push(operation);
    }

    pub fn note_deprecation(&self, warning: String) {
        let mut pending = self.pending();
        if pending.deprecations.len() < MOST_DEPRECATIONS {
            pending.deprecations.insert(warning);
        }
    }

    /// The first few that the engine has warned of.
    pub fn deprecations(&self) -> Vec<String> {
        let pending = self.pending();
        let shown = |warning: &String| shorten(&pending.redactor.redact(warning), 400);
        pending.deprecations.iter().map(shown).collect()
    }

    pub fn line(&self, text: &str) {
        let mut pending = self.pending();
        if pending.bytes > MOST_BYTES {
            return;
        }
        // A colour in the middle of a secret must not keep it from being found.
        let text = without_colours(text);
        let mut line = shorten(&pending.redactor.redact(text.trim_end()), LONGEST_LINE) + "\n";
        pending.bytes += line.len();
        if pending.bytes > MOST_BYTES {
            line.push_str("The log has reached 64 MiB, and the rest is left out.\n");
        }
        pending.chunk().text.push_str(&line);
    }
}

impl std::ops::Deref for Log {
    type Target = LogWriter;

    fn deref(&self) -> &LogWriter {
        &self.writer
    }
}

impl Log {
    /// Chunks are named by `prefix` and their number.
    pub fn open(objects: Objects, prefix: String) -> Self {
        let sensitive = Sensitive::default();
        let pending = Pending {
            redactor: sensitive.redactor(),
            ids: sensitive.redactor(),
            sensitive,
            chunks: VecDeque::new(),
            bytes: 0,
            deprecations: BTreeSet::new(),
        };
        let writer = LogWriter(Arc::new(Mutex::new(pending)));
        let (closing, closed) = oneshot::channel();
        Self {
            sender: tokio::spawn(send(writer.clone(), objects, prefix, closed)),
            writer,
            closing,
        }
    }

    /// Sends the rest, and returns whether it could. It gives up when `most` has passed, or no chunk has gone for two minutes.
    pub async fn close(mut self, most: Duration) -> bool {
        drop(self.closing);
        let end = Instant::now() + most.max(Duration::from_secs(1));
        let mut left = usize::MAX;
        loop {
            let before = std::mem::replace(&mut left, self.writer.pending().chunks.len());
            if left >= before || Instant::now() >= end {
                self.sender.abort();
                return false;
            }
            if timeout_at(end.min(Instant::now() + TIMEOUT), &mut self.sender)
                .await
                .is_ok()
            {
                return true;
            }
        }
    }
}

async fn send(
    writer: LogWriter,
    objects: Objects,
    prefix: String,
    mut closed: oneshot::Receiver<()>,
) {
    let (mut number, mut closing) = (0, false);
    while !closing {
        closing = tokio::time::timeout(INTERVAL, &mut closed).await.is_ok();
        while let Some(chunk) = { writer.pending().chunks.pop_front() } {
            number += 1;
            // Readers go by the numbers, so a chunk is never passed over.
            while let Err(error) = objects
                .put_document(&format!("{prefix}{number:07}"), &chunk)
                .await
            {
                tracing::warn!("{error:#}");
                tokio::time::sleep(INTERVAL).await;
            }
        }
    }
}
