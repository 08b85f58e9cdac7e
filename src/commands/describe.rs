//! What the command says of itself: `completions`, `schema`, and the reference in the docs.

use anyhow::Result;
use clap::{Arg, Command, CommandFactory};
use clap_complete::Shell;
use plangate_pipeline::{project::Project, schema, syntax::Pipeline};

use crate::{
    arguments::{Arguments, FileKind},
    terminal::{self, Exit},
};

pub fn completions(shell: Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "plangate", &mut script);
    terminal::write(script).map(|()| Exit::Succeeded)
}

pub fn schema(kind: FileKind) -> Result<Exit> {
    let schema = match kind {
        FileKind::Pipeline => schema::of::<Pipeline>(),
        FileKind::Project => schema::of::<Project>(),
    };
    terminal::write_json(&schema).map(|()| Exit::Succeeded)
}

fn rows(path: &str, command: &Command) -> String {
    let path = format!("{path} {}", command.get_name());
    let inner = command
        .get_subcommands()
        .filter(|inner| !inner.is_hide_set() && inner.get_name() != "help");
    if command.has_subcommands() {
        return inner.map(|inner| rows(&path, inner)).collect();
    }
    let operands: String = command
        .get_positionals()
        .map(|operand| format!(" {operand}"))
        .collect();
    let own = command
        .get_arguments()
        .filter(|option| !option.is_global_set() && option.get_id() != "help");
    let item = |option: &Arg| Some(format!("  - `{option}`: {}\n", option.get_help()?));
    let about = command
        .get_about()
        .map(ToString::to_string)
        .unwrap_or_default();
    format!(
        "- **`{}{operands}`**: {about}\n{}",
        path.trim_start().trim_start_matches("plangate "),
        own.filter_map(item).collect::<String>()
    )
}

pub fn reference() -> Result<Exit> {
    let mut command = Arguments::command();
    command.build();
    let head = "# Command reference\n\n`plangate reference` prints this page. Every command takes `--json` and `--stack NAME`.\n\n";
    terminal::write(format!("{head}{}", rows("", &command))).map(|()| Exit::Succeeded)
}
