//! For `plangate selftest`: tries, from inside a job, what no job may do.

use anyhow::Result;
use plangate_base::{Code, Failure};
use plangate_spec::selftest::{PROBE_HELD, Probe};
use plangate_store::{Objects, Records, schema::Key};

use crate::session::job::Job;

/// Users' code can read the runner's credentials as well as the job's, so both are tried.
pub async fn run(job: &Job, probe: Option<&Probe>) -> Result<()> {
    let Some(Probe { state, table }) = probe else {
        return Ok(());
    };
    for (whose, config) in [("job", &job.config), ("runner", &job.runner_config)] {
        let objects = Objects::in_s3(config, job.assignment.bucket.clone());
        let records = Records::in_dynamodb(config, table.clone());
        let (state_refused, table_refused) =
            tokio::try_join!(objects.refuses(state), records.refuses(Key::toolchain()))?;
        for (what, refused) in [
            ("another provisioner's state", state_refused),
            ("the table", table_refused),
        ] {
            if !refused {
                return Err(Failure::new(
                    Code::Forbidden,
                    format!("the {whose}'s credentials can read {what}"),
                    format!("take off what was added to the {whose}'s role, or to the bucket's or the table's policy"),
                )
                .into());
            }
        }
    }
    job.log.line(PROBE_HELD);
    Ok(())
}
