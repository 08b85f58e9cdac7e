//! Serves other provisioners' outputs to `terraform_remote_state`, as state files that hold nothing else.

use std::{fs, path::Path};

use anyhow::Result;
use plangate_base::{Code, Digest, Failure};
use plangate_expression::{Output, Outputs};
use plangate_scan::configuration::Module;
use plangate_spec::job::PlanJobSpec;
use serde_json::{Value, json};

use crate::sandbox::files::replace;

/// Under the root module.
const FOLDER: &str = ".terraform/remote-state";

/// The type that the engine gives to JSON, for an output that was published with none.
fn type_of(value: &Value) -> Value {
    match value {
        Value::Null => "dynamic".into(),
        Value::Bool(_) => "bool".into(),
        Value::Number(_) => "number".into(),
        Value::String(_) => "string".into(),
        Value::Array(items) => json!(["tuple", items.iter().map(type_of).collect::<Value>()]),
        Value::Object(entries) => json!([
            "object",
            entries
                .iter()
                .map(|(name, entry)| (name.clone(), type_of(entry)))
                .collect::<Value>()
        ]),
    }
}

/// As a state has them, and as `output -json` prints them. Both leave out those that are null.
pub fn as_the_engine_has(outputs: &Outputs) -> Value {
    let typed = |Output {
                     value,
                     sensitive,
                     r#type,
                 }: &Output| {
        json!({"value": value, "sensitive": sensitive, "type": r#type.clone().unwrap_or_else(|| type_of(value))})
    };
    let given = outputs.iter().filter(|(_, output)| !output.value.is_null());
    given
        .map(|(name, output)| (name.clone(), typed(output)))
        .collect()
}

/// Writes a state for the data source `name` of the module in `folder`. Returns its path from the root module.
pub fn write(root: &Module, folder: &Path, name: &str, outputs: &Outputs) -> Result<String> {
    let file = match folder == root.folder {
        true => format!("{FOLDER}/{name}.tfstate"),
        false => {
            let module = Digest::of(folder.as_os_str().as_encoded_bytes()).hex();
            format!("{FOLDER}/{name}.{module:.8}.tfstate")
        }
    };
    let state = json!({"version": 4, "serial": 1, "lineage": name, "outputs": as_the_engine_has(outputs), "resources": []});
    fs::create_dir_all(root.folder.join(FOLDER))?;
    replace(&root.folder.join(&file), &state.to_string())?;
    Ok(file)
}

/// Writes the files, and returns the blocks that point the data sources at them.
pub fn serve(root: &Module, job_spec: &PlanJobSpec) -> Result<String> {
    let mut blocks = String::new();
    for (name, id) in &job_spec.inputs.links.remote_state {
        let refuse = |code: Code, message: String, hint: &str| {
            Failure::new(
                code,
                format!("data.terraform_remote_state.{name} {message}"),
                hint,
            )
        };
        let Some(block) = root.remote_states().find(|block| block.label(1) == name) else {
            // A branch may have taken it out, and a file that does not parse is for the engine to report.
            continue;
        };
        if block.attributes.contains_key("for_each") {
            let hint = "write one data source for each provisioner";
            return Err(refuse(
                Code::InvalidPipeline,
                format!("has `for_each`, and `{id}` cannot stand for all its instances"),
                hint,
            )
            .into());
        }
        let Some(outputs) = job_spec.upstream.get(id) else {
            let hint =
                "apply that provisioner first, or give it its state with `plangate state push`";
            return Err(refuse(
                Code::MissingOutput,
                format!("reads `{id}`, which has no outputs yet"),
                hint,
            )
            .into());
        };
        let file = write(root, &root.folder, name, outputs)?;
        blocks += &format!(
            "data \"terraform_remote_state\" \"{name}\" {{\n  backend = \"local\"\n  workspace = \"default\"\n  config = {{ path = \"{file}\" }}\n}}\n"
        );
    }
    Ok(blocks)
}
