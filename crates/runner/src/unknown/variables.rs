//! Makes unknown the variables whose values hold a stand-in.
//!
//! No engine takes an unknown value for a root module's variable. So its references are pointed at a small module, whose
//! own variable has the same type and converts the value just as the real one would.

use plangate_expression::stand_in;
use serde_json::{Value, json};

use super::{
    copy::{EditedModule, as_expression},
    unknown_input,
};
use crate::{engine::Engine, inputs::values};

const MODULE: &str = "plangate_unknown";
const FOLDER: &str = ".plangate-unknown";

/// Returns each of them in words.
pub fn make_unknown(engine: &Engine, root: &mut EditedModule<'_>) -> Vec<String> {
    let mut unknown = Vec::new();
    let mut call = json!({"module": {MODULE: {"source": format!("./{FOLDER}")}}});
    let mut called = json!({});
    for (name, value) in values::with_stand_ins(root.module, &engine.values, &engine.environment) {
        let declarations = || root.module.variable(&name);
        if declarations().next().is_none() {
            continue;
        }
        let is_sensitive =
            declarations().any(|block| block.is_set("sensitive") || block.is_set("ephemeral"));
        let kinds = declarations().filter_map(|block| block.get("type").as_str());
        let kind = Value::from(kinds.last().unwrap_or("any"));
        let inner = format!("value_{name}");
        called["variable"][&inner] = json!({"type": kind, "sensitive": is_sensitive});
        called["output"][&inner] =
            json!({"value": format!("${{var.{inner}}}"), "sensitive": is_sensitive});
        call["module"][MODULE][&inner] = as_expression(&value);
        // The engine is still given the stand-in, which the real declaration would refuse.
        call["variable"][&name] = json!({"sensitive": is_sensitive});

        let address = vec!["var".to_owned(), name.clone()];
        root.edits.removed.insert(address.clone());
        (root.edits.redirected).insert(address, format!("module.{MODULE}.{inner}"));
        unknown.push(unknown_input(
            &format!("var.{name}"),
            stand_in::origins_in(&value),
        ));
    }
    if !unknown.is_empty() {
        root.added.extend([
            (format!("{MODULE}.tf.json"), call.to_string()),
            (format!("{FOLDER}/main.tf.json"), called.to_string()),
        ]);
    }
    unknown
}
