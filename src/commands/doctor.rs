//! `doctor`.

use anyhow::Result;
use plangate_api::{Diagnosis, Health};
use plangate_base::{Failure, visible::visible};

use crate::{
    client::Client,
    terminal::{Exit, Terminal},
};

pub async fn examine(stack: Option<&str>, terminal: Terminal) -> Result<Exit> {
    let asked = async {
        Client::discover(stack)
            .await?
            .get::<Health>("/health", &[])
            .await
    };
    let checks = match asked.await.map_err(anyhow::Error::downcast::<Failure>) {
        Err(failure) => {
            let Failure { message, hint, .. } = failure?;
            vec![Diagnosis::new("credentials", false, message, &hint)]
        }
        Ok(Health { version, checks }) => {
            let own = env!("CARGO_PKG_VERSION");
            let versions = Diagnosis::new(
                "versions",
                version == own,
                format!("the command is {own}, and the deployment {version}"),
                "deploy and install the same release",
            );
            [
                Diagnosis::new("credentials", true, "the API takes you for an admin", ""),
                versions,
            ]
            .into_iter()
            .chain(checks)
            .collect()
        }
    };
    let line = |diagnosis: &Diagnosis| {
        let Diagnosis { check, found, .. } = diagnosis;
        match (&diagnosis.hint, &diagnosis.advice) {
            (Some(hint), _) => format!("FAULT  {check}: {found}\n       hint: {hint}\n"),
            (None, Some(advice)) => format!("note   {check}: {found}\n       hint: {advice}\n"),
            (None, None) => format!("ok     {check}: {found}\n"),
        }
    };
    terminal.print(&checks, |checks| {
        visible(&checks.iter().map(line).collect::<String>())
    })?;
    Ok(if checks.iter().all(|check| check.hint.is_none()) {
        Exit::Succeeded
    } else {
        Exit::Failed
    })
}
