//! An expression as a tree, and the outputs and secrets that it reads.

use std::collections::BTreeMap;

use plangate_base::{Code, Failure, ProvisionerId, Secret, StageId, StepId, text::list};
use plangate_mask::MASK;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    operation::{Operation, as_text},
    outputs::Outputs,
    stand_in,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Expression {
    Value(Value),
    /// A value that came from a sensitive output. Found only in sealed objects.
    Sensitive(Value),
    Output(OutputReference),
    Secret(String),
    /// The path of a file that holds the secret. Only an environment variable can have it.
    SecretFile(String),
    /// Null while an output that it reads is missing.
    Optional(Box<Expression>),
    /// A step of a formula that reads an output, with its operands.
    Computed(Operation, Vec<Expression>),
    Text(Vec<Expression>),
    List(Vec<Expression>),
    Map(BTreeMap<String, Expression>),
}

/// What has outputs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Producer {
    Provisioner(ProvisionerId),
    Step { stage: StageId, step: StepId },
}

impl std::fmt::Display for Producer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Provisioner(id) => write!(formatter, "provisioner {id}"),
            Self::Step { stage, step } => write!(formatter, "step {stage}/{step}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutputReference {
    pub producer: Producer,
    pub name: String,
    /// Keys and indexes into the output's value.
    pub path: Vec<String>,
}

/// The name of the output that holds all the others, as `terraform output -json` has them.
pub const ALL_OUTPUTS: &str = "*";

/// The outputs that a step's expressions can see.
pub type Known = BTreeMap<Producer, Outputs>;

/// Secrets by name.
pub type Secrets = BTreeMap<String, Secret>;

impl OutputReference {
    /// The value, and whether it is sensitive.
    pub fn find<'a>(&self, known: &'a Known) -> Result<(&'a Value, bool), Failure> {
        let Self {
            producer,
            name,
            path,
        } = self;
        let outputs = known.get(producer);
        let Some(output) = outputs.and_then(|outputs| outputs.get(name)) else {
            let names = list(outputs.into_iter().flat_map(Outputs::keys));
            return Err(Failure::new(
                Code::MissingOutput,
                format!("{producer} has no output `{name}`; its outputs are: {names}"),
                "correct the name, or see that the output is produced before this step",
            ));
        };
        let mut value = &output.value;
        for key in path {
            let inner = match value {
                _ if stand_in::is_one(value) => break,
                Value::Array(items) => key.parse().ok().and_then(|index: usize| items.get(index)),
                other => other.get(key),
            };
            value = inner.ok_or_else(|| {
                Failure::new(
                    Code::MissingOutput,
                    format!(
                        "output `{name}` of {producer} has nothing at `{}`",
                        path.join(".")
                    ),
                    "`plangate outputs` shows the value's shape",
                )
            })?;
        }
        Ok((value, output.sensitive))
    }
}

impl Expression {
    /// Every value and reference in the tree.
    pub fn leaves(&self) -> Vec<&Expression> {
        match self {
            Self::Text(parts) | Self::List(parts) | Self::Computed(_, parts) => {
                parts.iter().flat_map(Self::leaves).collect()
            }
            Self::Map(entries) => entries.values().flat_map(Self::leaves).collect(),
            Self::Optional(inner) => inner.leaves(),
            leaf => vec![leaf],
        }
    }

    pub fn outputs(&self) -> impl Iterator<Item = &OutputReference> {
        self.leaves().into_iter().filter_map(|leaf| match leaf {
            Self::Output(reference) => Some(reference),
            _ => None,
        })
    }

    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.leaves().into_iter().filter_map(|leaf| match leaf {
            Self::Secret(name) | Self::SecretFile(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// Puts values in the place of outputs. Secrets stay references.
    pub fn bind(&mut self, known: &Known) -> Result<(), Failure> {
        self.bind_except(known, &|_| false)
    }

    pub fn bind_except(
        &mut self,
        known: &Known,
        left: &dyn Fn(&OutputReference) -> bool,
    ) -> Result<(), Failure> {
        match self {
            Self::Computed(operation, operands)
                if !operands.iter().flat_map(Self::outputs).any(left) =>
            {
                *self = compute(*operation, operands, known)?;
                Ok(())
            }
            Self::Text(parts) | Self::List(parts) | Self::Computed(_, parts) => parts
                .iter_mut()
                .try_for_each(|part| part.bind_except(known, left)),
            Self::Map(entries) => entries
                .values_mut()
                .try_for_each(|entry| entry.bind_except(known, left)),
            Self::Optional(inner) => {
                *self = inner
                    .bind_except(known, left)
                    .map_or(Self::Value(Value::Null), |()| *inner.clone());
                Ok(())
            }
            Self::Output(reference) if left(reference) => Ok(()),
            Self::Output(reference) => {
                *self = match reference.find(known)? {
                    (value, true) => Self::Sensitive(value.clone()),
                    (value, false) => Self::Value(value.clone()),
                };
                Ok(())
            }
            Self::Value(_) | Self::Sensitive(_) | Self::Secret(_) | Self::SecretFile(_) => Ok(()),
        }
    }

    /// The value of a bound expression.
    pub fn value(&self, secrets: &Secrets) -> Result<Value, Failure> {
        Ok(match self {
            Self::Value(value) | Self::Sensitive(value) => value.clone(),
            Self::Output(reference) => reference.find(&Known::new())?.0.clone(),
            Self::Optional(inner) => inner.value(secrets)?,
            Self::Computed(operation, operands) => {
                compute(*operation, operands, &Known::new())?.value(secrets)?
            }
            Self::SecretFile(name) => {
                let message =
                    format!("secret `{name}` is asked for as a file where there can be none");
                return Err(Failure::new(
                    Code::InvalidValue,
                    message,
                    "`getFile` must be the whole value of an environment variable",
                ));
            }
            Self::Secret(name) => match secrets.get(name) {
                Some(secret) => secret.expose().into(),
                None => {
                    return Err(Failure::internal(format!(
                        "secret `{name}` was not given to this job"
                    )));
                }
            },
            Self::Text(parts) => parts
                .iter()
                .map(|part| part.text(secrets))
                .collect::<Result<String, _>>()?
                .into(),
            Self::List(items) => items
                .iter()
                .map(|item| item.value(secrets))
                .collect::<Result<Vec<_>, _>>()?
                .into(),
            Self::Map(entries) => {
                let entries = entries
                    .iter()
                    .map(|(key, entry)| Ok((key.clone(), entry.value(secrets)?)));
                Value::Object(entries.collect::<Result<_, Failure>>()?)
            }
        })
    }

    /// For people to read: what is sensitive is masked.
    pub fn shown(&self, known: &Known) -> String {
        match self {
            Self::Text(parts) => parts.iter().map(|part| part.shown(known)).collect(),
            Self::Value(value) => as_text(value),
            Self::Output(reference) => match reference.find(known) {
                Ok((value, false)) => as_text(value),
                Ok(_) => MASK.to_owned(),
                Err(_) => format!("({})", reference.name),
            },
            Self::Computed(operation, operands) => match compute(*operation, operands, known) {
                Ok(result) => result.shown(known),
                Err(_) => "(not known)".to_owned(),
            },
            _ => MASK.to_owned(),
        }
    }

    pub fn text(&self, secrets: &Secrets) -> Result<String, Failure> {
        self.value(secrets).map(|value| as_text(&value))
    }
}

/// The result of an operation. It is sensitive if anything that was read for it is.
fn compute(
    operation: Operation,
    operands: &[Expression],
    known: &Known,
) -> Result<Expression, Failure> {
    let refused = |message| {
        Failure::new(
            Code::InvalidValue,
            message,
            "correct the formula, or the value that it is given",
        )
    };
    let mut is_sensitive = false;
    let mut read = |operand: &Expression| {
        let mut bound = operand.clone();
        bound.bind(known)?;
        is_sensitive |=
            (bound.leaves().iter()).any(|leaf| matches!(leaf, Expression::Sensitive(_)));
        bound.value(&Secrets::new())
    };
    // Nothing can be worked out from what is not known yet.
    let unknown = |values: &[Value]| {
        let origin = values.iter().flat_map(stand_in::origins_in).next()?;
        Some(Value::from(stand_in::of(&origin)))
    };
    let first = read(&operands[0])?;
    if let Some(unknown) = unknown(std::slice::from_ref(&first)) {
        return Ok(Expression::Value(unknown));
    }
    let value = match operation
        .deciding_operand(&first)
        .transpose()
        .map_err(refused)?
    {
        Some(0) => first,
        Some(index) => read(&operands[index])?,
        None => {
            let values = [Ok(first)]
                .into_iter()
                .chain(operands[1..].iter().map(read));
            let values: Vec<Value> = values.collect::<Result<_, _>>()?;
            match unknown(&values) {
                Some(unknown) => unknown,
                None => operation.apply(&values).map_err(refused)?,
            }
        }
    };
    Ok(match is_sensitive {
        true => Expression::Sensitive(value),
        false => Expression::Value(value),
    })
}
