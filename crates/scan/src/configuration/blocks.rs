//! A configuration file as a tree of blocks, whether it is written in HCL or in JSON.

use hcl_edit::Span;
use std::collections::BTreeMap;

use hcl_edit::{
    Decorate,
    expr::{Expression, Object, ObjectKey},
    structure,
    template::{ForTemplateExpr, StringTemplate},
    visit::Visit,
};
use serde_json::Value;

#[derive(Debug, Default)]
pub struct Block {
    pub kind: String,
    pub labels: Vec<String>,
    /// What is not a literal is null.
    pub attributes: BTreeMap<String, Value>,
    /// The same attributes, as they are written.
    pub expressions: BTreeMap<String, Expression>,
    pub blocks: Vec<Block>,
    /// Unknown in JSON.
    pub line: Option<usize>,
}

impl Block {
    pub fn label(&self, index: usize) -> &str {
        self.labels.get(index).map_or("", String::as_str)
    }

    pub fn get(&self, name: &str) -> &Value {
        self.attributes.get(name).unwrap_or(&Value::Null)
    }

    /// The engine takes the string `"true"` as well.
    pub fn is_set(&self, name: &str) -> bool {
        *self.get(name) == true || self.get(name) == "true"
    }

    pub fn nested<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Block> {
        self.blocks.iter().filter(move |block| block.kind == kind)
    }
}

pub fn from_hcl(text: &str) -> Option<Vec<Block>> {
    let breaks: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    Some(
        hcl_edit::parser::parse_body(text)
            .ok()?
            .blocks()
            .map(|block| hcl_block(block, &breaks))
            .collect(),
    )
}

/// A file that has attributes of its own, such as a var file, as one block.
pub fn from_any(text: &str) -> Option<Block> {
    if plangate_expression::is_json(text) {
        let mut found = Vec::new();
        json_blocks(
            "file",
            0,
            Vec::new(),
            &serde_json::from_str(text).ok()?,
            &mut found,
        );
        return found.pop();
    }
    let mut file = structure::Block::new(hcl_edit::Ident::new("file"));
    file.body = text.parse().ok()?;
    Some(hcl_block(&file, &[]))
}

/// For a [`Visit`] of `%{ for }`. hcl-edit's own passes over what the loop goes through.
pub fn visit_loop(visitor: &mut impl Visit, node: &ForTemplateExpr) {
    visitor.visit_expr(&node.collection_expr);
    visitor.visit_template(&node.template);
}

/// In JSON every string is a template.
fn expression_of(value: &Value) -> Expression {
    match value {
        Value::String(text) => hcl_edit::parser::parse_template(text).map_or_else(
            |_| text.as_str().into(),
            |template| StringTemplate::from_iter(template).into(),
        ),
        Value::Array(items) => items.iter().map(expression_of).collect(),
        Value::Object(entries) => {
            let entry = |(key, value): (&String, &Value)| {
                (
                    ObjectKey::Expression(key.as_str().into()),
                    expression_of(value),
                )
            };
            entries.iter().map(entry).collect::<Object>().into()
        }
        other => other.to_string().into(),
    }
}

fn hcl_block(block: &structure::Block, breaks: &[usize]) -> Block {
    Block {
        kind: block.ident.as_str().to_owned(),
        labels: block
            .labels
            .iter()
            .map(|label| label.as_str().to_owned())
            .collect(),
        attributes: block
            .body
            .attributes()
            .map(|attribute| (attribute.key.as_str().to_owned(), value_of(attribute)))
            .collect(),
        expressions: block
            .body
            .attributes()
            .map(|attribute| (attribute.key.as_str().to_owned(), attribute.value.clone()))
            .collect(),
        blocks: block
            .body
            .blocks()
            .map(|inner| hcl_block(inner, breaks))
            .collect(),
        line: block
            .span()
            .map(|span| breaks.partition_point(|offset| *offset < span.start) + 1),
    }
}

/// The references in `replace_triggered_by` are kept as text, which is how JSON has them.
fn value_of(attribute: &structure::Attribute) -> Value {
    let as_text = |reference: &Expression| {
        let mut bare = reference.clone();
        bare.decor_mut().clear();
        bare.to_string()
    };
    match &attribute.value {
        Expression::Array(references) if attribute.key.as_str() == "replace_triggered_by" => {
            references.iter().map(as_text).collect()
        }
        other => literal(other),
    }
}

/// What is not a literal is null, and a type is its own text.
pub fn literal(expression: &Expression) -> Value {
    match expression {
        Expression::Bool(value) => (*value.value()).into(),
        Expression::String(text) => text.as_str().into(),
        Expression::Number(number) => number.value().to_string().parse().unwrap_or_default(),
        Expression::HeredocTemplate(heredoc) => heredoc.template.to_string().into(),
        Expression::Array(items) => items.iter().map(literal).collect(),
        Expression::FuncCall(_) => expression.to_string().into(),
        // A keyword, such as the `destroy` of `when`.
        Expression::Variable(word) => word.as_str().into(),
        Expression::Object(entries) => {
            let name = |key: &ObjectKey| match key {
                ObjectKey::Ident(name) => name.as_str().to_owned(),
                ObjectKey::Expression(name) => name.as_str().unwrap_or_default().to_owned(),
            };
            Value::Object(
                entries
                    .iter()
                    .map(|(key, entry)| (name(key), literal(entry.expr())))
                    .collect(),
            )
        }
        _ => Value::Null,
    }
}

pub fn from_json(text: &str) -> Option<Vec<Block>> {
    let mut top = Vec::new();
    json_blocks(
        "",
        0,
        Vec::new(),
        &serde_json::from_str(text).ok()?,
        &mut top,
    );
    Some(top.into_iter().flat_map(|file| file.blocks).collect())
}

/// JSON does not tell a block from an attribute, so the blocks that matter here are listed, with their count of labels.
fn label_count(parent: &str, kind: &str) -> Option<usize> {
    match (parent, kind) {
        ("", "resource" | "data" | "ephemeral" | "action") | ("check", "data") => Some(2),
        ("", "module" | "variable" | "output" | "provider" | "check")
        | ("terraform", "backend")
        | ("resource" | "removed", "provisioner") => Some(1),
        ("", "terraform" | "removed" | "locals")
        | ("terraform", "cloud" | "required_providers" | "encryption")
        | ("encryption", "state")
        | ("resource", "lifecycle") => Some(0),
        _ => None,
    }
}

fn json_blocks(
    kind: &str,
    wanted: usize,
    labels: Vec<String>,
    value: &Value,
    into: &mut Vec<Block>,
) {
    match value {
        Value::Array(items) => items
            .iter()
            .for_each(|item| json_blocks(kind, wanted, labels.clone(), item, into)),
        Value::Object(entries) if labels.len() < wanted => {
            for (label, inner) in entries {
                json_blocks(
                    kind,
                    wanted,
                    labels.iter().chain([label]).cloned().collect(),
                    inner,
                    into,
                );
            }
        }
        Value::Object(entries) => {
            let mut block = Block {
                kind: kind.to_owned(),
                labels,
                ..Block::default()
            };
            for (name, inner) in entries {
                match label_count(kind, name) {
                    Some(count) => json_blocks(name, count, Vec::new(), inner, &mut block.blocks),
                    None => {
                        block.attributes.insert(name.clone(), inner.clone());
                        block.expressions.insert(name.clone(), expression_of(inner));
                    }
                }
            }
            into.push(block);
        }
        _ => {}
    }
}
