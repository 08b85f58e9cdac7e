//! The parts of a state file that plangate reads.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{Code, Digest, Failure, text::hcl_string};
use plangate_expression::{Outputs, without_types};
use plangate_mask::Redactor;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use crate::{
    address::without_keys,
    redact::{COPYING_TYPE, Sensitive},
    summary::{Effect, ResourceSummary, Summary},
};

/// The id of each object in a state, by address.
pub type Inventory = BTreeMap<String, Option<String>>;

/// What says which object a resource is, and nothing else of it.
#[derive(Clone, Debug, PartialEq, serde::Serialize, Deserialize)]
pub struct ManagedObject {
    pub address: String,
    pub r#type: String,
    /// Of its id and its ARN. Those may be secrets that nobody has marked, or be from an encrypted state.
    pub names: Vec<Digest>,
}

#[derive(Default, Deserialize)]
pub struct StateFile {
    pub version: u32,
    pub lineage: String,
    pub serial: u64,
    #[serde(default)]
    pub outputs: Outputs,
    #[serde(default)]
    resources: Vec<Resource>,
}

#[derive(Deserialize, serde::Serialize)]
struct Resource {
    module: Option<String>,
    mode: String,
    r#type: String,
    name: String,
    #[serde(default)]
    instances: Vec<Value>,
}

/// What can be read of a state whether or not OpenTofu has encrypted it.
#[derive(Default, Deserialize)]
pub struct Envelope {
    #[serde(default)]
    pub serial: u64,
    encrypted_data: Option<IgnoredAny>,
}

impl Envelope {
    /// What is no state at all has serial 0.
    pub fn of(bytes: &[u8]) -> Self {
        serde_json::from_slice(bytes).unwrap_or_default()
    }

    pub fn is_encrypted(&self) -> bool {
        self.encrypted_data.is_some()
    }
}

impl StateFile {
    /// A backend that has no state yet gives no bytes.
    pub fn parse(bytes: &[u8]) -> Result<Self, serde_json::Error> {
        if bytes.trim_ascii().is_empty() {
            Ok(Self::default())
        } else {
            serde_json::from_slice(bytes)
        }
    }

    /// For a file that someone wants to put in the place of a state. `None` if it is encrypted. The error quotes none of it.
    pub fn check(bytes: &[u8]) -> Result<Option<Self>, Failure> {
        if Envelope::of(bytes).is_encrypted() {
            return Ok(None);
        }
        let hint = "give what `tofu state pull` prints, in UTF-8 with no byte-order mark";
        let invalid = |reason: String| {
            Failure::new(
                Code::InvalidState,
                format!("the file is not a state: {reason}"),
                hint,
            )
        };
        let parsed = serde_json::from_slice::<Self>(bytes);
        let state = parsed.map_err(|error| {
            invalid(format!(
                "it goes wrong at line {}, column {}",
                error.line(),
                error.column()
            ))
        })?;
        if state.version == 4 {
            Ok(Some(state))
        } else {
            Err(invalid(format!("its format is {}, not 4", state.version)))
        }
    }

    pub fn is_empty(&self) -> bool {
        self.resources
            .iter()
            .all(|resource| resource.mode != "managed" || resource.instances.is_empty())
    }

    /// Of its resources and data sources.
    pub fn types(&self) -> impl Iterator<Item = &str> {
        self.resources
            .iter()
            .map(|resource| resource.r#type.as_str())
    }

    /// Of each instance of the data source whose address, without keys, is `address`.
    pub fn data_attributes(&self, address: &str) -> Vec<&Value> {
        let is_it = |resource: &&Resource| {
            let module = (resource.module.iter()).map(|module| without_keys(module) + ".");
            let own = format!("{}.{}.{}", resource.mode, resource.r#type, resource.name);
            module.collect::<String>() + &own == address
        };
        let instances = (self.resources.iter().filter(is_it)).flat_map(|found| &found.instances);
        instances.map(|instance| &instance["attributes"]).collect()
    }

    /// All that each resource depends on, directly or not, by addresses without keys.
    pub fn dependencies(&self) -> BTreeMap<String, BTreeSet<&str>> {
        let mut all: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
        for resource in self.resources.iter().filter(|one| one.mode == "managed") {
            let module = resource
                .module
                .iter()
                .map(|module| without_keys(module) + ".");
            let address = format!(
                "{}{}.{}",
                String::from_iter(module),
                resource.r#type,
                resource.name
            );
            let lists = (resource.instances.iter())
                .filter_map(|instance| instance["dependencies"].as_array());
            all.entry(address)
                .or_default()
                .extend(lists.flatten().filter_map(Value::as_str));
        }
        all
    }

    pub fn inventory(&self) -> Inventory {
        let id = |attributes: &Value| attributes["id"].as_str().map(str::to_owned);
        let all = self.instances("managed", "").into_iter();
        all.map(|(address, _, attributes)| (address, id(attributes)))
            .collect()
    }

    /// An id or an ARN that holds one of the `secrets` is left out, so that no search can confirm a guess at it.
    pub fn objects(&self, secrets: &Redactor) -> Vec<ManagedObject> {
        let object = |(address, kind, attributes): (String, &str, &Value)| {
            let names = ["id", "arn"]
                .into_iter()
                .filter_map(|name| attributes[name].as_str());
            let names = names.filter(|name| !name.is_empty() && !secrets.finds(name));
            ManagedObject {
                address,
                r#type: kind.to_owned(),
                names: names.map(Digest::of).collect(),
            }
        };
        self.instances("managed", "")
            .into_iter()
            .map(object)
            .collect()
    }

    /// As `state list` prints them.
    pub fn addresses(&self) -> Vec<String> {
        let sorted = |mode, prefix| {
            let all = self.instances(mode, prefix).into_iter();
            BTreeSet::from_iter(all.map(|(address, ..)| address))
        };
        [sorted("data", "data."), sorted("managed", "")]
            .into_iter()
            .flatten()
            .collect()
    }

    /// Each one's address, type and attributes.
    fn instances(&self, mode: &str, prefix: &str) -> Vec<(String, &str, &Value)> {
        let mut all = Vec::new();
        for resource in self
            .resources
            .iter()
            .filter(|resource| resource.mode == mode)
        {
            let Resource { r#type, name, .. } = resource;
            let module =
                String::from_iter(resource.module.iter().map(|module| format!("{module}.")));
            for instance in resource
                .instances
                .iter()
                .filter(|instance| instance["deposed"].is_null())
            {
                let key = match &instance["index_key"] {
                    Value::Null => String::new(),
                    Value::String(key) => format!("[{}]", hcl_string(key)),
                    index => format!("[{index}]"),
                };
                let address = format!("{module}{prefix}{type}.{name}{key}");
                all.push((address, r#type.as_str(), &instance["attributes"]));
            }
        }
        all
    }

    /// What putting `new` in the place of this state would orphan, and what it would take on.
    pub fn compare(&self, new: &StateFile) -> Summary {
        let (before, after) = (self.inventory(), new.inventory());
        let only_in =
            |one: &Inventory, other: &Inventory, action: Effect| -> Vec<ResourceSummary> {
                one.iter()
                    .filter(|(address, id)| other.get(*address) != Some(id))
                    .map(|(address, _)| ResourceSummary::bare(address, action))
                    .collect()
            };
        Summary {
            resources: [
                only_in(&before, &after, Effect::Forget),
                only_in(&after, &before, Effect::Import),
            ]
            .concat(),
            ..Summary::default()
        }
    }

    /// Whether nothing has been applied to it. Format 1 began a managed state at serial 1.
    pub fn is_unwritten(&self) -> bool {
        self.serial <= 1 && self.is_empty()
    }

    /// Changes with the content. The engine itself compares only lineage and serial.
    pub fn fingerprint(&self) -> Digest {
        // A backend that has never been written makes up a lineage on each read.
        let lineage = if self.serial == 0 { "" } else { &self.lineage };
        // Sealed plans hold fingerprints that were taken without the types.
        let outputs = without_types(&self.outputs);
        let content = serde_json::to_vec(&(lineage, self.serial, &outputs, &self.resources));
        Digest::of(content.expect("JSON values can be written as JSON"))
    }

    pub fn sensitive(&self) -> Sensitive {
        let mut sensitive = Sensitive::default();
        self.outputs
            .values()
            .filter(|output| output.sensitive)
            .for_each(|output| sensitive.output(&output.value));
        for Resource {
            r#type,
            name,
            instances,
            ..
        } in &self.resources
        {
            sensitive.spare(r#type, name);
            for instance in instances {
                for path in instance["sensitive_attributes"]
                    .as_array()
                    .into_iter()
                    .flatten()
                {
                    let marked = path
                        .as_array()
                        .into_iter()
                        .flatten()
                        .fold(&instance["attributes"], follow);
                    if r#type == COPYING_TYPE && path[0]["value"] == "input" {
                        sensitive.mark_copied(without_type(marked));
                    } else {
                        sensitive.mark(marked, &Value::Bool(true));
                    }
                }
            }
        }
        sensitive
    }
}

/// An attribute of no fixed type is stored as its value beside its type.
fn without_type(value: &Value) -> &Value {
    match value.as_object() {
        Some(entries) if entries.len() == 2 && entries.contains_key("type") => {
            entries.get("value").unwrap_or(value)
        }
        _ => value,
    }
}

/// One step of a path: `{"type": "get_attr", "value": NAME}` or `{"type": "index", "value": {"value": KEY}}`.
fn follow<'a>(value: &'a Value, step: &Value) -> &'a Value {
    let key = if step["type"] == "index" {
        &step["value"]["value"]
    } else {
        &step["value"]
    };
    let found = |value: &'a Value| match key.as_str() {
        Some(name) => value.get(name),
        None => value.get(key.as_u64()? as usize),
    };
    found(value)
        .or_else(|| found(without_type(value)))
        .unwrap_or(&Value::Null)
}
