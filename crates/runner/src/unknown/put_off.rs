//! Finds what the engine cannot plan with unknown inputs, and takes it out so that the rest can be.
//!
//! A reference to what is taken out is unknown in turn. So this needs no `-exclude`, and plans more than that would.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use anyhow::Result;
use plangate_plan::{address::without_keys, state::StateFile, summary::PutOff};
use plangate_scan::configuration::{Block, Module, normalize};
use serde_json::{Value, json};

use super::{
    copy::EditedModule,
    edits::{Address, UNKNOWN, address_of},
};
use crate::engine::Diagnostic;

const PROBE: &str = "plangate_probe";

/// A provider that is given an unknown setting takes it for an unset one, and may plan against another account or
/// cluster. A probe is a resource with no instances, whose `count` is unknown if any of those settings is.
struct Probe {
    /// Its module's place among them all.
    module: usize,
    /// Such as `aws.west`.
    provider: String,
}

#[derive(Default)]
pub struct Deferrals {
    /// By the resource's name, which its file has too.
    probes: BTreeMap<String, Probe>,
    pub put_off: Vec<PutOff>,
    /// A provider cannot be configured, so not even the objects that it has may be looked at.
    needs_targets: bool,
}

fn address(block: &Block) -> Address {
    let labels = block.labels.iter().map(String::as_str);
    address_of(&block.kind, labels, block.expressions.get("to"))
}

/// Its resources, data sources and module calls.
fn objects(module: &Module) -> impl Iterator<Item = &Block> {
    let kinds = ["resource", "data", "ephemeral", "module"].into_iter();
    kinds.flat_map(|kind| module.blocks(kind))
}

/// As they are written, apart from plain texts and what no `count` may use.
fn settings_of(block: &Block) -> Vec<String> {
    let written = (block.expressions.values())
        .filter(|expression| !expression.is_bool() && !expression.is_number())
        .map(ToString::to_string)
        .filter(|text| !text.contains("ephemeral."));
    // The content of a `dynamic` block has names of its own.
    let nested = block.blocks.iter().filter(|inner| inner.kind != "content");
    written.chain(nested.flat_map(settings_of)).collect()
}

/// What is not known yet, if that is all that the engine objects to.
fn unknown_argument(error: &Diagnostic) -> Option<&'static str> {
    let words = match error.summary.as_str() {
        "Invalid count argument" => "its count is not known yet",
        "Invalid for_each argument" => "its for_each is not known yet",
        "Invalid enabled argument" => "whether it is enabled is not known yet",
        "Invalid import id argument" => "its id is not known yet",
        _ => return None,
    };
    // A set that has an unknown item has lost its type on the way here.
    let is_unknown = ["until apply", "after apply", "of type tuple"]
        .iter()
        .any(|words| error.detail.contains(words));
    is_unknown.then_some(words)
}

/// The name of the provider configuration that an expression or a text such as `aws.west` means.
fn provider_named(written: &impl ToString) -> String {
    let text = written.to_string();
    let plain = text.trim().trim_matches('"');
    plain.split('[').next().unwrap_or_default().to_owned()
}

impl Deferrals {
    pub fn with_probes(modules: &mut [EditedModule<'_>]) -> Self {
        let mut probes = BTreeMap::new();
        for (index, edited) in modules.iter_mut().enumerate() {
            for block in edited.module.blocks("provider") {
                let name = format!("{PROBE}_{}", probes.len());
                let settings = settings_of(block).join("\n,");
                let text = format!(
                    "resource \"terraform_data\" \"{name}\" {{\n  count = sha1(jsonencode([{settings}\n])) == \"\" ? 1 : 0\n}}\n"
                );
                edited.added.insert(format!("{name}.tf"), text);
                let provider = match block.get("alias").as_str() {
                    Some(alias) => format!("{}.{alias}", block.label(0)),
                    None => block.label(0).to_owned(),
                };
                probes.insert(
                    name,
                    Probe {
                        module: index,
                        provider,
                    },
                );
            }
        }
        Self {
            probes,
            ..Self::default()
        }
    }

    /// Takes out what the `errors` of a plan are about. Returns whether another plan may get further.
    pub fn learn_from(&mut self, errors: &[Diagnostic], modules: &mut [EditedModule<'_>]) -> bool {
        let mut has_learnt = false;
        for error in errors {
            let Some((file, line)) = error.place() else {
                continue;
            };
            let name = Path::new(file).file_stem().unwrap_or_default();
            if let Some((name, probe)) = self.probes.remove_entry(&*name.to_string_lossy()) {
                modules[probe.module].added.remove(&format!("{name}.tf"));
                // Any other error is of the probe's own making, or the provider's block has it too.
                if unknown_argument(error).is_some() {
                    self.put_off_users_of(&probe, modules);
                }
                has_learnt = true;
                continue;
            }
            let path = normalize(&modules[0].module.folder.join(file));
            for edited in modules.iter_mut() {
                let mut files = edited.module.files.iter();
                let blocks = files.find(|file| normalize(&file.path) == path);
                let mut blocks = blocks
                    .into_iter()
                    .flat_map(|file| file.blocks.iter().flatten());
                let Some(block) =
                    blocks.rfind(|block| block.line.is_some_and(|start| start <= line))
                else {
                    continue;
                };
                let is_stranded = block.kind == "import" && !self.put_off.is_empty();
                let reason = unknown_argument(error)
                    .or(is_stranded.then_some("what it imports to is put off"));
                if let Some(reason) = reason {
                    has_learnt |= self.take_out(edited, block, reason);
                }
            }
        }
        has_learnt
    }

    /// Returns false if it was out already.
    fn take_out(&mut self, edited: &mut EditedModule<'_>, block: &Block, reason: &str) -> bool {
        let address = address(block);
        if !edited.edits.removed.insert(address.clone()) {
            return false;
        }
        let name = address.join(if block.kind == "import" { " " } else { "." });
        self.put_off
            .extend(edited.prefixes.iter().map(|prefix| PutOff {
                address: format!("{prefix}{name}"),
                reason: reason.to_owned(),
            }));
        edited.edits.redirected.insert(address, UNKNOWN.to_owned());
        for other in edited.module.blocks("resource") {
            let triggers = other.nested("lifecycle");
            let mut triggers = triggers
                .filter_map(|lifecycle| lifecycle.get("replace_triggered_by").as_array())
                .flatten()
                .filter_map(Value::as_str);
            if triggers.any(|trigger| edited.edits.removes(trigger)) {
                self.take_out(
                    edited,
                    other,
                    "what would trigger its replacement is put off",
                );
            }
        }
        true
    }

    /// Only whole blocks of the root module can be left out of a plan's targets.
    fn put_off_users_of(&mut self, probe: &Probe, modules: &mut [EditedModule<'_>]) {
        let provider = probe.provider.as_str();
        let beneath = |call: &Block| {
            let start = format!("module.{}.", call.label(0));
            let all = modules.iter().enumerate();
            all.filter(move |(_, inner)| inner.prefixes.iter().any(|one| one.starts_with(&start)))
        };
        let uses_it = |block: &&Block| match block.kind.as_str() {
            "module" if probe.module > 0 => beneath(block).any(|(index, _)| index == probe.module),
            _ if probe.module > 0 => false,
            "module" => {
                let passed = block
                    .expressions
                    .get("providers")
                    .and_then(|map| map.as_object());
                let mut passed = passed.into_iter().flatten();
                passed.any(|(_, value)| provider_named(value.expr()) == provider)
                    || beneath(block)
                        .any(|(_, inner)| inner.module.provider_types().any(|one| one == provider))
            }
            _ => match block.expressions.get("provider") {
                Some(named) => provider_named(named) == provider,
                None => block.label(0).split('_').next() == Some(provider),
            },
        };
        let users: Vec<&Block> = objects(modules[0].module).filter(uses_it).collect();
        let reason = format!("a setting of the provider {provider} is not known yet");
        for block in users {
            self.take_out(&mut modules[0], block, &reason);
        }
        self.needs_targets = true;
    }

    fn covers(&self, address: &str) -> bool {
        let plain = without_keys(address);
        self.put_off.iter().any(|PutOff { address, .. }| {
            let rest = plain.strip_prefix(address.as_str());
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        })
    }

    /// What the next plan is limited to. `own` are the provisioner's.
    pub fn targets(&self, own: &[String], root: &Module, state: &StateFile) -> Vec<String> {
        if !self.needs_targets {
            return own.to_vec();
        }
        let in_root_module = |address: &String| {
            let length = if address.starts_with("data.") { 3 } else { 2 };
            let plain = without_keys(address);
            plain.split('.').take(length).collect::<Vec<_>>().join(".")
        };
        let mut targets: BTreeSet<String> = own.iter().cloned().collect();
        if own.is_empty() {
            let written = objects(root).filter(|block| block.kind != "ephemeral");
            targets.extend(written.map(|block| address(block).join(".")));
            targets.extend(state.addresses().iter().map(in_root_module));
        }
        targets.retain(|target| !self.covers(target));
        // The last is of nothing, and keeps the list from being empty.
        let probes = self.probes.keys().map(String::as_str).chain([PROBE]);
        targets.extend(probes.map(|name| format!("terraform_data.{name}")));
        Vec::from_iter(targets)
    }

    /// The plan has a delete for each object that was taken out. With targets, it has passed over some outputs.
    pub fn correct(&self, json: &[u8], root: &Module) -> Result<Vec<u8>> {
        let mut plan: Value = serde_json::from_slice(json)?;
        for list in ["resource_changes", "resource_drift"] {
            if let Some(Value::Array(changes)) = plan.get_mut(list) {
                changes.retain(|one| !self.covers(one["address"].as_str().unwrap_or_default()));
            }
        }
        for output in root.blocks("output").filter(|_| self.needs_targets) {
            let change = &mut plan["output_changes"][output.label(0)];
            if change.is_null() {
                *change = json!({"actions": ["update"], "after_unknown": true});
            }
        }
        Ok(serde_json::to_vec(&plan)?)
    }
}
