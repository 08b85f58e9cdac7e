//! What an engine would make of the one configuration that the scripted runner knows:
//!
//! ```hcl
//! resource "terraform_data" "recorder" { triggers_replace = var.value }
//! output "value" { value = var.value }
//! ```

use plangate_base::Digest;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const ADDRESS: &str = "terraform_data.recorder";

#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    /// Of the state that it was made from.
    pub state: Digest,
    lineage: String,
    serial: u64,
    /// The resource's attributes, or null.
    before: Value,
    output_before: Value,
    is_tainted: bool,
    /// Null for a destroy.
    pub value: Value,
}

impl Plan {
    pub fn new(state: &[u8], value: Value) -> Self {
        let stored: Value = serde_json::from_slice(state).unwrap_or_default();
        let instance = &stored["resources"][0]["instances"][0];
        Self {
            state: Digest::of(state),
            lineage: stored["lineage"].as_str().unwrap_or("scripted").to_owned(),
            serial: stored["serial"].as_u64().unwrap_or(0),
            before: instance["attributes"].clone(),
            output_before: stored["outputs"]["value"]["value"].clone(),
            is_tainted: instance["status"] == "tainted",
            value,
        }
    }

    /// Those of the resource, in order.
    pub fn actions(&self) -> &'static [&'static str] {
        match (self.before.is_null(), self.value.is_null()) {
            (true, true) => &[],
            (true, false) => &["create"],
            (false, true) => &["delete"],
            _ if self.is_tainted || self.before["triggers_replace"] != self.value => {
                &["delete", "create"]
            }
            _ => &[],
        }
    }

    /// As `show -json` prints it.
    pub fn json(&self) -> Value {
        let (actions, after) = match self.actions() {
            [] => (json!(["no-op"]), self.before.clone()),
            ["delete"] => (json!(["delete"]), Value::Null),
            actions => (json!(actions), json!({"triggers_replace": self.value})),
        };
        let unknown = if self.actions().contains(&"create") {
            json!({"id": true})
        } else {
            json!({})
        };
        let change = json!({"actions": actions, "before": self.before, "after": after, "after_unknown": unknown});
        let resource = json!({"address": ADDRESS, "mode": "managed", "type": "terraform_data", "name": "recorder", "change": change});
        let of_output = match (&self.output_before, &self.value) {
            (before, after) if before == after => "no-op",
            (Value::Null, _) => "create",
            (_, Value::Null) => "delete",
            _ => "update",
        };
        let exists = !(self.before.is_null() && self.value.is_null());
        json!({
            "resource_changes": Vec::from_iter(exists.then_some(resource)),
            "output_changes": {"value": {"actions": [of_output], "before": self.output_before, "after": self.value}},
            "variables": {"value": {"value": self.value}},
        })
    }

    /// The state after its apply. One that fails leaves the resource tainted, and the output as it was.
    pub fn applied(&self, has_succeeded: bool) -> Vec<u8> {
        let serial = self.serial + 1;
        let mut instance =
            json!({"attributes": {"id": format!("id-{serial}"), "triggers_replace": self.value}});
        let mut output = &self.value;
        if !has_succeeded {
            instance["status"] = "tainted".into();
            output = &self.output_before;
        }
        let resource = json!({"mode": "managed", "type": "terraform_data", "name": "recorder", "instances": [instance]});
        let resources = Vec::from_iter((!self.value.is_null()).then_some(resource));
        let outputs = if output.is_null() {
            json!({})
        } else {
            json!({"value": {"value": output, "type": "string"}})
        };
        let state = json!({"version": 4, "lineage": self.lineage, "serial": serial, "outputs": outputs, "resources": resources});
        state.to_string().into_bytes()
    }
}
