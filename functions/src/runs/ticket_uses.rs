//! Ties a ticket to the run that it approves.

use anyhow::Result;
use plangate_base::RunId;
use plangate_run::records::{status::Status, ticket_use::TicketUse};

use crate::control::Control;

impl Control {
    /// Fails if it has approved another run. `ticket` is as [`TicketUse`] has it, and `name` as the pipeline does.
    pub async fn use_ticket(&self, ticket: String, name: &str, run: &RunId) -> Result<()> {
        let wanted = TicketUse {
            ticket,
            first: self.first_try(&*self.run(run).await?).await?.id,
            last: run.clone(),
        };
        let mut transaction = self.transaction();
        loop {
            let mut record = self.records.get_or(wanted.clone()).await?;
            let has_succeeded = self.run(&record.last).await?.status() == Status::Succeeded;
            record.check_next(&wanted, name, has_succeeded)?;
            *record = wanted.clone();
            transaction.save(&mut record)?;
            if transaction.commit().await? {
                return Ok(());
            }
        }
    }
}
