//! Sends each command to its function.

mod audit;
mod describe;
mod doctor;
mod drift;
mod find;
mod history;
mod init;
mod input_sets;
mod local;
mod migrate;
mod pipelines;
mod policy;
mod policy_files;
mod preview;
mod project;
mod provisioners;
mod restore;
mod runner;
mod runs;
mod selftest;
mod start;
mod state;
mod status;
mod surgery;
mod sync;
mod toolchain;
mod ui;
mod validate;

use anyhow::Result;
use plangate_api::RenameRequest;
use plangate_spec::{platform::LinuxOnly, surgery::Surgery, ticket::Verdict};
use serde_json::json;

use crate::{
    arguments::{Arguments, Command, Local, Migrate, Policy, Remote, Secret, Toolchain},
    client::Client,
    terminal::{self, Exit, Terminal},
};

/// What a command that calls the API works with.
pub struct Session {
    pub client: Client,
    pub terminal: Terminal,
}

fn linux_only_part(command: &Command) -> Option<LinuxOnly> {
    match command {
        Command::Demo { .. } | Command::Local(_) => Some(LinuxOnly::LocalStack),
        Command::Runner(_) | Command::Job(_) => Some(LinuxOnly::Runner),
        Command::Toolchain(Toolchain::Pack { .. }) => Some(LinuxOnly::Toolchain),
        _ => None,
    }
}

pub async fn dispatch(arguments: Arguments, terminal: Terminal) -> Result<Exit> {
    linux_only_part(&arguments.command).map_or(Ok(()), LinuxOnly::require)?;
    let session = async || {
        let client = Client::discover(arguments.stack.as_deref()).await?;
        anyhow::Ok(Session { client, terminal })
    };
    match arguments.command {
        Command::Demo { yes } => local::demo(terminal, yes).await,
        Command::Local(Local::Up(options)) => local::up(terminal, &options).await,
        Command::Local(Local::Down { wipe }) => local::down(terminal, wipe),
        Command::Local(Local::Env { user }) => local::env(terminal, &user),
        Command::Validate { files } => validate::run(terminal, &files),
        Command::Migrate(Migrate::Hcp(options)) => {
            migrate::run(arguments.stack.as_deref(), terminal, &options).await
        }
        Command::Convert { file } => pipelines::convert(terminal, &file),
        Command::Policy(Policy::Check(options)) => policy::check(terminal, &options).await,
        Command::Runner(options) => runner::serve(arguments.stack.as_deref(), options).await,
        Command::Job(options) => runner::job(arguments.stack.as_deref(), options).await,
        Command::Init(options) => init::run(terminal, &options),
        Command::Ui { port } => ui::serve(session().await?, port).await,
        Command::Doctor => doctor::examine(arguments.stack.as_deref(), terminal).await,
        Command::Selftest { no_codebuild } => selftest::run(&session().await?, !no_codebuild).await,
        Command::Restore(options) => {
            restore::run(arguments.stack.as_deref(), terminal, options).await
        }
        Command::Toolchain(Toolchain::Push(options)) => {
            toolchain::push(&session().await?, &options).await
        }
        Command::Toolchain(Toolchain::Pack { folder }) => toolchain::pack(terminal, &folder),
        Command::Completions { shell } => describe::completions(shell),
        Command::Reference => describe::reference(),
        Command::Schema { kind } => describe::schema(kind),
        Command::Openapi => {
            terminal::write_json(&plangate_functions::openapi()).map(|()| Exit::Succeeded)
        }
        Command::Remote(command) => remote(&session().await?, command).await,
    }
}

async fn remote(session: &Session, mut command: Remote) -> Result<Exit> {
    if let Some(run) = command.run_mut() {
        *run = runs::whole_id(&session.client, run).await?;
    }
    match command {
        Remote::Register { file } => pipelines::register(session, &file).await,
        Remote::Unregister { name } => pipelines::unregister(session, &name).await,
        Remote::Pipelines => pipelines::list(session).await,
        Remote::Pipeline { name, version } => pipelines::show(session, &name, version).await,
        Remote::Sync { repository } => sync::run(session, repository).await,
        Remote::Preview(options) => preview::run(session, options).await,
        Remote::Import {
            id,
            address,
            object_id,
            options,
        } => {
            surgery::operate(
                session,
                &id,
                Surgery::Import {
                    address,
                    id: object_id,
                },
                options,
            )
            .await
        }
        Remote::Rename { id, new_id, start } => {
            start::start(
                session,
                &format!("/provisioners/{id}/rename"),
                &RenameRequest { to: new_id },
                &start,
            )
            .await
        }
        Remote::Forget { id, start } => {
            start::start(
                session,
                &format!("/provisioners/{id}/forget"),
                &json!({}),
                &start,
            )
            .await
        }
        Remote::Hold { id, comment } => surgery::hold(session, &id, comment).await,
        Remote::Release { id } => surgery::release(session, &id).await,
        Remote::Extend { id, by } => provisioners::extend(session, &id, by).await,
        Remote::Run(options) => start::run(session, options).await,
        Remote::Wait {
            run,
            until_done,
            verbose,
        } => start::wait(session, &run, until_done, verbose).await,
        Remote::Show(options) => runs::show(session, options).await,
        Remote::Logs { run, step } => runs::logs(session, &run, step.as_deref()).await,
        Remote::Runs(options) => runs::list(session, options).await,
        Remote::Status { pipeline } => status::show(session, pipeline).await,
        Remote::Locks => provisioners::locks(session).await,
        Remote::Approve(options) => runs::approve(session, options).await,
        Remote::Reject(options) => runs::decide(session, options, Verdict::Reject).await,
        Remote::Outputs(options) => provisioners::outputs(session, &options).await,
        Remote::Cancel { run, comment } => {
            runs::stop(session, &format!("/runs/{run}/cancel"), comment).await
        }
        Remote::Unlock { id, comment } => {
            runs::stop(session, &format!("/locks/{id}/break"), comment).await
        }
        Remote::Retry { run, start } => {
            start::start(session, &format!("/runs/{run}/retry"), &json!({}), &start).await
        }
        Remote::Rollback { id, run, to, start } => {
            start::rollback(session, id, run, to, &start).await
        }
        Remote::Destroy { ids, start } => start::destroy(session, ids, &start).await,
        Remote::Adopt(options) => start::adopt(session, options).await,
        Remote::Revisions { id } => history::revisions(session, &id).await,
        Remote::History { id, address, limit } => {
            history::changes(session, &id, address, limit).await
        }
        Remote::Find(options) => find::run(session, options).await,
        Remote::Drift(command) => drift::dispatch(session, command).await,
        Remote::State(command) => state::dispatch(session, command).await,
        Remote::Configure { file } => project::configure(session, &file).await,
        Remote::Secret(Secret::Set { name }) => project::set_secret(session, name).await,
        Remote::Audit(options) => audit::list(session, options).await,
    }
}
