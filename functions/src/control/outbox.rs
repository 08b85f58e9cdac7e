//! Writes messages to the outbox, and calls for the dispatcher.

use std::collections::BTreeSet;

use anyhow::Result;
use plangate_aws::{Delivery, Unavailable};
use plangate_base::{Failure, RunId, Time};
use plangate_run::records::outbox::{Later, Message, Setback, Work};
use plangate_store::{
    Attempts, Stored, Write,
    schema::{Collection, Record},
};
use serde_json::{Value, json};

use super::Control;

/// DynamoDB's limit.
const MOST_IN_COMMIT: usize = 100;

/// A message that is there twice is written once, since a commit may not have a key twice.
pub fn writes(messages: impl IntoIterator<Item = Message>) -> Result<Vec<Option<Write>>> {
    let mut seen = BTreeSet::new();
    messages
        .into_iter()
        .filter(|message| seen.insert(message.key().into_cursor()))
        .map(|message| Stored::new(message).write())
        .collect()
}

/// The keys of the messages that are due sort before this.
fn end_of_due(now: Time) -> String {
    format!("{}~", Message::position(now))
}

impl Control {
    /// The oldest messages that are due.
    pub async fn due(&self, limit: i32) -> Result<Vec<Stored<Message>>> {
        self.records
            .before(Collection::outbox(), end_of_due(self.now()), limit)
            .await
    }

    /// The keys of the messages that this process has written since it last asked, and that are due. The tick finds the others.
    pub fn take_new_and_due(&self) -> BTreeSet<String> {
        let end = end_of_due(self.now());
        let new = self.records.take_new_messages().into_iter();
        new.filter(|key| *key < end).collect()
    }

    /// Calls a dispatcher for the messages that this process has written.
    pub async fn call_dispatcher(&self) {
        // A dispatcher delivers what it writes itself. Lambda would take a chain of calls to itself for a loop, and cut it.
        if self.handler == "dispatcher" {
            return;
        }
        let messages = self.take_new_and_due();
        // The deploy function may call none of the stack's own, and leaves what it writes for the tick.
        if !messages.is_empty() && self.handler != "deploy" {
            self.invoke_dispatcher(json!({"messages": messages})).await;
        }
    }

    pub async fn call_dispatcher_for_all(&self) {
        self.invoke_dispatcher(json!({})).await;
    }

    async fn invoke_dispatcher(&self, request: Value) {
        let invoke = async {
            let invocation = self.invocation("dispatcher", Delivery::Event, &request)?;
            self.ports.functions.invoke(invocation).await
        };
        if let Err(error) = invoke.await {
            tracing::warn!("leaving messages for the next tick: {error:#}");
        }
    }

    /// Sends an event. If the bus does not take it, returns it as work of its own, so that nothing else waits for it.
    pub async fn emit_or_owe(
        &self,
        run: Option<&RunId>,
        kind: &str,
        detail: Value,
    ) -> Option<Work> {
        let error = self.emit(kind, detail.clone()).await.err()?;
        tracing::warn!("leaving an event in the outbox: {error:#}");
        Some(Work::Event {
            run: run.cloned(),
            kind: kind.to_owned(),
            detail,
        })
    }

    /// Puts in the place of a taken message what follows from it, or its next try.
    pub async fn close_try(&self, message: &Message, outcome: Result<Vec<Message>>) -> Result<()> {
        let closed = match outcome {
            Ok(next) => self.replace_message(message, next).await,
            Err(error) => Err(error),
        };
        let Err(error) = closed else {
            return Ok(());
        };
        let next = self.next_try(message, &error);
        self.replace_message(message, Vec::from_iter(next)).await
    }

    async fn replace_message(&self, message: &Message, next: Vec<Message>) -> Result<()> {
        let mut batches: Vec<&[Message]> = next.chunks(MOST_IN_COMMIT - 1).collect();
        // The message goes with the last of what follows from it.
        let last = batches.pop().unwrap_or_default();
        for batch in batches {
            let mut attempts = Attempts::default();
            let writes = writes(batch.to_vec())?
                .into_iter()
                .map(|write| write.map(Write::whatever_is_there));
            while !self
                .records
                .commit(writes.clone().collect(), &mut attempts)
                .await?
            {}
        }
        let mut attempts = Attempts::default();
        while let Some(stored) = self.records.get::<Message>(message.key()).await? {
            let writes = writes(last.to_vec())?
                .into_iter()
                .map(|write| write.map(Write::whatever_is_there));
            if self
                .records
                .commit(writes.chain([stored.delete()]).collect(), &mut attempts)
                .await?
            {
                break;
            }
        }
        Ok(())
    }

    fn next_try(&self, message: &Message, error: &anyhow::Error) -> Option<Message> {
        tracing::warn!(id = message.id, tries = message.tries, "{error:#}");
        // People see this, so it is a service's code or our own words.
        let cause = error
            .downcast_ref::<Unavailable>()
            .map_or_else(|| error.to_string(), Unavailable::to_string);
        let setback = Setback {
            cause,
            is_refusal: error.is::<Failure>(),
            pause: error.downcast_ref().map(|Later(pause)| *pause),
        };
        let again = message.again(&setback, self.now());
        if again.is_none() {
            self.note_abandoned(message, &format!("{error:#}"));
        }
        again
    }

    /// The metric sets off an alarm.
    pub fn note_abandoned(&self, message: &Message, error: &str) {
        let detail = json!({"work": message.work, "error": error});
        self.measure("MessagesAbandoned", 1, detail);
    }
}
