//! What expressions can see while a pipeline is resolved, and the faults found so far.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    rc::Rc,
    str::FromStr,
};

use plangate_base::{ProvisionerId, StageId, arn::Arn, text::suggest};
use plangate_expression::{Expression, Names, Syntax, as_text};
use serde_json::Value;

use super::{Files, Start, target::Target};
use crate::{
    project::Project,
    source_scan::Found,
    syntax::Pipeline,
    yaml::{self, Fault, Place},
};

/// The names of a provisioner and of all that it extends, the nearest first.
pub type Chain = Rc<[String]>;

/// Variables are copied into every place that names them, which must not multiply without end.
const MOST_BYTES: usize = 16 << 20;

/// Past so many faults, no names are suggested: each suggestion is compared with all the others.
const MOST_HINTED_FAULTS: usize = 50;

/// A variable's value. A guess stands in for one that only a run can give.
pub struct Binding {
    pub value: Value,
    pub guess: bool,
    /// A run may give it any value.
    pub free: bool,
    /// The value may hold expressions, and no run can give another.
    pub computed: bool,
}

pub struct Scope<'a> {
    pub pipeline: &'a Pipeline,
    start: Option<&'a Start<'a>>,
    pub project: Option<&'a Project>,
    pub target: RefCell<Option<Target>>,
    pub(super) unknown_target: Cell<bool>,
    /// The one that the stage applied last.
    pub provisioner: RefCell<Option<ProvisionerId>>,
    /// How many variables' values are being read, one within another.
    depth: Cell<usize>,
    pub files: Files<'a>,
    /// Set while the keys of a provisioner that `discover` has found are read.
    pub found: RefCell<Option<Found>>,
    pub(super) chains: RefCell<BTreeMap<String, Chain>>,
    pub numbers: yaml::Numbers,
    pub variables: BTreeMap<String, Binding>,
    pub stage: Option<StageId>,
    faults: RefCell<Vec<Fault>>,
    guessed: Cell<bool>,
    /// Set while reading what a starter must not choose.
    fixed: Cell<bool>,
    /// Places whose value rests on a guess, so that a fault in the value proves nothing.
    uncertain: RefCell<BTreeSet<Place>>,
    bytes: Cell<usize>,
    /// Set if every variable that a run can give stands for any value.
    pub(super) is_outline: bool,
    /// The run's own variables that the text in hand has read.
    given_read: RefCell<BTreeSet<String>>,
    /// What formulas have made of each of the run's own variables.
    pub(super) derived: RefCell<BTreeMap<String, BTreeSet<String>>>,
}

impl<'a> Scope<'a> {
    pub fn new(
        pipeline: &'a Pipeline,
        text: &str,
        start: Option<&'a Start<'a>>,
        files: Files<'a>,
    ) -> Self {
        Self {
            pipeline,
            numbers: yaml::Numbers::of(text),
            start,
            project: start.map(|start| start.project),
            target: RefCell::default(),
            unknown_target: Cell::new(false),
            provisioner: RefCell::default(),
            depth: Cell::new(0),
            files,
            found: RefCell::default(),
            chains: RefCell::default(),
            variables: BTreeMap::new(),
            stage: None,
            faults: RefCell::default(),
            guessed: Cell::new(false),
            fixed: Cell::new(false),
            uncertain: RefCell::default(),
            bytes: Cell::new(0),
            is_outline: false,
            given_read: RefCell::default(),
            derived: RefCell::default(),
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

    pub fn has_faults(&self) -> bool {
        !self.faults.borrow().is_empty()
    }

    /// A hint for a provisioner that is not among `known`.
    pub fn suggest_provisioner(
        &self,
        wrong: &str,
        known: impl IntoIterator<Item = impl Display>,
    ) -> String {
        match self.faults.borrow().len() < MOST_HINTED_FAULTS {
            true => suggest(wrong, "provisioners", known),
            false => "name one of the pipeline's provisioners".to_owned(),
        }
    }

    /// For what is read again where it is used, and is found fault with there.
    pub fn unchecked<T>(&self, read: impl FnOnce() -> T) -> T {
        let known = self.faults.borrow().len();
        let result = read();
        self.faults.borrow_mut().truncate(known);
        result
    }

    pub fn enter(&mut self, stage: Option<StageId>) {
        (self.stage, self.target, self.provisioner) =
            (stage, RefCell::default(), RefCell::default());
    }

    /// Stands in for a value that only a run can know.
    pub(super) fn guess(&self) -> Expression {
        self.guessed.set(true);
        Expression::Value("unknown".into())
    }

    /// Reads the expressions in a value that another expression has led to.
    pub(super) fn nested(&self, value: &Value) -> Result<Expression, Syntax> {
        if self.depth.get() > 100 {
            return Err(Syntax::new(
                "a variable's value refers to itself",
                "break the cycle",
            ));
        }
        self.spend(value)?;
        self.depth.update(|depth| depth + 1);
        let read = match value {
            Value::String(text) => plangate_expression::parse(text, self),
            Value::Array(items) => items
                .iter()
                .map(|item| self.nested(item))
                .collect::<Result<_, _>>()
                .map(Expression::List),
            Value::Object(entries) => {
                let entries = entries
                    .iter()
                    .map(|(key, entry)| Ok((key.clone(), self.nested(entry)?)));
                entries.collect::<Result<_, _>>().map(Expression::Map)
            }
            other => Ok(Expression::Value(other.clone())),
        };
        self.depth.update(|depth| depth - 1);
        read
    }

    fn spend(&self, value: &Value) -> Result<(), Syntax> {
        if self.bytes.get() > MOST_BYTES {
            return Err(Syntax::new(
                "the variables add more than 16 MiB to the run",
                "keep large values in the source",
            ));
        }
        self.bytes.update(|bytes| bytes + value.to_string().len());
        Ok(())
    }

    pub fn finish(self) -> Result<(), Vec<Fault>> {
        let faults = self.faults.into_inner();
        if faults.is_empty() {
            Ok(())
        } else {
            Err(faults)
        }
    }

    /// Runs a parser that reads this scope's names, and records its complaint.
    pub fn read<T>(
        &self,
        place: &Place,
        parser: impl FnOnce(&dyn Names) -> Result<T, Syntax>,
    ) -> Option<T> {
        self.guessed.set(false);
        self.given_read.take();
        let parsed = parser(self)
            .map_err(|Syntax { message, hint }| self.fault(place, message, hint))
            .ok();
        if self.guessed.get() {
            self.uncertain.borrow_mut().insert(place.clone());
        }
        parsed
    }

    pub fn expression(&self, place: &Place, text: &str) -> Expression {
        self.read(place, |names| plangate_expression::parse(text, names))
            .unwrap_or(Expression::Value(Value::Null))
    }

    /// Reads the expressions in every string of `value`.
    pub fn tree(&self, place: &Place, value: &Value) -> Expression {
        match value {
            Value::String(text) => self.expression(place, text),
            Value::Array(items) => Expression::List(
                items
                    .iter()
                    .enumerate()
                    .map(|(index, item)| self.tree(&place.at(index), item))
                    .collect(),
            ),
            Value::Object(entries) => Expression::Map(
                entries
                    .iter()
                    .map(|(key, entry)| (key.clone(), self.tree(&place.at(key), entry)))
                    .collect(),
            ),
            other => Expression::Value(self.numbers.restore(place, other)),
        }
    }

    /// Text that must be known when the run starts.
    pub fn text(&self, place: &Place, text: &str) -> Option<String> {
        self.read(place, |names| {
            match plangate_expression::parse(text, names)? {
                Expression::Value(value) => Ok(as_text(&value)),
                _ => Err(Syntax::new(
                    "this value must be known when the run starts",
                    "use variables here, not outputs or secrets",
                )),
            }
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
        texts
            .iter()
            .enumerate()
            .filter_map(|(index, text)| self.text(&place.at(index), text))
            .collect()
    }

    pub fn role(&self, place: &Place, text: &str) -> Option<String> {
        let arn = self.fixed(|| self.text(place, text))?;
        if !Arn::parse(&arn).is_some_and(|arn| arn.is_role()) {
            self.fault(
                place,
                "this is not a role's ARN",
                "write arn:aws:iam::ACCOUNT:role/NAME",
            );
        }
        Some(arn)
    }

    pub fn parsed<T: FromStr<Err: Display>>(&self, place: &Place, text: &str) -> Option<T> {
        let parsed = self.text(place, text)?.parse();
        parsed
            .map_err(|error| self.fault(place, format!("{error}"), "correct the value"))
            .ok()
    }
}

impl Names for Scope<'_> {
    fn variable(&self, name: &str) -> Result<Expression, Syntax> {
        let Some(binding) = self.variables.get(name) else {
            let hint = suggest(name, "variables", self.variables.keys());
            return Err(Syntax::new(
                format!("the pipeline has no variable `{name}`"),
                hint,
            ));
        };
        if binding.computed {
            return self.nested(&binding.value);
        }
        if self.fixed.get() && binding.free {
            return Err(Syntax::new(
                "whoever starts a run could choose this value",
                format!("list the `allowed` values of `{name}`; for another ref, a run has --ref"),
            ));
        }
        self.spend(&binding.value)?;
        self.guessed.set(self.guessed.get() || binding.guess);
        if binding.free
            && self
                .start
                .is_some_and(|start| start.variables.contains_key(name))
        {
            self.given_read.borrow_mut().insert(name.to_owned());
        }
        Ok(Expression::Value(binding.value.clone()))
    }

    fn computed(&self, result: Result<Expression, Syntax>) -> Result<Expression, Syntax> {
        match &result {
            _ if self.guessed.get() && self.is_outline => {
                return Ok(Expression::Value(super::ANY.into()));
            }
            // The guess may be all that is wrong.
            Err(_) if self.guessed.get() => return Ok(self.guess()),
            Ok(Expression::Value(value @ Value::String(text))) if !text.is_empty() => {
                self.spend(value)?;
                for name in self.given_read.borrow().iter() {
                    self.spend(value)?;
                    let mut derived = self.derived.borrow_mut();
                    derived
                        .entry(name.clone())
                        .or_default()
                        .insert(text.clone());
                }
            }
            _ => {}
        }
        result
    }

    fn setting(&self, path: &[&str]) -> Result<Expression, Syntax> {
        self.read_setting(path)
    }

    fn fact(&self, path: &str) -> Option<String> {
        match path {
            "pipeline.name" => Some(self.pipeline.name.to_string()),
            "run.id" => Some(
                self.start
                    .map_or("run", |start| start.run.as_str())
                    .to_owned(),
            ),
            "run.starter" => Some(
                self.start
                    .map_or("starter", |start| start.starter)
                    .to_owned(),
            ),
            "run.started_ms" => Some(
                self.start
                    .map_or(0, |start| start.now.0.as_millisecond())
                    .to_string(),
            ),
            "run.trigger" => Some(
                if self.start.is_some_and(|start| start.automatic) {
                    "WEBHOOK"
                } else {
                    "MANUAL"
                }
                .to_owned(),
            ),
            "stage.provisioner" => self
                .provisioner
                .borrow()
                .as_ref()
                .map(ProvisionerId::to_string),
            "INFRA_KEY" => Some(self.infrastructure_key()),
            "INFRA_KEY_SHORT_ID" => Some(self.infrastructure_key()[..6].to_owned()),
            "stage.id" => self.stage.as_ref().map(StageId::to_string),
            _ => {
                let name = path.strip_prefix("discover.")?;
                let found = self.found.borrow();
                found.as_ref()?.fact(name, self.pipeline.name.as_str())
            }
        }
    }
}
