//! What a deploy step's target is given.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{Code, Failure, ProvisionerId};
use plangate_expression::{Expression, Known, OutputReference, Producer, Secrets};
use plangate_spec::layout;
use serde_json::{Value, json};

/// What Step Functions takes. Lambda takes more, but one limit is easier to know.
const MOST_BYTES: usize = 256 << 10;

/// Where a target finds one run's value of a sensitive output.
pub struct Location {
    pub api: String,
    /// With its version. `None` if Parameter Store does not have the value.
    pub parameter: Option<String>,
}

/// By provisioner and output.
pub type Locations = BTreeMap<(ProvisionerId, String), Location>;

/// Those that `input` names, by provisioner and output.
pub fn sensitive_outputs(input: &Expression, known: &Known) -> BTreeSet<(ProvisionerId, String)> {
    let named = |output: &OutputReference| match &output.producer {
        Producer::Provisioner(id) if output.find(known).ok()?.1 => {
            Some((id.clone(), output.name.clone()))
        }
        _ => None,
    };
    input.outputs().filter_map(named).collect()
}

/// The target's input, with a reference in the place of each secret and sensitive output.
pub fn input(
    expression: &Expression,
    known: &Known,
    locations: &Locations,
    stack: &str,
) -> Result<String, Failure> {
    let text = render(expression, known, locations, stack)?.to_string();
    if text.len() > MOST_BYTES {
        return Err(Failure::new(
            Code::InvalidValue,
            "the deploy step's input is over 256 KiB",
            "let the target read large outputs from the API",
        ));
    }
    Ok(text)
}

fn render(
    expression: &Expression,
    known: &Known,
    locations: &Locations,
    stack: &str,
) -> Result<Value, Failure> {
    let entry = |(key, entry): (&String, &Expression)| {
        Ok((key.clone(), render(entry, known, locations, stack)?))
    };
    match expression {
        Expression::List(items) => items
            .iter()
            .map(|item| render(item, known, locations, stack))
            .collect(),
        Expression::Map(entries) => entries
            .iter()
            .map(entry)
            .collect::<Result<_, _>>()
            .map(Value::Object),
        Expression::Optional(inner) => {
            Ok(render(inner, known, locations, stack).unwrap_or_default())
        }
        Expression::Secret(name) | Expression::SecretFile(name) => {
            Ok(json!({"$ref": {"sensitive": true, "secret": layout::secret(stack, name)}}))
        }
        Expression::Output(output)
            if let Producer::Provisioner(id) = &output.producer
                && let Some(Location { api, parameter }) =
                    locations.get(&(id.clone(), output.name.clone())) =>
        {
            Ok(
                json!({"$ref": {"sensitive": true, "parameter": parameter, "api": api, "path": output.path}}),
            )
        }
        other => {
            let mut bound = other.clone();
            bound.bind(known)?;
            if bound
                .leaves()
                .iter()
                .any(|leaf| !matches!(leaf, Expression::Value(_)))
            {
                let hint = "give a secret, or a provisioner's sensitive output, as a whole value: it is passed by reference";
                return Err(Failure::new(
                    Code::InvalidValue,
                    "the deploy step's input would hold a sensitive value",
                    hint,
                ));
            }
            bound.value(&Secrets::new())
        }
    }
}
