//! Works out as much of a text as can be known with no engine.

use std::{cell::Cell, collections::BTreeMap, path::Path};

use hcl_edit::{
    expr::{Expression, ObjectKey, TraversalOperator},
    template::Element,
};

use super::blocks::Block;

/// Stands for what is not known, so that the text is a pattern.
pub const UNKNOWN: &str = plangate_pipeline::resolve::ANY;
/// Goes before an absolute path that comes from where the files are, as `path.module` does.
pub const ANCHOR: char = '\u{1}';

/// Locals can refer to each other without end.
const MOST_STEPS: u32 = 200;

type Functions<'a> = &'a dyn Fn(&str, &[String]) -> Option<String>;

#[derive(Default)]
pub struct Evaluator<'a> {
    /// By references such as `var.env`.
    pub names: BTreeMap<String, String>,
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
            self.names.insert(name.to_owned(), Self::anchor(path));
        }
    }

    pub fn text(&self, expression: &Expression) -> String {
        self.steps.set(0);
        self.part(expression)
    }

    /// The entries of an object, each as text.
    pub fn entries(&self, expression: &Expression) -> BTreeMap<String, String> {
        let object = match reference(expression).as_deref() {
            Some(["local", name]) => self.locals.get(name).and_then(|value| value.as_object()),
            _ => expression.as_object(),
        };
        let name = |key: &ObjectKey| match key {
            ObjectKey::Ident(name) => name.as_str().to_owned(),
            ObjectKey::Expression(name) => self.text(name),
        };
        object
            .into_iter()
            .flatten()
            .map(|(key, value)| (name(key), self.text(value.expr())))
            .collect()
    }

    fn part(&self, expression: &Expression) -> String {
        self.steps.update(|steps| steps + 1);
        let known = match expression {
            _ if self.steps.get() > MOST_STEPS => None,
            Expression::String(text) => Some(text.to_string()),
            Expression::Number(number) => Some(number.value().to_string()),
            Expression::Parenthesis(inner) => Some(self.part(inner.inner())),
            Expression::StringTemplate(template) => Some(self.template(template.iter())),
            Expression::HeredocTemplate(heredoc) => Some(self.template(heredoc.template.iter())),
            Expression::FuncCall(call) => {
                let arguments: Vec<String> = call
                    .args
                    .iter()
                    .map(|argument| self.part(argument))
                    .collect();
                self.call(call.name.name.as_str(), &arguments)
            }
            other => match reference(other).as_deref() {
                // Terragrunt reads another file's locals through an include, or through a local of its own.
                Some(["local", name] | [.., "locals", name]) => {
                    self.locals.get(name).map(|value| self.part(value))
                }
                Some(names) => self.names.get(&names.join(".")).cloned(),
                None => None,
            },
        };
        known.unwrap_or_else(|| UNKNOWN.to_owned())
    }

    fn template<'e>(&self, elements: impl Iterator<Item = &'e Element>) -> String {
        let text = |element: &Element| match element {
            Element::Literal(text) => text.to_string(),
            Element::Interpolation(inner) => self.part(&inner.expr),
            Element::Directive(_) => UNKNOWN.to_owned(),
        };
        elements.map(text).collect()
    }

    fn call(&self, name: &str, arguments: &[String]) -> Option<String> {
        match (name, arguments) {
            ("abspath" | "tostring", [only]) => Some(only.clone()),
            ("dirname", [path]) if path.starts_with(ANCHOR) => Some(format!("{path}/..")),
            ("format", [form, values @ ..]) => {
                let mut pieces = form.split("%s");
                let start = pieces.next()?.to_owned();
                Some(
                    pieces
                        .zip(values)
                        .fold(start, |text, (piece, value)| text + value + piece),
                )
            }
            _ => self.functions?(name, arguments),
        }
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
