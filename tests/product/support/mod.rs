mod aws;
mod browser;
mod case;
mod channels;
mod emulator;
mod fault_rules;
mod faults;
mod folders;
mod git;
mod git_host;
mod gitea;
mod gpg;
mod hosts;
mod in_process;
mod levels;
mod machine;
mod outside;
mod process;
mod programs;
mod project;
mod recorder;
mod run;
mod stack;
mod targets;
mod terminal;

use std::{
    process::Command,
    time::{Duration, Instant},
};

use serde_json::Value;

pub use self::{
    aws::{Aws, Keys},
    browser::Browser,
    case::{CASES, Case},
    faults::Fault,
    git_host::{GitHost, allow_apply_before_merge, make_operator},
    gitea::Gitea,
    gpg::sign,
    hosts::{HOSTS_TOKEN, Server, checksum, hosts, zip},
    in_process::leave_at_default,
    levels::stack,
    machine::Machine,
    outside::outside,
    process::Ran,
    programs::{PROGRAM, TOP, home, install, installed, program, provider, python},
    run::Run,
    stack::exports_in,
};

/// Waits for something that must come true. The limit only turns a hang into a failure.
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let limit = Instant::now() + Duration::from_secs(180);
    // Most probes start a process, so one that must wait long is made seldom.
    let mut pause = Duration::from_millis(100);
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < limit, "gave up waiting for {what}");
        std::thread::sleep(pause);
        pause = Duration::from_millis(700).min(pause * 5 / 4);
    }
}

/// Whether a process of this machine, in a sandbox or not, has `marker` in its command line.
pub fn is_running(marker: &str) -> bool {
    let commands = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .flat_map(|entry| std::fs::read(entry.path().join("cmdline")));
    commands
        .into_iter()
        .any(|command| String::from_utf8_lossy(&command).contains(marker))
}

/// Sends the signal, as in `-TERM`, to a process that the test has started.
pub fn kill(signal: &str, process: &str) {
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"kill "$0" "$1""#, signal, process]);
    assert!(shell.status().unwrap().success());
}

pub fn text(value: &Value) -> &str {
    value
        .as_str()
        .unwrap_or_else(|| panic!("not a string: {value}"))
}

#[track_caller]
pub fn items(value: &Value) -> &[Value] {
    let Some(list) = value.as_array() else {
        panic!("not a list: {value}")
    };
    list
}

/// One field of each item of a list.
pub fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    items(list).iter().map(|item| text(&item[field])).collect()
}

#[track_caller]
pub fn assert_has(haystack: impl AsRef<str>, needle: &str) {
    assert!(
        haystack.as_ref().contains(needle),
        "no {needle:?} in:\n{}",
        haystack.as_ref()
    );
}

pub fn without_spacing(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A configuration with no resource, whose output is its `value`.
pub const ECHO: &str = "variable \"value\" {}\noutput \"value\" { value = var.value }";

/// A configuration whose apply adds its `value` to the file `applied`. While a file `hold` exists, it does not finish.
pub const RECORDER: &str = r#"
variable "value" { default = "v1" }
resource "terraform_data" "recorder" {
  triggers_replace = var.value
  provisioner "local-exec" {
    command     = "echo \"$VALUE\" >> '@DIR@/applied'; while [ -e '@DIR@/hold' ]; do sleep 0.1; done"
    environment = { VALUE = var.value }
  }
}
output "value" { value = var.value }
"#;

/// A pipeline for the folder `tf`, with the default stage.
pub const PIPELINE: &str = "
name: @ID@
variables: {value: v1}
provisioners:
  @ID@:
    source: {path: ./tf}
    vars: {value: <+pipeline.variables.value>}
";

/// A pipeline whose one step is an approval.
pub const APPROVAL_ALONE: &str =
    "name: @ID@\nvariables: {note: none}\nsteps: [{approval: <+pipeline.variables.note>}]\n";

/// [`PIPELINE`] with no approval.
pub fn unattended() -> String {
    format!("{PIPELINE}steps: [{{apply: @ID@}}]\n")
}

/// A pipeline of the trusted team that applies one provisioner with these `keys`, unattended.
pub fn applying(keys: &str) -> String {
    format!(
        "name: @ID@\nteam: trusted\nvariables: {{value: v1}}\nsteps: [{{apply: @ID@}}]\nprovisioners:\n  @ID@:\n    {}\n",
        keys.trim().replace('\n', "\n    ")
    )
}

/// The pipeline, in the team that is granted every role, secret, connector and deploy target.
pub fn trusted(pipeline: &str) -> String {
    pipeline.replacen("name: @ID@\n", "name: @ID@\nteam: trusted\n", 1)
}
