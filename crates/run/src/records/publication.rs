//! Outputs, and the forms in which they reach SSM and events.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{ProvisionerId, StepKey};
use plangate_expression::{ALL_OUTPUTS, Output, Outputs, as_text};
use plangate_spec::layout;
use serde_json::{Value, json};

/// A standard parameter holds 4 KB.
const PARAMETER_BYTES: usize = 4096;
/// Parameter Store takes three writes a second, so more would outlast the time that a step gives it anyway.
const MOST_AWAITED: usize = 500;
/// An event holds 256 KB, which leaves this much for values.
const EVENT_BYTES: usize = 128 << 10;

/// The plain outputs to pass by reference so that the rest fit in `budget` bytes: the largest first.
pub fn overflow(outputs: &Outputs, budget: usize) -> BTreeSet<&str> {
    let plain = outputs.iter().filter(|(_, output)| !output.sensitive);
    let mut sizes: Vec<(usize, &str)> = plain
        .map(|(name, output)| (output.value.to_string().len(), name.as_str()))
        .collect();
    sizes.sort_unstable();
    let mut total = 0;
    sizes.retain(|(size, _)| {
        total += size;
        total > budget
    });
    sizes.into_iter().map(|(_, name)| name).collect()
}

/// The outputs that are new, gone or different. Their types are left aside, since format 1 has none.
fn differing<'a>(before: &'a Outputs, after: &'a Outputs) -> BTreeSet<&'a String> {
    let content = |outputs: &'a Outputs, name: &str| {
        let output = outputs.get(name)?;
        Some((&output.value, output.sensitive))
    };
    let names = before.keys().chain(after.keys());
    names
        .filter(|name| content(before, name) != content(after, name))
        .collect()
}

/// The names whose values differ. A stage's record has room for only so many.
pub fn changed(before: &Outputs, after: &Outputs) -> Vec<String> {
    let names = differing(before, after);
    if names.iter().map(|name| name.len()).sum::<usize>() > 1000 {
        vec![ALL_OUTPUTS.to_owned()]
    } else {
        names.into_iter().cloned().collect()
    }
}

/// Whether a step can wait for Parameter Store to be brought from `before` to `after`, as later steps may count on.
pub fn is_quick_to_deliver(before: &Outputs, after: &Outputs) -> bool {
    let mut to_write = differing(before, after);
    to_write.retain(|name| after.contains_key(*name));
    to_write.len() <= MOST_AWAITED
}

/// The outputs of one apply, on their way out.
pub struct Publication<'a> {
    pub stack: &'a str,
    pub bucket: &'a str,
    pub provisioner: &'a ProvisionerId,
    pub step: &'a StepKey,
    pub outputs: &'a Outputs,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    pub value: String,
    pub secure: bool,
}

impl Publication<'_> {
    /// The plain outputs that some reader gets by reference. Each is an object of its own in the bucket.
    pub fn by_reference(&self) -> impl Iterator<Item = (&String, &Output)> {
        let overflow = overflow(self.outputs, EVENT_BYTES);
        self.outputs.iter().filter(move |(name, output)| {
            !output.sensitive && (overflow.contains(name.as_str()) || !fits_parameter(output))
        })
    }

    /// Where the API gives these values, whatever later runs publish.
    pub fn api_path(&self) -> String {
        format!(
            "/provisioners/{}/outputs?run={}",
            self.provisioner, self.step.run
        )
    }

    fn reference(&self, name: &str, output: &Output) -> Value {
        let mut reference = json!({
            "sensitive": output.sensitive,
            "api": self.api_path(),
        });
        if !output.sensitive {
            reference["s3"] =
                format!("s3://{}/{}", self.bucket, layout::output(self.step, name)).into();
        }
        json!({"$ref": reference})
    }

    /// By parameter name.
    pub fn parameters(&self) -> BTreeMap<String, Parameter> {
        let parameter = |(name, output): (&String, &Output)| {
            let value = if fits_parameter(output) {
                as_text(&output.value)
            } else {
                self.reference(name, output).to_string()
            };
            (
                layout::parameter(self.stack, self.provisioner, name),
                Parameter {
                    value,
                    secure: output.sensitive,
                },
            )
        };
        self.outputs.iter().map(parameter).collect()
    }

    /// The `outputs` of the event, or `None` if even their references would not fit. `stored` names the parameters that exist.
    pub fn event_outputs(&self, stored: &BTreeSet<String>) -> Option<Value> {
        let overflow = overflow(self.outputs, EVENT_BYTES);
        let entry = |(name, output): (&String, &Output)| {
            let by_reference = output.sensitive || overflow.contains(name.as_str());
            let mut value = if by_reference {
                self.reference(name, output)
            } else {
                output.value.clone()
            };
            let parameter = layout::parameter(self.stack, self.provisioner, name);
            if output.sensitive && fits_parameter(output) && stored.contains(&parameter) {
                value["$ref"]["parameter"] = parameter.into();
            }
            (name.clone(), value)
        };
        Some(Value::Object(self.outputs.iter().map(entry).collect()))
            .filter(|outputs| outputs.to_string().len() < 240_000)
    }
}

/// Parameter Store refuses what is empty or large, or looks like a reference to another parameter.
fn fits_parameter(output: &Output) -> bool {
    let text = as_text(&output.value);
    let nests = text
        .find("{{")
        .is_some_and(|open| text[open..].contains("}}"));
    (1..=PARAMETER_BYTES).contains(&text.len()) && !nests
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_waits_for_any_number_of_outputs_unless_too_many_have_changed() {
        let outputs = |changed: usize| -> Outputs {
            let output = |number| {
                (
                    format!("o{number}"),
                    Output::new(json!(number < changed), false),
                )
            };
            (0..2000).map(output).collect()
        };
        assert!(is_quick_to_deliver(&outputs(0), &outputs(500)));
        assert!(!is_quick_to_deliver(&outputs(0), &outputs(501)));
        assert!(!is_quick_to_deliver(&Outputs::new(), &outputs(0)));
    }

    #[test]
    fn what_ssm_or_an_event_cannot_hold_goes_by_reference() {
        let outputs: Outputs = serde_json::from_value(json!({
            "edge": {"value": "é".repeat(2048)}, "over": {"value": "é".repeat(2049)}, "huge": {"value": "x".repeat(300_000)},
            "empty": {"value": ""}, "template": {"value": "{{ name }}"}, "nested": {"value": {"a": {"b": null}}},
            "clé": {"value": "hunter2", "sensitive": true},
        }))
        .unwrap();
        let step = StepKey {
            run: "r".parse().unwrap(),
            stage: "s".parse().unwrap(),
            step: "apply".parse().unwrap(),
        };
        let publication = Publication {
            stack: "pg",
            bucket: "b",
            provisioner: &"net".parse().unwrap(),
            step: &step,
            outputs: &outputs,
        };

        let stored: Vec<_> = publication
            .by_reference()
            .map(|(name, _)| name.as_str())
            .collect();
        assert_eq!(stored, ["empty", "huge", "over", "template"]);
        let parameters = publication.parameters();
        assert_eq!(parameters["/pg/outputs/net/edge"].value, "é".repeat(2048));
        assert_eq!(
            parameters["/pg/outputs/net/nested"].value,
            r#"{"a":{"b":null}}"#
        );
        assert!(
            parameters["/pg/outputs/net/over"]
                .value
                .contains("s3://b/outputs/r/s/apply/values/over.json")
        );
        assert!(parameters["/pg/outputs/net/cl.c3.a9"].secure);

        let event = publication
            .event_outputs(&parameters.into_keys().collect())
            .unwrap();
        assert_eq!(event["over"], outputs["over"].value);
        assert_eq!(
            event["huge"]["$ref"]["s3"],
            "s3://b/outputs/r/s/apply/values/huge.json"
        );
        assert_eq!(
            event["clé"]["$ref"]["parameter"],
            "/pg/outputs/net/cl.c3.a9"
        );
        assert!(!event.to_string().contains("hunter2"));
        assert_eq!(
            publication.event_outputs(&BTreeSet::new()).unwrap()["clé"]["$ref"].get("parameter"),
            None
        );
    }
}
