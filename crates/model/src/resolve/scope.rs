//! What expressions can see while a pipeline is resolved, and the faults found so far.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    fmt::Display,
    str::FromStr,
};

use serde_json::Value;

use super::Uploads;
use crate::{
    PipelineName, RunId, StageId,
    expression::{self, Expression, Names, Syntax, as_text},
    pipeline::Pipeline,
    text::suggest,
    yaml::{self, Fault, Place},
};

/// Variables are copied into every place that names them, which must not multiply without end.
const MOST_BYTES: usize = 16 << 20;

/// A variable's value. A guess stands in for one that only a run can give.
pub struct Binding {
    pub value: Value,
    pub guess: bool,
    /// A run may give it any value.
    pub free: bool,
}

pub struct Scope<'a> {
    pipeline: &'a PipelineName,
    run: Option<&'a RunId>,
    pub uploads: Uploads<'a>,
    pub numbers: yaml::Numbers,
    pub variables: BTreeMap<String, Binding>,
    pub stage: Option<StageId>,
    faults: RefCell<Vec<Fault>>,
    guessed: Cell<bool>,
    /// Set while reading what a starter must not choose.
    fixed: Cell<bool>,
    /// Places whose value rests on a guess, so that a fault in the value proves nothing.
    uncertain: RefCell<Vec<Place>>,
    bytes: Cell<usize>,
}

impl<'a> Scope<'a> {
    pub fn new(pipeline: &'a Pipeline, text: &str, run: Option<&'a RunId>, uploads: Uploads<'a>) -> Self {
        Self {
            pipeline: &pipeline.name,
            numbers: yaml::Numbers::of(text),
            run,
            uploads,
            variables: BTreeMap::new(),
            stage: None,
            faults: RefCell::default(),
            guessed: Cell::new(false),
            fixed: Cell::new(false),
            uncertain: RefCell::default(),
            bytes: Cell::new(0),
        }
    }

    pub fn fault(&self, place: &Place, message: impl Into<String>, hint: impl Into<String>) {
        if !self.uncertain.borrow().contains(place) {
            self.faults.borrow_mut().push(Fault {
                place: place.clone(),
                message: message.into(),
                hint: hint.into(),
            });
        }
    }

    pub fn finish(self) -> Result<(), Vec<Fault>> {
        let faults = self.faults.into_inner();
        if faults.is_empty() { Ok(()) } else { Err(faults) }
    }

    /// Runs a parser that reads this scope's names, and records its complaint.
    pub fn read<T>(&self, place: &Place, parser: impl FnOnce(&dyn Names) -> Result<T, Syntax>) -> Option<T> {
        self.guessed.set(false);
        let parsed = parser(self).map_err(|Syntax { message, hint }| self.fault(place, message, hint)).ok();
        if self.guessed.get() {
            self.uncertain.borrow_mut().push(place.clone());
        }
        parsed
    }

    pub fn expression(&self, place: &Place, text: &str) -> Expression {
        self.read(place, |names| expression::parse(text, names)).unwrap_or(Expression::Value(Value::Null))
    }

    /// Reads the expressions in every string of `value`.
    pub fn tree(&self, place: &Place, value: &Value) -> Expression {
        match value {
            Value::String(text) => self.expression(place, text),
            Value::Array(items) => Expression::List(
                items.iter().enumerate().map(|(index, item)| self.tree(&place.at(index), item)).collect(),
            ),
            Value::Object(entries) => Expression::Map(
                entries.iter().map(|(key, entry)| (key.clone(), self.tree(&place.at(key), entry))).collect(),
            ),
            other => Expression::Value(self.numbers.restore(place, other)),
        }
    }

    /// Text that must be known when the run starts.
    pub fn text(&self, place: &Place, text: &str) -> Option<String> {
        self.read(place, |names| match expression::parse(text, names)? {
            Expression::Value(value) => Ok(as_text(&value)),
            _ => Err(Syntax::new(
                "this value must be known when the run starts",
                "use variables here, not outputs or secrets",
            )),
        })
    }

    /// Runs `read` with only the variables that have `allowed`.
    pub fn fixed<T>(&self, read: impl FnOnce() -> T) -> T {
        let before = self.fixed.replace(true);
        let result = read();
        self.fixed.set(before);
        result
    }

    pub fn texts(&self, place: &Place, texts: &[String]) -> Vec<String> {
        texts.iter().enumerate().filter_map(|(index, text)| self.text(&place.at(index), text)).collect()
    }

    pub fn role(&self, place: &Place, text: &str) -> Option<String> {
        let arn = self.fixed(|| self.text(place, text))?;
        if !matches!(arn.split(':').collect::<Vec<_>>()[..], ["arn", _, "iam", "", _, role] if role.starts_with("role/"))
        {
            self.fault(place, "this is not a role's ARN", "write arn:aws:iam::ACCOUNT:role/NAME");
        }
        Some(arn)
    }

    pub fn parsed<T: FromStr<Err: Display>>(&self, place: &Place, text: &str) -> Option<T> {
        let parsed = self.text(place, text)?.parse();
        parsed.map_err(|error| self.fault(place, format!("{error}"), "correct the value")).ok()
    }
}

impl Names for Scope<'_> {
    fn variable(&self, name: &str) -> Result<Value, Syntax> {
        let Some(binding) = self.variables.get(name) else {
            let hint = suggest(name, "variables", self.variables.keys());
            return Err(Syntax::new(format!("the pipeline has no variable `{name}`"), hint));
        };
        if self.fixed.get() && binding.free {
            return Err(Syntax::new(
                "whoever starts a run could choose this value",
                format!("list the `allowed` values of `{name}`; for another ref, a run has --ref"),
            ));
        }
        if self.bytes.get() > MOST_BYTES {
            return Err(Syntax::new(
                "the variables add more than 16 MiB to the run",
                "keep large values in the source",
            ));
        }
        self.bytes.set(self.bytes.get() + binding.value.to_string().len());
        self.guessed.set(self.guessed.get() || binding.guess);
        Ok(binding.value.clone())
    }

    fn fact(&self, path: &str) -> Option<String> {
        match path {
            "pipeline.name" => Some(self.pipeline.to_string()),
            "run.id" => Some(self.run.map_or("run", RunId::as_str).to_owned()),
            "stage.id" => self.stage.as_ref().map(StageId::to_string),
            _ => None,
        }
    }
}
