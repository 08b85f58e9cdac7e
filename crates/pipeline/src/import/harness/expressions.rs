//! Finds the expressions in a text, and puts plangate's in their place.

use std::{cell::RefCell, collections::BTreeSet, ops::Range};

use plangate_expression::{Expression, Names, Syntax, Template, rewrite_script};
use serde_json::Value;

use super::{
    converter::{At, Converter},
    node::Node,
    scan::length,
    tree::Tree,
    variables::is_input,
};

/// What a text is, which says where its comments are.
#[derive(Clone, Copy)]
pub enum Language {
    Plain,
    Shell,
    Hcl,
}

fn spans(text: &str) -> Vec<Range<usize>> {
    let (mut spans, mut done) = (Vec::new(), 0);
    while let Some(start) = text[done..].find("<+").map(|offset| done + offset) {
        done = start + length(&text[start..]).unwrap_or(2);
        spans.push(start..done);
    }
    spans
}

fn splice(
    text: &str,
    spans: &[Range<usize>],
    mut replace: impl FnMut(usize, &str) -> String,
) -> String {
    let (mut spliced, mut done) = (String::new(), 0);
    for (index, span) in spans.iter().enumerate() {
        spliced.push_str(&text[done..span.start]);
        spliced.push_str(&replace(index, &text[span.clone()]));
        done = span.end;
    }
    spliced + &text[done..]
}

/// Notes which variables a parser reads.
#[derive(Default)]
struct Witness(RefCell<BTreeSet<String>>);

impl Names for Witness {
    fn variable(&self, name: &str) -> Result<Expression, Syntax> {
        self.0.borrow_mut().insert(name.to_owned());
        Ok(Expression::Value(Value::Null))
    }

    fn fact(&self, _: &str) -> Option<String> {
        None
    }
}

/// The numbers of the spans that are not in comments, by the parser that will read the text.
fn live(text: &str, spans: &[Range<usize>], language: Language) -> Option<BTreeSet<String>> {
    let (numbered, witness) = (
        splice(text, spans, |index, _| {
            super::variables::reference(&index.to_string())
        }),
        Witness::default(),
    );
    match language {
        Language::Plain => return None,
        Language::Shell => rewrite_script(&numbered, &witness).map(drop).ok()?,
        Language::Hcl => Template::parse(&numbered, &witness).map(drop).ok()?,
    }
    Some(witness.0.into_inner())
}

impl<'a> Converter<'a> {
    /// `text`, which stands at `node`, with its expressions converted.
    pub fn translate(&mut self, node: &Node<'_>, text: &str, language: Language, at: At) -> String {
        let spans = spans(text);
        let live = live(text, &spans, language);
        splice(text, &spans, |index, written| match &live {
            Some(live) if !live.contains(&index.to_string()) => written.to_owned(),
            _ => self.expression(node, written, at),
        })
    }

    pub fn expression(&mut self, node: &Node<'_>, written: &str, at: At) -> String {
        let body = written
            .strip_prefix("<+")
            .and_then(|rest| rest.strip_suffix('>'));
        let found = body
            .ok_or("end it with `>` on the same line".to_owned())
            .and_then(|body| self.reference(node, body.trim(), at));
        found.unwrap_or_else(|hint| {
            self.refuse_quoting(
                node,
                written,
                format!("the expression `{written}` is not supported"),
                hint,
            );
            "unsupported".to_owned()
        })
    }

    /// A field that holds one value. If it is an input, its variable is named for its step or stage, and for `name`.
    pub fn field(
        &mut self,
        node: &Node<'_>,
        name: &str,
        language: Language,
        at: At,
    ) -> Option<Tree> {
        if node.value.is_array() || node.value.is_object() {
            self.refuse(
                node,
                format!("`{}` must be one value", node.key()),
                "check its indentation",
            );
        }
        let node = node.clone().given()?;
        let text = if is_input(&node) {
            let owner = at
                .step
                .map(|step| &self.steps[step].node)
                .or(at.stage.map(|stage| &self.stages[stage].node));
            let owner = owner.map_or("pipeline".to_owned(), Node::written_identifier);
            if !matches!(language, Language::Plain) {
                self.refuse(
                    &node,
                    format!("the whole of `{}` cannot be an input", node.key()),
                    "a value never becomes code: write the text, with inputs as variables in it",
                );
            }
            self.variable_for_input(&node, &format!("{owner}_{name}"))
        } else {
            self.translate(&node, &node.raw(), language, at)
        };
        Some(Tree::leaf(text).from(&node.place))
    }

    pub fn text(&mut self, node: &Node<'_>, at: At) -> Option<Tree> {
        self.text_named(node, node.key(), at)
    }

    pub fn text_named(&mut self, node: &Node<'_>, name: &str, at: At) -> Option<Tree> {
        self.field(node, name, Language::Plain, at)
    }

    pub fn needed(&mut self, node: Node<'a>, at: At) -> Option<Tree> {
        let node = self.required(node);
        self.text(&node, at)
    }

    /// A script, or a file in HCL or JSON. Harness would paste a variable that is all of it, as code.
    pub fn code(&mut self, node: &Node<'a>, language: Language, at: At) -> Option<Tree> {
        let written = node.raw();
        if !is_input(node)
            && length(written.trim()) == Some(written.trim().len())
            && written.trim().starts_with("<+")
        {
            self.refuse(
                node,
                format!("the whole of `{}` cannot be an expression", node.key()),
                "a value never becomes code: write the text, with expressions for its values",
            );
        }
        self.field(node, node.key(), language, at)
    }

    /// Any value, with the texts in it converted.
    pub fn data(&mut self, node: &Node<'a>, at: At) -> Tree {
        match node.value {
            Value::Array(_) => Tree::list(
                node.items()
                    .iter()
                    .map(|item| self.data(item, at))
                    .collect::<Vec<_>>(),
            ),
            Value::Object(entries) => entries.keys().fold(Tree::map(), |map, key| {
                map.with(key, self.data(&node.get(key), at))
            }),
            Value::String(_) => self.text(node, at).unwrap_or(Tree::leaf("")),
            other => Tree::leaf(other.clone()),
        }
        .from(&node.place)
    }
}
