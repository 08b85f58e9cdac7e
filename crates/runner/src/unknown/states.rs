//! Has each `terraform_remote_state` give the outputs that are planned for the state which it reads.
//!
//! The data source is still read. Its references are pointed at a local value, which lays what changes over that.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use hcl_edit::{
    expr::{Expression, TraversalOperator},
    template::ForTemplateExpr,
    visit::{Visit, visit_expr},
};
use plangate_expression::{Outputs, stand_in};
use plangate_plan::state::StateFile;
use plangate_scan::{
    configuration::{Block, Module, visit_loop},
    states::{self, StateAddress},
};
use plangate_spec::{job::PlanJobSpec, planned_state::PlannedState};
use serde_json::{Value, json};

use super::{
    copy::{EditedModule, as_expression},
    edits::names,
    unknown_input,
};
use crate::inputs::remote_state;

const TYPE: &str = "terraform_remote_state";

/// What changes for some instances of one data source.
struct Overlay<'a> {
    /// The settings and the workspace of those instances. With none, it is for all.
    instances: Option<(BTreeMap<String, String>, String)>,
    changed: &'a Outputs,
    removed: BTreeSet<String>,
    is_unwritten: bool,
}

#[derive(Default)]
pub struct StatesRead {
    /// Whether any data source reads a state in a backend of the user's own that changes.
    pub has_planned_state: bool,
    /// In words.
    pub unknown: Vec<String>,
}

/// `state` is the reader's own, which has the settings of each data source as they last came out.
pub fn overlay(
    modules: &mut [EditedModule<'_>],
    job_spec: &PlanJobSpec,
    state: &StateFile,
) -> Result<StatesRead> {
    let (root, mut read) = (modules[0].module, StatesRead::default());
    for edited in modules {
        let module = edited.module;
        let mut done = BTreeSet::new();
        for block in module.remote_states() {
            let name = block.label(1);
            let link = job_spec.inputs.links.remote_state.get(name);
            let overlays = match link.filter(|_| std::ptr::eq(module, root)) {
                _ if !done.insert(name) => continue,
                Some(id) => Vec::from_iter(job_spec.upstream.get(id).and_then(of_served)),
                None => {
                    let found = of_own_backends(root, edited, block, job_spec, state);
                    read.has_planned_state |= !found.is_empty();
                    found
                }
            };
            if !overlays.is_empty() {
                read.unknown
                    .extend(unknown_outputs(edited, name, &overlays));
                redirect(root, edited, block, &overlays)?;
            }
        }
    }
    Ok(read)
}

/// What is known is in the file that it is served.
fn of_served(outputs: &Outputs) -> Option<Overlay<'_>> {
    let mut values = outputs.values().map(|output| &output.value);
    let has_unknown = values.any(|value| !stand_in::origins_in(value).is_empty());
    has_unknown.then(|| Overlay {
        instances: None,
        changed: outputs,
        removed: BTreeSet::new(),
        is_unwritten: false,
    })
}

fn of_own_backends<'a>(
    root: &Module,
    edited: &EditedModule<'_>,
    block: &Block,
    job_spec: &'a PlanJobSpec,
    state: &StateFile,
) -> Vec<Overlay<'a>> {
    if job_spec.planned_states.is_empty() {
        return Vec::new();
    }
    let overlay_for = |address: &StateAddress| {
        let planned = job_spec.planned_states.iter();
        let fitting: Vec<&PlannedState> = planned
            .filter(|planned| address.may_be(&StateAddress::from(&planned.state)))
            .collect();
        let [only] = fitting[..] else { return None };
        Some(Overlay {
            instances: None,
            changed: &only.changed,
            removed: only.removed.clone(),
            is_unwritten: only.state.is_unwritten,
        })
    };
    let evaluator = states::evaluator(root, edited.module, &job_spec.inputs);
    let written = states::address_read(block, &evaluator, &root.folder);
    let addresses =
        (edited.prefixes.iter()).map(|prefix| format!("{prefix}data.{TYPE}.{}", block.label(1)));
    let instances: Vec<&Value> = addresses
        .flat_map(|address| state.data_attributes(&address))
        .collect();
    match written {
        Some(address) if address.is_exact() || instances.is_empty() => {
            Vec::from_iter(overlay_for(&address))
        }
        _ => (instances.into_iter())
            .filter_map(|attributes| {
                // A state writes a value of no fixed type together with its type.
                let settings = states::naming_settings(&attributes["config"]["value"]);
                let workspace = attributes["workspace"].as_str().unwrap_or("default");
                let backend = attributes["backend"].as_str()?;
                let address = StateAddress::new(backend, settings.clone(), workspace, &root.folder);
                Some(Overlay {
                    instances: Some((settings, workspace.to_owned())),
                    is_unwritten: false,
                    ..overlay_for(&address)?
                })
            })
            .collect(),
    }
}

fn redirect(
    root: &Module,
    edited: &mut EditedModule<'_>,
    block: &Block,
    overlays: &[Overlay<'_>],
) -> Result<()> {
    let name = block.label(1);
    let local = format!("plangate_{name}");
    let mut file = json!({});
    let mut changes = Vec::new();
    for (index, overlay) in overlays.iter().enumerate() {
        let (unknown, known): (Outputs, Outputs) = (overlay.changed.clone().into_iter())
            .partition(|(_, output)| !stand_in::origins_in(&output.value).is_empty());
        // Only a state file gives a value its type.
        let helper = format!("{local}_{index}");
        let path = remote_state::write(root, &edited.module.folder, &helper, &known)?;
        let source = json!({"backend": "local", "workspace": "default", "config": {"path": path}});
        if overlay.is_unwritten {
            let replaced = json!({"data": {TYPE: {name: source}}});
            (edited.added).insert(
                format!("zzz_{local}_override.tf.json"),
                replaced.to_string(),
            );
        }
        file["data"][TYPE][&helper] = source;
        let (settings, workspace) = overlay.instances.clone().unzip();
        let unknown = unknown
            .into_iter()
            .map(|(name, output)| (name, output.value));
        let mut change = as_expression(&json!({
            "settings": settings.unwrap_or_default(),
            "workspace": workspace,
            "removed": overlay.removed,
            "unknown": Value::from_iter(unknown),
        }));
        change["known"] = format!("${{data.{TYPE}.{helper}.outputs}}").into();
        changes.push(change);
    }
    file["locals"][format!("{local}_changes")] = changes.into();
    file["locals"][&local] = format!("${{{}}}", overlaid(block, &local)).into();
    (edited.added).insert(format!("{local}.tf.json"), file.to_string());
    let address = ["data", TYPE, name].map(str::to_owned).to_vec();
    (edited.edits.redirected).insert(address, format!("local.{local}"));
    Ok(())
}

/// The expression for the data source, with each instance's changes laid over its outputs.
fn overlaid(block: &Block, local: &str) -> String {
    let has_settings =
        "alltrue([for name, value in change.settings : try(state.config[name], null) == value])";
    let has_workspace =
        "(change.workspace == null || change.workspace == coalesce(state.workspace, \"default\"))";
    let each = |part: &str| {
        format!(
            "[for change in local.{local}_changes : {part} if {has_settings} && {has_workspace}]"
        )
    };
    let (removed, changed) = (
        each("change.removed"),
        each("merge(change.known, change.unknown)"),
    );
    let kept = format!(
        "{{for name, value in state.outputs : name => value if !contains(flatten({removed}), name)}}"
    );
    let instance = format!("merge(state, {{outputs = merge({kept}, {changed}...)}})");
    let data = format!("data.{TYPE}.{}", block.label(1));
    if block.attributes.contains_key("for_each") {
        format!("{{for key, state in {data} : key => {instance}}}")
    } else if block.attributes.contains_key("count") {
        format!("[for state in {data} : {instance}]")
    } else {
        format!("[for state in [{data}] : {instance}][0]")
    }
}

/// In words, each output that is not known and that the module may use.
fn unknown_outputs(edited: &EditedModule<'_>, name: &str, overlays: &[Overlay<'_>]) -> Vec<String> {
    let mut used = UsedOutputs {
        data_source: name,
        names: BTreeSet::new(),
        is_all: false,
    };
    let files = edited.module.files.iter();
    files
        .flat_map(|file| file.blocks.iter().flatten())
        .for_each(|block| used.look_in(block));
    let changed = overlays.iter().flat_map(|overlay| overlay.changed);
    changed
        .filter(|(output, _)| used.is_all || used.names.contains(*output))
        .filter_map(|(output, planned)| {
            let origins = stand_in::origins_in(&planned.value);
            let input = format!("{}data.{TYPE}.{name}.outputs.{output}", edited.prefixes[0]);
            (!origins.is_empty()).then(|| unknown_input(&input, origins))
        })
        .collect()
}

struct UsedOutputs<'a> {
    data_source: &'a str,
    names: BTreeSet<String>,
    /// A reference takes them as a whole.
    is_all: bool,
}

impl UsedOutputs<'_> {
    fn look_in(&mut self, block: &Block) {
        for (name, expression) in &block.expressions {
            if name != "depends_on" {
                self.visit_expr(expression);
            }
        }
        block.blocks.iter().for_each(|inner| self.look_in(inner));
    }
}

impl Visit for UsedOutputs<'_> {
    fn visit_for_template_expr(&mut self, node: &ForTemplateExpr) {
        visit_loop(self, node);
    }

    fn visit_expr(&mut self, expression: &Expression) {
        if let Some(traversal) = expression.as_traversal()
            && names(expression).starts_with(&["data", TYPE, self.data_source])
        {
            let mut steps = traversal
                .operators
                .iter()
                .map(|operator| match operator.value() {
                    TraversalOperator::GetAttr(name) => Some(name.as_str()),
                    TraversalOperator::Index(key) => key.as_str(),
                    _ => None,
                });
            steps.find(|step| *step == Some("outputs"));
            match steps.next().flatten() {
                Some(name) => _ = self.names.insert(name.to_owned()),
                None => self.is_all = true,
            }
        }
        visit_expr(self, expression);
    }
}
