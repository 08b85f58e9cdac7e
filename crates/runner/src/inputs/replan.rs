//! Fits a revision's source to a state that later revisions have written.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use anyhow::Result;
use hcl_edit::{
    expr::{Expression, ObjectKey},
    structure::{Block, Body},
};
use plangate_base::Digest;
use plangate_plan::rollback::Since;
use plangate_scan::configuration::{Dialect, File, Module, needed, read_text};
use serde_json::Value;

use crate::sandbox::files::replace;

pub const LOCK_FILE: &str = ".terraform.lock.hcl";
const CARRIED: &str = "plangate_carried_";
/// They did their work when the revision was applied, and would now fight the blocks that undo later ones.
const SPENT: [&str; 3] = ["moved", "import", "removed"];

pub fn adapt(root: &Path, dialect: Dialect, since: &Since) -> Result<()> {
    carry_declarations(root, dialect, since)?;
    for (_, module) in Module::read_installed(root, dialect)? {
        module.files.iter().try_for_each(loosen)?;
    }
    // A state that a newer provider has written refuses the older one, so the newest entry for each provider wins.
    let own = read_text(&root.join(LOCK_FILE)).unwrap_or_default();
    let mut providers: BTreeMap<String, Block> = BTreeMap::new();
    for text in since.lock_files.iter().chain([&own]) {
        for block in text.parse::<Body>()?.into_blocks() {
            providers
                .entry(block.labels.iter().map(|label| label.as_str()).collect())
                .or_insert(block);
        }
    }
    let entries = providers
        .into_values()
        .map(|block| format!("{}\n", Body::from_iter([block])));
    replace(&root.join(LOCK_FILE), &entries.collect::<String>())
}

/// The engine cannot destroy a resource without the provider block that it was made with.
fn carry_declarations(root: &Path, dialect: Dialect, since: &Since) -> Result<()> {
    let missing = needed(
        &since.declarations,
        &Module::read(root, dialect)?.declared_names(),
    );
    let (required, others): (Vec<_>, Vec<_>) = missing
        .into_iter()
        .partition(|declaration| declaration.name.starts_with("required."));
    // A module has one `required_providers`, which only an override file can add to.
    let files = required
        .into_iter()
        .map(|declaration| (vec![declaration], "_override"))
        .chain([(others, "")]);
    for (declarations, ending) in files.filter(|(declarations, _)| !declarations.is_empty()) {
        let text: String = declarations
            .iter()
            .map(|declaration| declaration.text.as_str())
            .collect();
        replace(
            &root.join(format!(
                "{CARRIED}{}{ending}.tf",
                &Digest::of(&text).hex()[..8]
            )),
            &text,
        )?;
    }
    Ok(())
}

/// The variables that were carried over, now or by an earlier rollback.
pub fn carried_variables(root: &Module) -> BTreeSet<&str> {
    let carried = root.files.iter().filter(|file| {
        file.path
            .file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with(CARRIED))
    });
    carried
        .flat_map(|file| file.blocks.iter().flatten())
        .filter(|block| block.kind == "variable")
        .map(|block| block.label(0))
        .collect()
}

/// Takes out spent blocks, and providers' version constraints: the lock file pins the versions.
fn loosen(file: &File) -> Result<()> {
    if file.blocks.is_none() {
        return Ok(());
    }
    let before = read_text(&file.path)?;
    let after = if file.is_json() {
        loosen_json(&before)?
    } else {
        loosen_hcl(&before)?
    };
    after.map_or(Ok(()), |text| Ok(fs::write(&file.path, text)?))
}

/// `None` if there is nothing to take out.
fn loosen_hcl(text: &str) -> Result<Option<String>> {
    let mut body: Body = text.parse()?;
    let before = body.to_string();
    SPENT.iter().for_each(|kind| _ = body.remove_blocks(kind));
    body.get_blocks_mut("provider")
        .for_each(|provider| _ = provider.body.remove_attribute("version"));
    for list in body
        .get_blocks_mut("terraform")
        .flat_map(|block| block.body.get_blocks_mut("required_providers"))
    {
        for mut entry in list.body.attributes_mut() {
            match entry.value_mut() {
                Expression::Object(keys) => {
                    let is_version = |key: &ObjectKey| match key {
                        ObjectKey::Ident(name) => name.as_str() == "version",
                        ObjectKey::Expression(name) => name.as_str() == Some("version"),
                    };
                    keys.iter_mut()
                        .filter(|(key, _)| is_version(key))
                        .for_each(|(_, value)| *value.expr_mut() = ">= 0".into());
                }
                constraint => *constraint = ">= 0".into(),
            }
        }
    }
    Ok(Some(body.to_string()).filter(|after| *after != before))
}

fn loosen_json(text: &str) -> Result<Option<String>> {
    let before: Value = serde_json::from_str(text)?;
    let mut after = before.clone();
    after
        .as_object_mut()
        .into_iter()
        .for_each(|top| top.retain(|kind, _| !SPENT.contains(&kind.as_str())));
    let required = after
        .pointer_mut("/terraform/required_providers")
        .and_then(Value::as_object_mut);
    required
        .into_iter()
        .flat_map(|required| required.values_mut())
        .filter_map(Value::as_object_mut)
        .for_each(|entry| _ = entry.remove("version"));
    Ok((after != before).then(|| after.to_string()))
}
