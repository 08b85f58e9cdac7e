//! Works out as much of a value as can be known with no engine.

use std::{cell::Cell, collections::BTreeMap, path::Path};

use hcl_edit::{
    expr::{Expression, ObjectKey, Traversal, TraversalOperator},
    template::Element,
};
use plangate_expression::as_text;
use serde_json::{Map, Value};

use super::blocks::Block;

/// Stands for what is not known, so that the text is a pattern.
pub const UNKNOWN: &str = plangate_pipeline::resolve::ANY;
/// Goes before an absolute path that comes from where the files are, as `path.module` does.
pub const ANCHOR: char = '\u{1}';

/// Locals can refer to each other without end.
const MOST_STEPS: u32 = 1000;

type Functions<'a> = &'a dyn Fn(&str, &[String]) -> Option<String>;

#[derive(Default)]
pub struct Evaluator<'a> {
    /// By references such as `var.env`.
    names: BTreeMap<String, Value>,
    locals: BTreeMap<&'a str, &'a Expression>,
    pub functions: Option<Functions<'a>>,
    steps: Cell<u32>,
}

impl<'a> Evaluator<'a> {
    pub fn new(locals: impl Iterator<Item = &'a Block>) -> Self {
        let entries = locals.flat_map(|block| &block.expressions);
        Self {
            locals: entries
                .map(|(name, value)| (name.as_str(), value))
                .collect(),
            ..Self::default()
        }
    }

    pub fn anchor(folder: &Path) -> String {
        format!("{ANCHOR}{}", folder.display())
    }

    /// For the module in `folder`, when the engine runs in `root`.
    pub fn set_paths(&mut self, folder: &Path, root: &Path) {
        for (name, path) in [
            ("path.module", folder),
            ("path.root", root),
            ("path.cwd", root),
        ] {
            self.set(name, Self::anchor(path).into());
        }
    }

    /// `name` is a reference such as `var.env`.
    pub fn set(&mut self, name: &str, value: Value) {
        self.names.insert(name.to_owned(), value);
    }

    pub fn set_variables(&mut self, values: &Map<String, Value>) {
        for (name, value) in values {
            self.set(&format!("var.{name}"), value.clone());
        }
    }

    pub fn value(&self, expression: &Expression) -> Value {
        self.steps.set(0);
        self.part(expression)
    }

    pub fn text(&self, expression: &Expression) -> String {
        match expression {
            Expression::Array(_) | Expression::Object(_) => UNKNOWN.to_owned(),
            other => text_of(&self.value(other)),
        }
    }

    /// The entries of an object, each as text.
    pub fn entries(&self, expression: &Expression) -> BTreeMap<String, String> {
        let value = self.value(expression);
        let entries = value.as_object().into_iter().flatten();
        entries
            .map(|(name, entry)| (name.clone(), text_of(entry)))
            .collect()
    }

    fn part(&self, expression: &Expression) -> Value {
        self.steps.update(|steps| steps + 1);
        let known = match expression {
            _ if self.steps.get() > MOST_STEPS => None,
            Expression::String(text) => Some(text.as_str().into()),
            Expression::Number(number) => Some(number.value().to_string().into()),
            Expression::Parenthesis(inner) => Some(self.part(inner.inner())),
            Expression::StringTemplate(template) => Some(self.template(template.iter())),
            Expression::HeredocTemplate(heredoc) => Some(self.template(heredoc.template.iter())),
            Expression::Array(items) => Some(items.iter().map(|item| self.part(item)).collect()),
            Expression::Object(entries) => Some(
                (entries.iter())
                    .map(|(key, entry)| (self.key(key), self.part(entry.expr())))
                    .collect(),
            ),
            Expression::FuncCall(call) if !call.args.expand_final() => {
                let arguments: Vec<Value> = call.args.iter().map(|one| self.part(one)).collect();
                self.call(call.name.name.as_str(), &arguments)
            }
            Expression::Traversal(traversal) => self.follow(traversal),
            _ => None,
        };
        known.unwrap_or_else(|| UNKNOWN.into())
    }

    fn key(&self, key: &ObjectKey) -> String {
        match key {
            ObjectKey::Ident(name) => name.as_str().to_owned(),
            ObjectKey::Expression(name) => text_of(&self.part(name)),
        }
    }

    fn follow(&self, traversal: &Traversal) -> Option<Value> {
        let step = |operator: &TraversalOperator| match operator {
            TraversalOperator::GetAttr(name) => Some(name.as_str().to_owned()),
            TraversalOperator::Index(key) => Some(text_of(&self.part(key))),
            _ => None,
        };
        let operators = traversal.operators.iter();
        let steps: Vec<String> = operators
            .map(|operator| step(operator.value()))
            .collect::<Option<_>>()?;
        // Terragrunt reads another file's locals through an include, or through a local of its own.
        let of_other_file = steps.iter().position(|name| name == "locals");
        let (start, rest) = match (of_other_file, traversal.expr.as_variable()) {
            (Some(index), Some(_)) => (self.local(steps.get(index + 1)?)?, &steps[index + 2..]),
            (_, Some(first)) if first.as_str() == "local" => (self.local(&steps[0])?, &steps[1..]),
            (_, Some(first)) => {
                let name = format!("{}.{}", first.as_str(), steps[0]);
                (self.names.get(&name)?.clone(), &steps[1..])
            }
            (_, None) => (self.part(&traversal.expr), &steps[..]),
        };
        let found = rest.iter().try_fold(&start, |value, key| match value {
            Value::Array(items) => items.get(key.parse::<usize>().ok()?),
            other => other.get(key),
        });
        found.cloned()
    }

    fn local(&self, name: &str) -> Option<Value> {
        Some(self.part(self.locals.get(name)?))
    }

    fn template<'e>(&self, elements: impl Iterator<Item = &'e Element>) -> Value {
        let parts: Vec<Value> = elements
            .map(|element| match element {
                Element::Literal(text) => text.as_str().into(),
                Element::Interpolation(inner) => self.part(&inner.expr),
                Element::Directive(_) => UNKNOWN.into(),
            })
            .collect();
        match &parts[..] {
            [only] => only.clone(),
            several => several.iter().map(text_of).collect::<String>().into(),
        }
    }

    fn call(&self, name: &str, arguments: &[Value]) -> Option<Value> {
        match (name, arguments) {
            ("abspath" | "tostring" | "tomap" | "tolist", [only]) => Some(only.clone()),
            ("dirname", [Value::String(path)]) if path.starts_with(ANCHOR) => {
                Some(format!("{path}/..").into())
            }
            ("format", [Value::String(form), values @ ..]) => {
                let mut pieces = form.split("%s");
                let start = pieces.next()?.to_owned();
                let filled = pieces.zip(values);
                let text =
                    filled.fold(start, |text, (piece, value)| text + &text_of(value) + piece);
                Some(text.into())
            }
            ("join", [Value::String(separator), Value::Array(items)]) => Some(
                Vec::from_iter(items.iter().map(text_of))
                    .join(separator)
                    .into(),
            ),
            ("lookup", [map, Value::String(key), ..]) => map.get(key).cloned(),
            ("merge", maps) => {
                let maps: Vec<&Map<String, Value>> =
                    maps.iter().map(Value::as_object).collect::<Option<_>>()?;
                Some(maps.into_iter().flat_map(Map::clone).collect())
            }
            _ => {
                let texts = Vec::from_iter(arguments.iter().map(text_of));
                self.functions?(name, &texts).map(Value::from)
            }
        }
    }
}

fn text_of(value: &Value) -> String {
    match value {
        Value::Null | Value::Array(_) | Value::Object(_) => UNKNOWN.to_owned(),
        plain => as_text(plain),
    }
}

/// The names of a reference such as `var.env`.
pub fn reference(expression: &Expression) -> Option<Vec<&str>> {
    let traversal = expression.as_traversal()?;
    let rest = traversal
        .operators
        .iter()
        .map(|operator| match operator.value() {
            TraversalOperator::GetAttr(name) => Some(name.as_str()),
            _ => None,
        });
    [traversal.expr.as_variable().map(|name| name.as_str())]
        .into_iter()
        .chain(rest)
        .collect()
}
