//! Ties a ticket to the run that it approves.

use anyhow::Result;
use plangate_base::RunId;
use plangate_run::records::{
    status::Status,
    ticket_use::{LastRun, TicketUse},
};

use crate::control::Control;

impl Control {
    /// Fails if it has approved another run. `ticket` is as [`TicketUse`] has it, and `name` as the pipeline does.
    pub async fn use_ticket(&self, ticket: String, name: &str, run: &RunId) -> Result<()> {
        let wanted = TicketUse {
            ticket,
            first: self.first_try(run).await?,
            last: run.clone(),
        };
        let mut transaction = self.transaction();
        loop {
            let mut record = self.records.get_or(wanted.clone()).await?;
            let parts = self.parts(&record.last).await?;
            let last = LastRun {
                has_succeeded: parts.iter().all(|part| part.status() == Status::Succeeded),
                later_parts: parts.into_iter().skip(1).map(|part| part.id).collect(),
            };
            record.check_next(&wanted, name, &last)?;
            if !last.later_parts.contains(run) {
                *record = wanted.clone();
            }
            transaction.save(&mut record)?;
            if transaction.commit().await? {
                return Ok(());
            }
        }
    }

    /// The run that `run` is a retry of, however many lie between.
    async fn first_try(&self, run: &RunId) -> Result<RunId> {
        let mut first = run.clone();
        while let Some(earlier) = self.run(&first).await?.into_inner().retry_of {
            first = earlier;
        }
        Ok(first)
    }
}
