//! Where things are kept in the bucket, in Parameter Store and in Secrets Manager. The template's policies say the same.

use plangate_base::{Digest, PipelineName, ProvisionerId, RunId, StepKey, Workspace};

use crate::report::Artefact;

pub fn source(digest: &Digest) -> String {
    format!("sources/{}.tar.zst", digest.hex())
}

pub const TOOLCHAIN: &str = "toolchain/";

pub fn tool(digest: &Digest) -> String {
    format!("{TOOLCHAIN}{}.tar.zst", digest.hex())
}

/// A file as it was published, by its digest.
pub fn download(digest: &Digest) -> String {
    format!("{TOOLCHAIN}downloads/{}", digest.hex())
}

/// The digest that a version of an engine had when it was first fetched.
pub fn release(name: &str, version: &str) -> String {
    format!("{TOOLCHAIN}releases/{name}/{version}.json")
}

/// The folder that holds one build of this executable, for CodeBuild.
pub fn runner(digest: &Digest) -> String {
    format!("runners/{}/", digest.hex())
}

/// A provider that the provisioner has downloaded, by the digest of its entry in the lock file.
pub fn provider(provisioner: &ProvisionerId, entry: &Digest) -> String {
    format!("cache/{provisioner}/{}", entry.hex())
}

pub fn definition(pipeline: &PipelineName, digest: &Digest) -> String {
    format!("pipelines/{pipeline}/{}.json", digest.hex())
}

pub fn configuration(digest: &Digest) -> String {
    format!("project/{}.json", digest.hex())
}

pub fn spec(run: &RunId) -> String {
    format!("runs/{run}/spec.json")
}

/// What a step leaves for the record.
pub fn step(step: &StepKey) -> String {
    format!("runs/{step}/")
}

/// The large parts of a plan, which expire.
pub fn plan(step: &StepKey) -> String {
    format!("plans/{step}/")
}

pub fn artefact(key: &StepKey, artefact: Artefact) -> String {
    match artefact {
        Artefact::Plan
        | Artefact::Source
        | Artefact::PlanJson
        | Artefact::Moved
        | Artefact::PlannedOutputs
        | Artefact::OwnState
        | Artefact::PulledState
        | Artefact::PulledAddresses
        | Artefact::ExportJson
        | Artefact::ExportText => format!("{}{artefact}", plan(key)),
        _ => format!("{}{artefact}", step(key)),
    }
}

pub fn log(key: &StepKey) -> String {
    format!("{}log/", step(key))
}

pub fn revisions(provisioner: &ProvisionerId) -> String {
    format!("revisions/{provisioner}/")
}

pub fn revision(provisioner: &ProvisionerId, number: u32) -> String {
    format!("{}{number}/", revisions(provisioner))
}

/// The list of the objects in a provisioner's state.
pub fn objects(provisioner: &ProvisionerId, digest: &Digest) -> String {
    format!("{}objects-{}", revisions(provisioner), digest.hex())
}

pub fn outputs(step: &StepKey) -> String {
    format!("outputs/{step}/")
}

/// One output that is too large to pass by value.
pub fn output(step: &StepKey, name: &str) -> String {
    format!("{}values/{}.json", outputs(step), plain(name))
}

pub const STATES: &str = "state/";

/// Everything that is a provisioner's state, or a copy of it.
pub fn states(provisioner: &ProvisionerId) -> String {
    format!("{STATES}{provisioner}/")
}

/// A state file on its way in. These expire. Its digest is on the run's record, so only its uploader can name it by that.
pub fn pushed_state(uploader: &str, digest: &Digest) -> String {
    format!(
        "pushed/{}/{}.tfstate",
        Digest::of(uploader).hex(),
        digest.hex()
    )
}

pub fn snapshots(provisioner: &ProvisionerId) -> String {
    format!("{}snapshots/", states(provisioner))
}

/// The moments at which an apply copies a state.
pub const MOMENTS: [&str; 3] = ["before", "after", "errored"];

pub fn snapshot(provisioner: &ProvisionerId, step: &StepKey, moment: &str) -> String {
    format!("{}{}", snapshots(provisioner), snapshot_name(step, moment))
}

/// What `plangate state versions` calls a snapshot.
pub fn snapshot_name(step: &StepKey, moment: &str) -> String {
    format!("{}.{}.{}.{moment}", step.run, step.stage, step.step)
}

pub fn resource_outcomes(key: &StepKey, digest: &Digest) -> String {
    format!("{}fates-{}", step(key), digest.hex())
}

pub fn unrecorded(key: &StepKey, digest: &Digest) -> String {
    format!("{}unrecorded-{}", step(key), digest.hex())
}

/// The s3 backend's `workspace_key_prefix`.
pub fn workspaces(provisioner: &ProvisionerId) -> String {
    format!("{}workspaces", states(provisioner))
}

/// The s3 backend's `key`.
pub fn state_key(provisioner: &ProvisionerId) -> String {
    format!("{}terraform.tfstate", states(provisioner))
}

/// Where the s3 backend keeps a workspace's state, given those two.
pub fn state(provisioner: &ProvisionerId, workspace: &Workspace) -> String {
    if workspace.is_default() {
        state_key(provisioner)
    } else {
        format!(
            "{}/{workspace}/{}",
            workspaces(provisioner),
            state_key(provisioner)
        )
    }
}

pub fn parameters(stack: &str, provisioner: &ProvisionerId) -> String {
    format!("/{stack}/outputs/{provisioner}")
}

pub fn parameter(stack: &str, provisioner: &ProvisionerId, output: &str) -> String {
    format!("{}/{}", parameters(stack, provisioner), plain(output))
}

pub fn secret(stack: &str, name: &str) -> String {
    format!("{stack}/secrets/{name}")
}

/// An output's name may hold any letter, but no dot, so a dot can escape the bytes that SSM refuses.
fn plain(name: &str) -> String {
    let escape = |byte: u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'-' => char::from(byte).to_string(),
        _ => format!(".{byte:02x}"),
    };
    name.bytes().map(escape).collect()
}

/// The state of a step that its stage's item has no room for. No job can write here.
pub fn step_record(run: &RunId, digest: &Digest) -> String {
    format!("records/{run}/{}.json", digest.hex())
}

/// The record of a pull request that is too large for the table. No run has this name.
pub fn pull_request_record(nonce: &str) -> String {
    format!("records/pull-requests/{nonce}.json")
}
