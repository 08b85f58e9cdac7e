//! The `plangate` command. Started by Lambda as `bootstrap`, it serves a handler instead.

mod arguments;
mod checkout;
mod client;
mod commands;
mod follow;
mod local;
mod pack;
mod render;
mod sources;
mod terminal;
mod toolchain;

use std::{env, path::Path, process::ExitCode};

use clap::Parser;

use self::{arguments::Arguments, terminal::Terminal};

fn handler() -> Option<String> {
    let program = env::args_os().next()?;
    env::var("_HANDLER")
        .ok()
        .filter(|_| Path::new(&program).ends_with("bootstrap"))
}

#[tokio::main(worker_threads = 2)]
async fn main() -> anyhow::Result<ExitCode> {
    if let Some(handler) = handler() {
        return plangate_functions::serve(&handler)
            .await
            .map(|()| ExitCode::SUCCESS);
    }
    let arguments = Arguments::parse();
    let terminal = Terminal {
        json: arguments.json,
    };
    let exit = commands::dispatch(arguments, terminal)
        .await
        .unwrap_or_else(|error| terminal.fail(error));
    Ok(ExitCode::from(exit as u8))
}
