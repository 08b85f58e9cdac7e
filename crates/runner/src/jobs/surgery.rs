//! Plans that change only the state. The engine edits a copy, and that copy is the plan.

use std::{collections::BTreeSet, fs};

use anyhow::Result;
use plangate_base::text::hcl_string;
use plangate_plan::{changes::PlannedChanges, state::StateFile, summary::Effect};
use plangate_spec::{job::PlanJobSpec, report::Artefact, surgery::Surgery};
use serde_json::{Value, json};

use crate::{engine::Engine, sandbox::files::replace, session::job::Job};

const STATE: &str = "terraform.tfstate";
const MOVED: &str = "moved.tfstate";

/// An import is an ordinary plan, with one more block.
pub fn add_import(engine: &Engine, job_spec: &PlanJobSpec) -> Result<()> {
    let Some(Surgery::Import { address, id }) = &job_spec.surgery else {
        return Ok(());
    };
    let block = format!(
        "import {{\n  to = {address}\n  id = {}\n}}\n",
        hcl_string(id)
    );
    replace(&engine.module.join("plangate_import.tf"), &block)
}

/// What an import would do besides importing.
pub fn hazards(job_spec: &PlanJobSpec, planned: &PlannedChanges) -> Vec<String> {
    let others = planned
        .changes
        .iter()
        .filter(|change| change.effect != Effect::Import);
    let is_import = matches!(job_spec.surgery, Some(Surgery::Import { .. }));
    others
        .filter(|_| is_import)
        .map(|change| format!("besides the import, it would change {}", change.address))
        .collect()
}

/// Leaves the new state as the plan's file, and returns the changes as the engine's JSON would have them.
pub async fn plan(
    job: &mut Job,
    engine: &Engine,
    job_spec: &PlanJobSpec,
    surgery: &Surgery,
    bytes: Vec<u8>,
) -> Result<Value> {
    let before = StateFile::parse(&bytes)?;
    let folder = engine.folders.private("surgery");
    fs::create_dir(&folder)?;
    if !bytes.trim_ascii().is_empty() {
        fs::write(folder.join(STATE), &bytes)?;
    }
    match (surgery, &job_spec.arriving) {
        (Surgery::Remove { addresses }, _) => {
            // One that matches nothing is an error only if it stands alone.
            for address in addresses {
                engine.edit_state(&folder, &["rm", address]).await?;
            }
        }
        (
            Surgery::Move {
                from,
                to,
                into: None,
            },
            _,
        ) => engine.edit_state(&folder, &["mv", from, to]).await?,
        (Surgery::Move { from, to, .. }, None) => {
            engine
                .edit_state(&folder, &["mv", &format!("-state-out={MOVED}"), from, to])
                .await?;
            job.save(Artefact::Moved, &fs::read_to_string(folder.join(MOVED))?)
                .await?;
        }
        (Surgery::Move { to, .. }, Some(arriving)) => {
            // A move that was cut off has brought them already.
            let held = before.inventory();
            let coming = StateFile::parse(arriving.as_bytes())?.inventory();
            if coming.is_empty()
                || coming
                    .iter()
                    .any(|(address, id)| held.get(address) != Some(id))
            {
                fs::write(folder.join(MOVED), arriving)?;
                let files = [format!("-state={MOVED}"), format!("-state-out={STATE}")];
                engine
                    .edit_state(&folder, &["mv", &files[0], &files[1], to, to])
                    .await?;
            }
        }
        (Surgery::Read | Surgery::Import { .. }, _) => {
            job.send_bytes(
                Artefact::PulledAddresses,
                serde_json::to_vec(&before.addresses())?,
            );
            // The engine has decrypted it, and the copy would not be sealed.
            if !engine.encrypts_state {
                job.send_bytes(Artefact::PulledState, bytes);
            }
        }
    }
    let edited = fs::read(folder.join(STATE)).unwrap_or_default();
    let after = StateFile::parse(&edited)?;
    fs::write(engine.plan_file(), edited)?;
    Ok(json!({"format_version": "1.2", "resource_changes": changes(surgery, &before, &after)}))
}

fn changes(surgery: &Surgery, before: &StateFile, after: &StateFile) -> Vec<Value> {
    let [before, after] = [before, after].map(|state| BTreeSet::from_iter(state.addresses()));
    let (gone, new) = (before.difference(&after), after.difference(&before));
    if matches!(surgery, Surgery::Move { into: None, .. }) {
        // A move changes only the start of each address, so the two lists are in the same order.
        let moved =
            |(from, to): (&String, &String)| change(to, Some(from), json!({"actions": ["no-op"]}));
        return gone.zip(new).map(moved).collect();
    }
    let forgotten = gone.map(|address| change(address, None, json!({"actions": ["forget"]})));
    forgotten
        .chain(new.map(|address| {
            change(
                address,
                None,
                json!({"actions": ["no-op"], "importing": {}}),
            )
        }))
        .collect()
}

fn change(address: &str, previous: Option<&String>, change: Value) -> Value {
    let plain = plangate_plan::address::without_keys(address);
    let mut names = plain.rsplit('.');
    let (name, kind) = (names.next(), names.next());
    let mode = if names.next() == Some("data") {
        "data"
    } else {
        "managed"
    };
    json!({"address": address, "previous_address": previous, "mode": mode, "type": kind, "name": name, "change": change})
}
