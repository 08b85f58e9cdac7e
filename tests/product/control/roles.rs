//! Every write that a control function can make, against that function's role in the template. It needs no stack.
//!
//! A journey meets only the writes on its way, and a role that lacks one hangs whichever run first needs it.

use std::{fs, path::Path};

use plangate_in_process::template::{Access, Role, role, roles};
use walkdir::WalkDir;

use crate::support::TOP;

/// Those that take a stage's events.
const MOVERS: &str = "Api Next Lock Plan Policy Decide Approval Apply Script Deploy Rollback State Publish Finish Broker Tick Dispatcher";

const LAUNCHERS: &str = "Plan Apply Script Rollback";

const DELIVERERS: &str = "Publish State Dispatcher";

/// A row for each place in `functions/src` that writes: its file, the roles that come there, and all that it may write at once.
/// That is partitions of the table, with `-` before one that is deleted from, or else keys of the bucket, which have a `/`.
/// A `|` separates writes that are never made together.
#[rustfmt::skip]
const WRITES: &[(&str, &str, &str)] = &[
    ("handlers/api/admin.rs", "Api", "settings"),
    ("handlers/api/admin.rs", "Api", "project/x.json"),
    ("handlers/api/expiries.rs", "Api", "provisioner audit agenda"),
    ("handlers/api/history.rs", "Api", "provisioner"),
    ("handlers/api/history.rs", "Api", "provisioner"),
    ("handlers/api/holds.rs", "Api", "provisioner"),
    ("handlers/api/holds.rs", "Api", "provisioner"),
    ("handlers/api/repositories.rs", "Api", "repository agenda"),
    ("handlers/api/uploads.rs", "Api", "settings"),
    ("handlers/api/uploads.rs", "Api", "sources/x toolchain/x pushed/x/x"),
    ("handlers/apply.rs", "Apply", "provisioner"),
    ("handlers/apply.rs", "Apply", "provisioner"),
    ("handlers/apply.rs", "Apply", "provisioner"),
    ("handlers/dispatcher/expiries.rs", "Dispatcher", "provisioner"),
    ("handlers/dispatcher/expiries.rs", "Dispatcher", "provisioner"),
    ("handlers/dispatcher/mod.rs", "Dispatcher", "agenda -agenda"),
    ("handlers/dispatcher/pull_requests/holds.rs", "Dispatcher", "provisioner"),
    ("handlers/dispatcher/pull_requests/look.rs", "Dispatcher", "thread"),
    ("handlers/dispatcher/pull_requests/look.rs", "Dispatcher", "thread"),
    ("handlers/dispatcher/pushes.rs", "Dispatcher", "agenda"),
    ("handlers/dispatcher/pushes.rs", "Dispatcher", "branch"),
    ("handlers/dispatcher/readers.rs", "Dispatcher", "provisioner"),
    ("handlers/hook.rs", "Hook", "webhook"),
    ("handlers/hook.rs", "Hook", "webhook#x"),
    ("handlers/hook.rs", "Hook", "delivery#x agenda"),
    ("handlers/publish/failed.rs", "Publish", "runs/r/s/x/fates-x"),
    ("handlers/publish/failed.rs", "Publish", "runs/r/s/x/unrecorded-x"),
    ("handlers/publish/revision.rs", "Publish", "provisioner revision#x -revision#x agenda"),
    ("handlers/publish/revision.rs", "Publish", "revisions/x/1/x"),
    ("handlers/publish/revision.rs", "Publish", "revisions/x/1/footprint-x"),
    ("handlers/selftest.rs", "Selftest", "selftest"),
    ("handlers/selftest.rs", "Selftest", "-selftest | -provisioner | -revision#plangate-selftest-x"),
    ("handlers/state.rs", "State", "runs/r/s/x/summary"),
    ("handlers/state.rs", "State", "state/x/terraform.tfstate"),
    ("handlers/state.rs", "State", "provisioner agenda"),
    ("handlers/tick.rs", "Tick", "tick agenda"),
    // The simulation holds the transition to these two shapes.
    ("runs/backend.rs", MOVERS, "run stage#r lock slots#x audit agenda | run stage#r lock -lock slots#x -slots#x agenda"),
    ("aws/codebuild.rs", LAUNCHERS, "runners/x/x"),
    ("control/mod.rs", "Publish", "revisions/x/1/x outputs/r/s/x/x"),
    ("control/mod.rs", "Plan", "state/x/terraform.tfstate"),
    ("runs/drift.rs", "Finish", "provisioner agenda"),
    ("fleet/health.rs", "Dispatcher", "runs#x"),
    ("fleet/health.rs", "Finish Dispatcher", "provisioner"),
    ("fleet/identifiers.rs", "State", "runs/r/s/x/summary"),
    ("fleet/identifiers.rs", "State", "state/x/terraform.tfstate"),
    ("fleet/identifiers.rs", "State", "state/x/workspaces/w/state/x/terraform.tfstate"),
    ("fleet/identifiers.rs", "State", "revision#x"),
    ("fleet/identifiers.rs", "State", "-revision#x"),
    ("fleet/identifiers.rs", "State", "provisioner agenda"),
    ("runs/launch.rs", "Plan Script Rollback", "runs/r/s/x/order-x"),
    ("control/outbox.rs", DELIVERERS, "agenda"),
    ("control/outbox.rs", DELIVERERS, "agenda -agenda"),
    ("provisioners/parameters.rs", DELIVERERS, "provisioner"),
    ("control/project.rs", "Api Dispatcher", "audit"),
    ("provisioners/publication.rs", DELIVERERS, "provisioner"),
    ("provisioners/publication.rs", "Publish State", "outputs/r/s/x/values/x.json"),
    ("provisioners/publication.rs", "Publish State", "outputs/r/s/x/sealed-x"),
    ("runs/rechecks.rs", "Plan", "runs/r/s/x/order-x"),
    ("registry/register.rs", "Api Dispatcher", "provisioner agenda"),
    ("registry/register.rs", "Api Dispatcher", "provisioner"),
    ("registry/register.rs", "Api Dispatcher", "pipeline version#x audit"),
    ("registry/register.rs", "Api Dispatcher", "pipelines/x/x.json"),
    ("registry/register.rs", "Api Dispatcher", "pipelines/x/x.json"),
    ("runs/start.rs", "Api Dispatcher", "runs/r/spec.json"),
    ("runs/start.rs", "Api Dispatcher", "run receipt#x audit agenda"),
    ("runs/start.rs", "Dispatcher", "run agenda"),
    ("runs/states.rs", "Apply Publish", "backend provisioner"),
    ("registry/surveys.rs", "Dispatcher", "branch"),
    ("registry/surveys.rs", "Dispatcher", "branch"),
    ("fleet/sync.rs", "Api Dispatcher", "-pipeline"),
    ("fleet/sync.rs", "Dispatcher", "repository"),
    ("fleet/sync.rs", "Dispatcher", "pipeline"),
    ("runs/ticket_uses.rs", "Tick", "ticket"),
    ("toolchain/tools.rs", "Plan Script Rollback Dispatcher", "toolchain/releases/x/x.json"),
    ("toolchain/tools.rs", "Plan Script Rollback Dispatcher", "toolchain/downloads/x"),
];

/// It writes to the issuer's bucket, whose journey has no other way.
const OF_ANOTHER_BUCKET: &str = "access/issuer.rs";

const CALLS_THAT_WRITE: [&str; 10] = [
    "records.commit(",
    "records.change(",
    "records.replace(",
    "records.append(",
    "objects.put",
    "objects.copy(",
    "objects.upload(",
    "objects.link_to_put(",
    "control.seal(",
    "self.seal(",
];

fn allows(role: &Role, target: &str, together: &[&str]) -> bool {
    let partitions = together
        .iter()
        .map(|key| key.trim_start_matches('-').to_owned());
    role.allows(&match target {
        key if key.contains('/') => Access::to_object("s3:PutObject", key),
        key if key.starts_with('-') => Access::to_table("dynamodb:DeleteItem", partitions),
        _ => Access::to_table("dynamodb:PutItem", partitions),
    })
}

#[test]
fn each_role_may_make_every_write_of_its_function() {
    let mut refused = Vec::new();
    for (file, names, writes) in WRITES {
        for name in names.split(' ') {
            for write in writes.split(" | ") {
                let targets: Vec<&str> = write.split(' ').collect();
                if !targets
                    .iter()
                    .all(|target| allows(role(&format!("{name}Role")), target, &targets))
                {
                    refused.push(format!("{name}Role may not write `{write}`, in {file}"));
                }
            }
        }
    }
    assert_eq!(refused, [""; 0]);
    assert!(roles().all(|role| !allows(role, "-audit", &["-audit"])));
}

#[test]
fn every_place_that_writes_has_a_row() {
    let folder = Path::new(TOP).join("functions/src");
    let files = WalkDir::new(&folder)
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    let mut wrong = Vec::new();
    for path in files.filter(|path| path.is_file() && !path.ends_with(OF_ANOTHER_BUCKET)) {
        let code: String = fs::read_to_string(&path)
            .unwrap()
            .split_whitespace()
            .collect();
        let places: usize = CALLS_THAT_WRITE
            .iter()
            .map(|call| code.matches(call).count())
            .sum();
        let name = path.strip_prefix(&folder).unwrap().to_str().unwrap();
        let rows = WRITES.iter().filter(|(file, ..)| *file == name).count();
        if places != rows {
            wrong.push(format!(
                "{name} writes in {places} places, and has {rows} rows"
            ));
        }
    }
    assert_eq!(wrong, [""; 0]);
}
