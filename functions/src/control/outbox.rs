//! Writes messages to the outbox, and calls for the dispatcher.

use std::collections::BTreeSet;

use anyhow::Result;
use plangate_aws::{Delivery, Unavailable};
use plangate_base::{Failure, RunId, Time};
use plangate_run::records::{
    message_group::{MessageGroup, Turn},
    outbox::{Later, Message, MessageKind, Setback},
};
use plangate_store::{
    Stored,
    schema::{Collection, Record},
};
use serde_json::{Value, json};

use super::{Control, transaction::MOST_WRITES};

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
    ) -> Option<MessageKind> {
        let error = self.emit(kind, detail.clone()).await.err()?;
        tracing::warn!("leaving an event in the outbox: {error:#}");
        Some(MessageKind::Event {
            run: run.cloned(),
            kind: kind.to_owned(),
            detail,
        })
    }

    /// Takes a message that is due, and returns it as it is kept meanwhile. `None` if it is not to be tried now.
    pub async fn take_message(&self, mut due: Stored<Message>) -> Result<Option<Message>> {
        let mut transaction = self.transaction();
        loop {
            let mut group = self.group_of(&due).await?;
            let turn = match &mut group {
                Some(group) => group.admit(&due, self.now()),
                None => Turn::Now(due.taken(self.now())),
            };
            match &turn {
                // A commit may not have a key twice.
                Turn::Now(kept) | Turn::Later(kept) if kept.key() == due.key() => {
                    *due = kept.clone();
                    transaction.save(&mut due)?;
                }
                Turn::Now(kept) | Turn::Later(kept) => {
                    transaction.delete(&due);
                    transaction.overwrite(kept)?;
                }
                Turn::Needless => transaction.delete(&due),
            }
            if let Some(group) = &mut group {
                transaction.save(group)?;
            }
            if transaction.commit().await? {
                return Ok(match turn {
                    Turn::Now(taken) => Some(taken),
                    Turn::Later(_) | Turn::Needless => None,
                });
            }
            match self.records.get(due.key()).await? {
                Some(again) => due = again,
                None => return Ok(None),
            }
        }
    }

    async fn group_of(&self, message: &Message) -> Result<Option<Stored<MessageGroup>>> {
        match message.kind.group() {
            Some(name) => self.records.get_or(MessageGroup::new(name)).await.map(Some),
            None => Ok(None),
        }
    }

    /// Puts in the place of a taken message what follows from it, or its next try.
    /// Returns the key of the message of its group whose turn it is then.
    pub async fn close_try(
        &self,
        message: &Message,
        outcome: Result<Vec<Message>>,
    ) -> Result<Option<String>> {
        let closed = match outcome {
            Ok(next) => self.replace_message(message, &next).await,
            Err(error) => Err(error),
        };
        match closed {
            Ok(called) => Ok(called),
            Err(error) => {
                self.replace_message(message, self.next_try(message, &error).as_slice())
                    .await
            }
        }
    }

    async fn replace_message(&self, message: &Message, next: &[Message]) -> Result<Option<String>> {
        // The message and its group go with the last of what follows from it.
        let (first, last) = next.split_at(next.len().saturating_sub(MOST_WRITES - 2));
        self.send(first).await?;
        let mut transaction = self.transaction();
        while let Some(stored) = self.records.get::<Message>(message.key()).await? {
            let mut called = None;
            if let Some(mut group) = self.group_of(message).await? {
                called = group.release(message);
                transaction.save(&mut group)?;
            }
            transaction.delete(&stored);
            transaction.send(last.to_vec());
            if transaction.commit().await? {
                return Ok(called);
            }
        }
        Ok(None)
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
        let detail = json!({"work": message.kind, "error": error});
        self.measure("MessagesAbandoned", 1, detail);
    }
}
