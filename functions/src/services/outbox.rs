//! Writes messages to the outbox, and calls for the dispatcher.

use anyhow::Result;
use aws_sdk_lambda::{primitives::Blob, types::InvocationType};
use plangate_run::outbox::Message;
use plangate_runner::now;
use plangate_store::{Stored, Write, schema::Collection};

use super::{control::Control, settings::function};

pub fn writes(messages: impl IntoIterator<Item = Message>) -> Result<Vec<Option<Write>>> {
    messages.into_iter().map(|queued| Stored::new(queued).write()).collect()
}

impl Control {
    /// The oldest chores that are due.
    pub async fn due(&self, limit: i32) -> Result<Vec<Stored<Message>>> {
        self.records.before(Collection::outbox(), format!("{}~", Message::position(now())), limit).await
    }

    pub async fn call_dispatcher(&self) {
        // It looks for more chores before it ends. Lambda would take a chain of calls to itself for a loop, and cut it.
        if self.handler == "courier" {
            return;
        }
        let call = self.lambda.invoke().function_name(function(&self.settings.stack, "courier"));
        if let Err(error) = call.invocation_type(InvocationType::Event).payload(Blob::new("{}")).send().await
        {
            tracing::warn!("leaving chores for the next tick: {:#}", anyhow::Error::from(error));
        }
    }
}
