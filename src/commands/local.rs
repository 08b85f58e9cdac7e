//! `local` and `demo`.

use anyhow::Result;
use plangate_api::StartRun;
use serde_json::json;

use super::{Session, pipelines, provisioners::read_outputs, start::follow, toolchain};
use crate::{
    arguments::{Outputs, Up},
    client::Client,
    follow::{AtApproval, Detail, Follower},
    local::{Home, Launcher, NOTHING_IS_REAL, Started},
    terminal::{self, Exit, Terminal, progress},
    toolchain::Packed,
};

const NEXT: &str = "Point your shell at it with: eval \"$(plangate local env)\"\nStop it with: plangate local down";

async fn start(home: Home, options: &Up) -> Result<(Client, Started)> {
    let launcher = Launcher::install(home)?;
    let started = launcher.up(options)?;
    for what in &started.off {
        progress(format!(
            "note: on this machine the local stack is less strict than AWS: {what}"
        ));
    }
    let client = Client::local(&started.exports)?;
    let packed = Packed::of_the_package()?.map_or_else(|| Packed::built(&launcher), Ok)?;
    toolchain::send(&client, packed, &options.mirror).await?;
    Ok((client, started))
}

pub async fn up(terminal: Terminal, options: &Up) -> Result<Exit> {
    let (
        _,
        Started {
            exports,
            off,
            allowed_hosts,
        },
    ) = start(Home::open()?, options).await?;
    let (url, endpoint) = (&exports["PLANGATE_URL"], &exports["AWS_ENDPOINT_URL"]);
    let allowed = match allowed_hosts.is_empty() {
        true => String::new(),
        false => format!(
            "Plans and applies may reach: {}\n",
            allowed_hosts.join(", ")
        ),
    };
    terminal.print(
        &json!({"url": url, "endpoint": endpoint, "off": off, "allowed_hosts": allowed_hosts}),
        |_| format!("The local stack is up at {endpoint}\n{NOTHING_IS_REAL}\n{allowed}{NEXT}"),
    )
}

pub fn down(terminal: Terminal, wipe: bool) -> Result<Exit> {
    let home = Home::open()?;
    let stopped = home.has_stack() && Launcher::install(home)?.down(wipe)?;
    let text = if stopped {
        "The local stack is stopped"
    } else {
        "The local stack was not running"
    };
    terminal.print(&json!({"stopped": stopped}), |_| text.to_owned())
}

pub fn env(terminal: Terminal, user: &str) -> Result<Exit> {
    terminal.print(
        &Launcher::install(Home::open()?)?.exports(user)?,
        |exports| {
            let lines = exports
                .iter()
                .map(|(name, value)| format!("export {name}='{}'\n", value.replace('\'', r"'\''")));
            // Either would be used along with the keys, or in their place.
            let stale = ["AWS_PROFILE", "AWS_SESSION_TOKEN", "PLANGATE_TOKEN"]
                .into_iter()
                .filter(|name| std::env::var_os(name).is_some());
            stale
                .map(|name| format!("unset {name}\n"))
                .chain(lines)
                .collect()
        },
    )
}

pub async fn demo(terminal: Terminal, yes: bool) -> Result<Exit> {
    let home = Home::open()?;
    let file = home.unpack_demo()?;
    let options = Up {
        for_demo: true,
        ..Up::default()
    };
    let session = Session {
        client: start(home, &options).await?.0,
        terminal,
    };
    let client = &session.client;
    let pipeline = pipelines::send(client, &file).await?.name;
    // A new release each time, so that there is always something to approve.
    let release = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S").to_string();
    let id = pipeline.as_str().parse()?;
    let request = StartRun {
        variables: [("release".to_owned(), release.into())].into(),
        ..StartRun::of(pipeline)
    };
    let run = client.start("/runs", &request, &Default::default()).await?;
    progress(format!("Started run {} of {}", run.line.id, file.display()));

    let at_approval = match (yes, terminal::is_interactive()) {
        (true, _) => AtApproval::Approve,
        (false, true) => AtApproval::Ask,
        (false, false) => AtApproval::Return,
    };
    let exit = follow(
        &session,
        Follower::new(client, at_approval, Detail::Plans),
        run,
    )
    .await?;
    if exit == Exit::Succeeded && !terminal.json {
        terminal::write_json(
            &read_outputs(
                client,
                &Outputs {
                    id,
                    name: None,
                    run: None,
                    sensitive: false,
                },
            )
            .await?,
        )?;
    }
    progress(format!("\nThe local stack is still running.\n{NEXT}"));
    Ok(exit)
}
