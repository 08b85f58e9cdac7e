//! `selftest`: proves a deployment with real runs.

mod checks;
mod cleanup;
mod report;
mod runs;

use anyhow::Result;
use plangate_api::Health;
use plangate_spec::selftest::Selftest;

use self::report::SelftestReport;
use super::Session;
use crate::terminal::{Exit, progress};

pub async fn run(session: &Session, with_codebuild: bool) -> Result<Exit> {
    let client = &session.client;
    // Whoever is not an admin is refused here, before anything is made.
    let health: Health = client.get("/health", &[]).await?;
    let (test, report) = (
        Selftest::numbered(rand::random()),
        SelftestReport::default(),
    );

    let checks = async {
        tokio::join!(
            checks::diagnoses(client, health, &report),
            checks::on_lambda(client, &test.on_lambda, &report),
            checks::in_codebuild(client, &test.in_codebuild, &report, with_codebuild),
        )
    };
    let interrupted = tokio::select! {
        _ = checks => false,
        Ok(()) = tokio::signal::ctrl_c() => true,
    };
    if interrupted {
        progress("\nStopping, and cleaning up");
    }
    report.note("cleanup", cleanup::run(client, &test).await);
    if interrupted {
        Ok(Exit::Detached)
    } else {
        report.print(session.terminal)
    }
}
