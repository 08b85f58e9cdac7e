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
/// A `|` separates writes that are never made together. Any change to a provisioner may bring messages, in `agenda`.
#[rustfmt::skip]
const WRITES: &[(&str, &str, &str)] = &[
    ("aws/codebuild.rs", LAUNCHERS, "runners/x/x"),
    ("control/mod.rs", "Publish", "revisions/x/1/x outputs/r/s/x/x"),
    ("control/mod.rs", "Plan", "state/x/terraform.tfstate"),
    ("control/outbox.rs", DELIVERERS, "agenda -agenda"),
    ("control/outbox.rs", DELIVERERS, "agenda -agenda"),
    ("control/project.rs", "Api Decide Dispatcher", "audit"),
    ("fleet/health.rs", "Dispatcher", "runs#x"),
    ("fleet/health.rs", "Finish Dispatcher", "provisioner agenda"),
    ("fleet/health.rs", "Dispatcher", "provisioner agenda"),
    ("fleet/identifiers.rs", "State", "provisioner agenda"),
    ("fleet/identifiers.rs", "State", "state/x/workspaces/w/state/x/terraform.tfstate"),
    ("fleet/identifiers.rs", "State", "revision#x"),
    ("fleet/identifiers.rs", "State", "provisioner agenda"),
    ("fleet/identifiers.rs", "State", "-revision#x"),
    ("fleet/identifiers.rs", "State", "state/x/terraform.tfstate"),
    ("fleet/identifiers.rs", "State", "provisioner contents agenda"),
    ("fleet/polls.rs", "Dispatcher", "agenda"),
    ("fleet/polls.rs", "Dispatcher", "followed"),
    ("fleet/readers.rs", "Dispatcher", "provisioner agenda"),
    ("fleet/reconcile.rs", "Dispatcher", "provisioner agenda"),
    ("fleet/scans.rs", "Dispatcher", "-followed"),
    ("fleet/scans.rs", "Dispatcher", "agenda"),
    ("fleet/scans.rs", "Dispatcher", "provisioner agenda"),
    ("fleet/scans.rs", "Dispatcher", "followed agenda"),
    ("fleet/sync.rs", "Dispatcher", "repository"),
    ("fleet/sync.rs", "Dispatcher", "pipeline"),
    ("handlers/api/admin.rs", "Api", "settings audit agenda"),
    ("handlers/api/admin.rs", "Api", "project/x.json"),
    ("handlers/api/branches.rs", "Api", "audit agenda"),
    ("handlers/api/expiries.rs", "Api", "provisioner agenda audit"),
    ("handlers/api/states.rs", "Api", "provisioner agenda audit"),
    ("handlers/api/holds.rs", "Api", "provisioner agenda audit"),
    ("handlers/api/holds.rs", "Api", "provisioner agenda audit"),
    ("handlers/api/repositories.rs", "Api", "repository audit agenda"),
    ("handlers/api/uploads.rs", "Api", "settings audit"),
    ("handlers/api/uploads.rs", "Api", "sources/x toolchain/x pushed/x/x"),
    ("handlers/api/waivers.rs", "Api", "provisioner agenda audit"),
    ("handlers/api/waivers.rs", "Api", "provisioner agenda audit"),
    ("handlers/apply.rs", "Apply", "provisioner agenda"),
    ("handlers/apply.rs", "Apply", "provisioner agenda"),
    ("handlers/apply.rs", "Apply", "provisioner agenda"),
    ("handlers/dispatcher/expiries.rs", "Dispatcher", "provisioner agenda"),
    ("handlers/dispatcher/expiries.rs", "Dispatcher", "provisioner agenda"),
    ("handlers/backfill.rs", "Backfill", "contents"),
    ("handlers/dispatcher/drift_notices.rs", "Dispatcher", "agenda#drift agenda"),
    ("handlers/dispatcher/drift_notices.rs", "Dispatcher", "agenda#drift agenda"),
    ("handlers/dispatcher/drift_notices.rs", "Dispatcher", "agenda#drift agenda"),
    ("handlers/dispatcher/mod.rs", "Dispatcher", "audit"),
    ("handlers/dispatcher/mod.rs", "Dispatcher", "agenda"),
    ("handlers/dispatcher/pull_requests/holds.rs", "Dispatcher", "provisioner agenda audit"),
    ("handlers/dispatcher/pull_requests/previews.rs", "Dispatcher", "provisioner agenda"),
    ("handlers/hook.rs", "Hook", "webhook"),
    ("handlers/hook.rs", "Hook", "webhook#x"),
    ("handlers/hook.rs", "Hook", "delivery#x agenda"),
    ("handlers/publish/failed.rs", "Publish", "runs/r/s/x/fates-x"),
    ("handlers/publish/failed.rs", "Publish", "runs/r/s/x/unrecorded-x"),
    ("handlers/publish/revision.rs", "Publish", "provisioner contents agenda revision#x -revision#x"),
    ("handlers/publish/revision.rs", "Publish", "revisions/x/1/x"),
    ("handlers/publish/revision.rs", "Publish", "revisions/x/1/footprint-x"),
    ("handlers/selftest.rs", "Selftest", "selftest"),
    ("handlers/selftest.rs", "Selftest", "-revision#plangate-selftest-x"),
    ("handlers/selftest.rs", "Selftest", "-contents"),
    ("handlers/selftest.rs", "Selftest", "-selftest"),
    ("handlers/selftest.rs", "Selftest", "-provisioner"),
    ("handlers/state.rs", "State", "state/x/terraform.tfstate"),
    ("handlers/state.rs", "State", "provisioner contents agenda"),
    ("handlers/tick.rs", "Tick", "tick agenda"),
    ("handlers/watch.rs", "Broker", "agenda"),
    ("provisioners/comparisons.rs", "State", "runs/r/s/x/summary"),
    ("provisioners/contents.rs", "Publish State Backfill", "revisions/x/objects-x"),
    ("provisioners/parameters.rs", DELIVERERS, "provisioner agenda"),
    ("provisioners/publication.rs", DELIVERERS, "provisioner agenda"),
    ("provisioners/publication.rs", "Publish State", "outputs/r/s/x/values/x.json"),
    ("provisioners/publication.rs", "Publish State", "outputs/r/s/x/sealed-x"),
    ("registry/claims.rs", "Api Dispatcher", "provisioner agenda"),
    ("registry/claims.rs", "Dispatcher", "provisioner agenda"),
    ("registry/definitions.rs", "Api Dispatcher", "pipelines/x/x.json"),
    ("registry/register.rs", "Api Dispatcher", "pipelines/x/x.json"),
    ("registry/register.rs", "Api Dispatcher", "pipeline version#x audit provisioner agenda"),
    ("registry/register.rs", "Api Dispatcher", "audit agenda"),
    ("registry/register.rs", "Api Dispatcher", "provisioner agenda"),
    ("registry/register.rs", "Api Dispatcher", "-pipeline"),
    ("registry/register.rs", "Api Dispatcher", "agenda"),
    // The simulation holds the transition to these two shapes.
    ("runs/backend.rs", MOVERS, "run stage#r lock slots#x audit agenda | run stage#r lock -lock slots#x -slots#x agenda"),
    ("runs/drift.rs", "Finish", "provisioner agenda"),
    ("runs/group_decisions.rs", "Api", "audit agenda"),
    ("runs/launch.rs", "Plan Script Rollback", "runs/r/s/x/order-x"),
    ("runs/rechecks.rs", "Plan", "runs/r/s/x/order-x"),
    ("runs/start.rs", "Api Dispatcher", "runs/r/spec.json"),
    ("runs/start.rs", "Api Dispatcher", "run receipt#x audit agenda"),
    ("runs/states.rs", "Apply Publish", "backend provisioner agenda"),
    ("runs/pull_requests.rs", "Dispatcher", "records/pull-requests/x"),
    ("runs/pull_requests.rs", "Dispatcher", "thread"),
    ("runs/ticket_uses.rs", "Tick", "ticket"),
    ("toolchain/tools.rs", "Plan Script Rollback Dispatcher", "toolchain/releases/x/x.json"),
    ("toolchain/tools.rs", "Plan Script Rollback Dispatcher", "toolchain/downloads/x"),
];

/// The first writes to the issuer's bucket, whose journey has no other way. The others define the calls below.
const LEFT_OUT: [&str; 3] = [
    "access/issuer.rs",
    "control/transaction.rs",
    "provisioners/records.rs",
];

const CALLS_THAT_WRITE: [&str; 16] = [
    "transaction.commit(",
    "control.change(",
    "self.change(",
    "control.update(",
    "self.update(",
    "control.erase::<",
    "control.write(",
    "self.write(",
    "control.send(",
    "change_provisioners(",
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
    let is_left_out = |path: &Path| LEFT_OUT.iter().any(|name| path.ends_with(name));
    for path in files.filter(|path| path.is_file() && !is_left_out(path)) {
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
