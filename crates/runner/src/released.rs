//! What released formats stored still opens whole. `tests/released` holds the samples.
//!
//! It is tested here because a sealed plan's insides are the runner's own.

use std::{
    collections::BTreeSet,
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use plangate_base::{Digest, RunId, sealed::DataKey};
use plangate_expression::Outputs;
use plangate_fleet::{
    branch::webhooks::{LastDelivery, LastRefusal},
    provisioner::{Provisioner, revision::Revision},
    pull_request::PullRequestState,
    registry::{
        registration::{PipelineVersion, Registration},
        repository::Synced,
    },
};
use plangate_pipeline::{
    definition::Definition,
    file,
    project::{Configuration, InForce},
};
use plangate_plan::{
    changes::{PlannedChanges, Unrecorded},
    resource_outcomes::ResourceOutcomes,
    state::Inventory,
    state::StateFile,
    summary::Summary,
};
use plangate_run::{
    machine::stage::{
        format1::StageFormat1,
        item::{Overflow, StageItem},
    },
    records::{
        audit::AuditEntry,
        issuer::Published,
        outbox::Message,
        queue::Queue,
        run::{Run, StageReport},
        slots::SlotEntry,
    },
    steps::Progress,
};
use plangate_spec::{
    RunSpec, StageSpec,
    job::{PlanJobSpec, ScriptJobSpec},
    layout,
    protocol::Chunk,
    report::{JobReport, PolicyInput},
    toolchain::Toolchain,
};
use plangate_store::{
    StoredStage, decode,
    schema::{Delivery, Heard, Key, Receipt, Record, RunOf, Tick},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::{jobs::recover::Start, sandbox::bundle::Manifest};

const FORMAT_1: Samples = Samples("format-1");
const FORMAT_3: Samples = Samples("format-3");

/// What one release stored, by its folder.
#[derive(Clone, Copy)]
struct Samples(&'static str);

impl Samples {
    fn path(self, name: &str) -> PathBuf {
        let released = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/released");
        released.join(self.0).join("stored").join(name)
    }

    fn read_json<T: DeserializeOwned>(self, name: &str) -> T {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }

    fn object(self, key: &str) -> std::io::Result<Vec<u8>> {
        fs::read(self.path("bucket").join(key))
    }

    /// Format 1 has one spec of each shape. Those that it left out are of the scenario's own pipeline.
    fn spec_of(self, run: &RunId) -> RunSpec {
        if let Ok(bytes) = self.object(&layout::spec(run)) {
            return decode(&bytes).unwrap();
        }
        let mut definitions = fs::read_dir(self.path("bucket/pipelines/released")).unwrap();
        let file = definitions.next().unwrap().unwrap().path();
        let definition: Definition = decode(&fs::read(file).unwrap()).unwrap();
        let (checked, _) = file::check(&definition.text, &|_| true).unwrap();
        checked.sample
    }
}

/// Hints for what plangate no longer does. Nothing is lost with them.
const RETIRED: [&str; 7] = [
    "archives",
    "busy_until",
    "has_small_checks",
    "is_small",
    "needs_protocol_3",
    "next_look",
    "peak_megabytes",
];

/// Keys may have been added since. Nothing may be lost or changed.
fn assert_kept(old: &Value, new: &Value, place: &str) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for (key, value) in old
                .iter()
                .filter(|(key, _)| !RETIRED.contains(&key.as_str()))
            {
                let kept = new
                    .get(key)
                    .unwrap_or_else(|| panic!("{place}.{key} is lost"));
                assert_kept(value, kept, &format!("{place}.{key}"));
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                assert_kept(old, new, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(old, new, "{place}"),
    }
}

fn document<T: Serialize + DeserializeOwned>(bytes: &[u8], place: &str) -> T {
    let opened: T = decode(bytes).unwrap_or_else(|error| panic!("{place}: {error:#}"));
    let old: Value = decode(bytes).unwrap();
    assert_kept(&old, &serde_json::to_value(&opened).unwrap(), place);
    opened
}

/// Returns its kind.
fn record<T: Record>(item: &Value) -> &'static str {
    let field = |name: &str| item[name]["S"].as_str().unwrap();
    let place = format!("{} {}", field("pk"), field("sk"));
    let record: T = document(field("body").as_bytes(), &place);
    assert_eq!(
        record.key().to_string(),
        place,
        "it would be looked for under another key"
    );
    std::any::type_name::<T>()
}

fn stage(samples: Samples, item: &Value) {
    let field = |name: &str| item[name]["S"].as_str().unwrap();
    let (body, place) = (field("body"), format!("{} {}", field("pk"), field("sk")));
    let stored = StoredStage::decode(body).unwrap();
    let key = stored.key().clone();
    assert_eq!(
        Key::stage(&key).to_string(),
        place,
        "it would be looked for under another key"
    );
    let run = samples.spec_of(&key.run);
    let spec = run.stage(&key.stage).unwrap();
    let item = match stored {
        StoredStage::Format1(stored) => return stage_of_format_1(stored, spec, body, &place),
        StoredStage::Item(item) => item,
    };
    let fetch = |digest: Digest| {
        let bytes = samples.object(&layout::step_record(&key.run, &digest));
        (digest, String::from_utf8(bytes.unwrap()).unwrap().into())
    };
    let overflow: Overflow = item.in_bucket().map(fetch).collect();
    let (again, overflow_again) = StageItem::of(&item.open(spec, &overflow).unwrap()).unwrap();
    let old: Value = serde_json::from_str(body).unwrap();
    assert_kept(&old["value"], &serde_json::to_value(again).unwrap(), &place);
    assert_eq!(overflow_again, overflow, "{place}");
}

/// A stage is stored in another shape now, so each value of the old one is looked for where it is read.
fn stage_of_format_1(stored: StageFormat1, spec: &StageSpec, body: &str, place: &str) {
    let migrated = stored.open(spec);
    let (new_item, overflow) = StageItem::of(&migrated).unwrap();
    let stage = new_item.open(spec, &overflow).unwrap();
    assert_eq!(stage, migrated);

    let mut old: Value = decode(body.as_bytes()).unwrap();
    let mut steps = Vec::new();
    for ((step, written), old) in stage
        .steps
        .iter()
        .zip(&spec.steps)
        .zip(old["steps"].as_array_mut().unwrap())
    {
        let attempt = step.active().map(|active| &active.attempt);
        let recovery = match step.progress() {
            Some(Progress::Apply(apply)) => apply.recovery.as_ref(),
            _ => None,
        };
        // Nothing reads the clock of a step that has ended.
        if step.ended().is_some() {
            old.as_object_mut()
                .unwrap()
                .retain(|key, _| key != "deadline" && key != "timeout");
        }
        let applied = step.applied().cloned().unwrap_or_default();
        steps.push(json!({
            "id": step.id, "kind": step.kind, "provisioner": step.provisioner, "on_failure": step.on_failure, "undoes": step.undoes,
            "timeout": attempt.map_or(written.timeout, |attempt| attempt.timeout), "deadline": attempt.and_then(|attempt| attempt.deadline),
            "status": step.status(), "started_at": step.started_at(), "ended_at": step.ended_at(), "stop": step.stop(),
            "error": step.error(), "note": step.note(), "waived": step.is_waived(), "job": step.job(), "planned": step.planned(),
            "recovering": recovery.map(|recovery| &recovery.failure), "approval": step.approval(), "deployment": step.deployment(),
            "outputs": step.outputs(), "revision": applied.revision, "changed_outputs": applied.changed_outputs, "unrecorded": applied.unrecorded,
        }));
    }
    let new = json!({
        "key": stage.key, "status": stage.status, "preview": stage.preview, "check": spec.check.is_some(), "steps": steps,
        "failure": stage.failure, "stopped": stage.stopped, "broken": stage.lock_broken, "cursor": stage.cursor,
    });
    assert_kept(&old, &new, place);
}

/// Returns the kinds of its items.
fn open_items(samples: Samples) -> BTreeSet<&'static str> {
    let open = |item: &Value| {
        let partition: Vec<&str> = item["pk"]["S"].as_str().unwrap().split('#').collect();
        match (&partition[..], item["sk"]["S"].as_str().unwrap()) {
            (["agenda"], _) => record::<Message>(item),
            (["audit"], _) => record::<AuditEntry>(item),
            // They were a lease, and a hint of which run a push had started. Nothing reads them.
            (["branch"], _) => "Retired",
            (["delivery", _], _) => record::<Delivery>(item),
            (["lock" | "slots"], _) => record::<Queue>(item),
            (["pipeline"], _) => record::<Registration>(item),
            (["provisioner"], _) => record::<Provisioner>(item),
            (["receipt", _], _) => record::<Receipt>(item),
            (["repository"], _) => record::<Synced>(item),
            (["revision", _], _) => record::<Revision>(item),
            (["run"], _) => record::<Run>(item),
            (["runs", _], _) => record::<RunOf>(item),
            (["selftest"], _) => record::<Heard>(item),
            (["settings"], "project") => record::<InForce>(item),
            (["settings"], "toolchain") => record::<Toolchain>(item),
            (["slots", ..], _) => record::<SlotEntry>(item),
            (["stage", _, "reports"], _) => record::<StageReport>(item),
            (["stage", _], _) => {
                stage(samples, item);
                "Stage"
            }
            (["thread"], _) => record::<PullRequestState>(item),
            (["tick"], _) => record::<Tick>(item),
            (["version", _], _) => record::<PipelineVersion>(item),
            (["webhook"], _) => record::<LastRefusal>(item),
            (["webhook", _], _) => record::<LastDelivery>(item),
            other => panic!("nothing opens the item {other:?}"),
        }
    };
    let items: Vec<Value> = samples.read_json("items.json");
    items.iter().map(open).collect()
}

#[test]
fn every_kind_of_table_item_opens_whole_under_its_key() {
    assert_eq!(open_items(FORMAT_1).len(), 13);
    assert_eq!(open_items(FORMAT_3).len(), 23);
}

#[test]
fn the_issuers_keys_open_whole() {
    let bytes = fs::read(FORMAT_3.path("published.json")).unwrap();
    assert_eq!(
        document::<Published>(&bytes, "published.json").keys.len(),
        1
    );
}

/// The content of a sealed object, under whichever captured key opens it.
fn unseal(object: &str, sealed: &[u8], keys: &[DataKey]) -> Vec<u8> {
    let open = |key: &DataKey| {
        let mut content = Vec::new();
        plangate_seal::open(key, object, &mut &*sealed)
            .ok()?
            .read_to_end(&mut content)
            .ok()?;
        Some(content)
    };
    keys.iter()
        .find_map(open)
        .unwrap_or_else(|| panic!("no key opens {object}"))
}

fn unpacked(mut archive: impl Read) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    plangate_seal::archive::unpack(&mut archive, folder.path()).unwrap();
    folder
}

fn assert_has_configuration(folder: &Path) {
    assert!(
        WalkDir::new(folder)
            .into_iter()
            .flatten()
            .any(|entry| entry.file_name() == "main.tf")
    );
}

fn sealed_plan(archive: &[u8]) {
    let folder = unpacked(archive);
    let manifest = fs::read(folder.path().join("manifest.json")).unwrap();
    let opened: Manifest = serde_json::from_slice(&manifest).unwrap();
    let old = serde_json::from_slice(&manifest).unwrap();
    assert_kept(&old, &serde_json::to_value(opened).unwrap(), "manifest");
    assert_has_configuration(&folder.path().join("source"));
}

/// Returns the top folders of its objects.
fn open_objects(samples: Samples) -> BTreeSet<String> {
    let keys: Vec<DataKey> = samples.read_json("keys.json");
    let bucket = samples.path("bucket");
    let mut kinds = BTreeSet::new();
    for file in WalkDir::new(&bucket)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file())
    {
        let key = file.path().strip_prefix(&bucket).unwrap().to_str().unwrap();
        let mut bytes = fs::read(file.path()).unwrap();
        if bytes.starts_with(b"PGSEAL") {
            bytes = unseal(key, &bytes, &keys);
        }
        let top = key.split('/').next().unwrap();
        let name = key.rsplit('/').next().unwrap().split('-').next().unwrap();
        kinds.insert(top.to_owned());
        match (top, name) {
            ("pipelines", _) => _ = document::<Definition>(&bytes, key),
            ("toolchain", _) => _ = document::<Digest>(&bytes, key),
            ("project", _) => _ = document::<Configuration>(&bytes, key),
            ("state" | "pushed", _) => _ = StateFile::parse(&bytes).unwrap(),
            ("sources", _) => {
                let archive = plangate_seal::decompress(Box::new(bytes.as_slice())).unwrap();
                assert_has_configuration(unpacked(archive).path());
            }
            // They are opened with their stages.
            ("records", _) => {}
            (_, "pulled_state") => _ = StateFile::parse(&bytes).unwrap(),
            (_, "report") => _ = document::<JobReport>(&bytes, key),
            (_, "fates") => _ = document::<ResourceOutcomes>(&bytes, key),
            (_, "spec.json") => _ = document::<RunSpec>(&bytes, key),
            (_, "order") if key.contains("/script/") => _ = document::<ScriptJobSpec>(&bytes, key),
            (_, "order") => _ = document::<PlanJobSpec>(&bytes, key),
            (_, "plan") => sealed_plan(&bytes),
            (_, "source") => assert_has_configuration(unpacked(bytes.as_slice()).path()),
            (_, "plan_json") => _ = document::<PolicyInput>(&bytes, key),
            (_, "summary") => _ = document::<Summary>(&bytes, key),
            (_, "footprint") => _ = document::<PlannedChanges>(&bytes, key),
            (_, "outputs" | "sealed") => _ = document::<Outputs>(&bytes, key),
            (_, "start") => _ = document::<Start>(&bytes, key),
            (_, "inventory") => _ = document::<Inventory>(&bytes, key),
            (_, "unrecorded") => _ = document::<Vec<Unrecorded>>(&bytes, key),
            _ if key.contains("/log/") => _ = document::<Chunk>(&bytes, key),
            // These are handed to users as they are.
            (_, "export_json" | "export_text" | "pulled_addresses") | ("outputs", _) => {}
            _ => panic!("nothing opens {key}"),
        }
    }
    kinds
}

#[test]
fn every_kind_of_object_opens_whole() {
    assert_eq!(open_objects(FORMAT_1).len(), 10);
    assert_eq!(open_objects(FORMAT_3).len(), 11);
}
