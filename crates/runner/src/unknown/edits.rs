//! Takes blocks out of a configuration file, and points references elsewhere. Every line keeps its number.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use hcl_edit::{
    Span,
    expr::{Expression, TraversalOperator},
    structure::{Attribute, Body},
    template::ForTemplateExpr,
    visit::{Visit, visit_attr, visit_expr},
};
use plangate_expression::stand_in;
use plangate_scan::configuration::visit_loop;
use serde_json::Value;

/// Both engines know the time only during an apply, and so not even the type of this. An apply would fail on it.
pub const UNKNOWN: &str = "jsondecode(timestamp())";

/// The names by which a reference means a block, such as `var` and `size`.
pub type Address = Vec<String>;

/// `target` is the `to` of an `import` block, which has no labels.
pub fn address_of<'a>(
    kind: &'a str,
    labels: impl Iterator<Item = &'a str>,
    target: Option<&Expression>,
) -> Address {
    let first = match kind {
        "resource" => None,
        "variable" => Some("var"),
        other => Some(other),
    };
    let target = target.filter(|_| kind == "import");
    (first.into_iter().chain(labels).map(str::to_owned))
        .chain(target.map(|target| target.to_string().trim().to_owned()))
        .collect()
}

/// The names that a reference starts with, up to its first index.
pub fn names(expression: &Expression) -> Vec<&str> {
    let Some(traversal) = expression.as_traversal() else {
        return Vec::new();
    };
    let Some(first) = traversal.expr.as_variable() else {
        return Vec::new();
    };
    let operators = traversal.operators.iter();
    let rest = operators.map_while(|operator| match operator.value() {
        TraversalOperator::GetAttr(name) => Some(name.as_str()),
        _ => None,
    });
    [first.as_str()].into_iter().chain(rest).collect()
}

/// `text` with each range replaced. They do not overlap.
pub fn splice(text: &str, mut replacements: Vec<(Range<usize>, String)>) -> String {
    replacements.sort_by_key(|(range, _)| range.start);
    let (mut result, mut done) = (String::new(), 0);
    for (range, replacement) in replacements {
        let breaks = text[range.clone()].matches('\n').count();
        let missing = breaks.saturating_sub(replacement.matches('\n').count());
        result += &text[done..range.start];
        result += &replacement;
        result += &"\n".repeat(missing);
        done = range.end;
    }
    result + &text[done..]
}

/// For all the files of one module.
#[derive(Default)]
pub struct Edits {
    /// The expression that takes the place of each address in a reference.
    pub redirected: BTreeMap<Address, String>,
    pub removed: BTreeSet<Address>,
}

impl Edits {
    /// Whether a reference such as `a.b[0].c` is to a block that is taken out.
    pub fn removes(&self, reference: &str) -> bool {
        let names: Address = (reference.trim().split(['.', '[']))
            .map(str::to_owned)
            .collect();
        (2..=names.len().min(3)).any(|length| self.removed.contains(&names[..length]))
    }

    /// `None` if the file does not parse.
    pub fn apply(&self, text: &str, is_json: bool) -> Option<String> {
        if is_json {
            let mut file: Value = serde_json::from_str(text).ok()?;
            for address in &self.removed {
                remove_from_json(&mut file, &path_in_json(address));
            }
            self.redirect_in_json(&mut file);
            return Some(file.to_string());
        }
        let mut finder = Finder::new(self, text);
        for block in text.parse::<Body>().ok()?.blocks() {
            let labels = block.labels.iter().map(|label| label.as_str());
            let target = block.body.get_attribute("to").map(|to| &to.value);
            let kind = block.ident.as_str();
            if self.removed.contains(&address_of(kind, labels, target)) {
                finder.found.push((block.span()?, String::new()));
            } else if !["moved", "removed"].contains(&kind) {
                finder.visit_block(block);
            }
        }
        Some(splice(text, finder.found))
    }

    /// In JSON every string is a template.
    fn redirect_in_json(&self, value: &mut Value) {
        match value {
            Value::String(text) if !stand_in::origins(text).is_empty() => {
                *text = format!("${{{UNKNOWN}}}");
            }
            Value::String(text) => {
                if let Ok(template) = hcl_edit::parser::parse_template(text) {
                    let mut finder = Finder::new(self, text);
                    finder.visit_template(&template);
                    *text = splice(text, finder.found);
                }
            }
            Value::Array(items) => items
                .iter_mut()
                .for_each(|item| self.redirect_in_json(item)),
            Value::Object(entries) => {
                if let Some(Value::Array(needed)) = entries.get_mut("depends_on") {
                    needed.retain(|one| !self.removes(one.as_str().unwrap_or_default()));
                }
                entries
                    .values_mut()
                    .for_each(|entry| self.redirect_in_json(entry));
            }
            _ => {}
        }
    }
}

fn path_in_json(address: &Address) -> Vec<&str> {
    let mut path: Vec<&str> = address.iter().map(String::as_str).collect();
    match path[0] {
        "var" => path[0] = "variable",
        "data" | "ephemeral" | "module" => {}
        _ => path.insert(0, "resource"),
    }
    path
}

/// Any level of blocks may be a list of objects.
fn remove_from_json(value: &mut Value, path: &[&str]) {
    match (value, path) {
        (Value::Array(items), _) => items
            .iter_mut()
            .for_each(|item| remove_from_json(item, path)),
        (Value::Object(entries), [last]) => _ = entries.remove(*last),
        (Value::Object(entries), [first, rest @ ..]) => {
            if let Some(inner) = entries.get_mut(*first) {
                remove_from_json(inner, rest);
                // The engine refuses a kind of block that has no label under it.
                if inner.as_object().is_some_and(|inner| inner.is_empty()) {
                    entries.remove(*first);
                }
            }
        }
        _ => {}
    }
}

struct Finder<'a> {
    edits: &'a Edits,
    text: &'a str,
    found: Vec<(Range<usize>, String)>,
}

impl<'a> Finder<'a> {
    fn new(edits: &'a Edits, text: &'a str) -> Self {
        Self {
            edits,
            text,
            found: Vec::new(),
        }
    }

    /// Where a reference has an address that is redirected, and what takes its place.
    fn redirection(&self, expression: &Expression) -> Option<(Range<usize>, String)> {
        let names: Address = names(expression).into_iter().map(str::to_owned).collect();
        let (length, replacement) = (2..=names.len().min(3))
            .find_map(|length| Some((length, self.edits.redirected.get(&names[..length])?)))?;
        let last = &expression.as_traversal()?.operators[length - 2];
        Some((
            expression.span()?.start..last.span()?.end,
            replacement.clone(),
        ))
    }

    /// Terragrunt may have generated a file with a stand-in in it.
    fn text_with_stand_in(&self, expression: &Expression) -> Option<(Range<usize>, String)> {
        let is_text = matches!(
            expression,
            Expression::String(_) | Expression::StringTemplate(_) | Expression::HeredocTemplate(_)
        );
        let range = expression.span().filter(|_| is_text)?;
        let has_one = !stand_in::origins(&self.text[range.clone()]).is_empty();
        has_one.then(|| (range, UNKNOWN.to_owned()))
    }
}

impl Visit for Finder<'_> {
    fn visit_for_template_expr(&mut self, node: &ForTemplateExpr) {
        visit_loop(self, node);
    }

    /// `depends_on` takes addresses, and no other expression.
    fn visit_attr(&mut self, attribute: &Attribute) {
        let needed = attribute.value.as_array();
        let Some(needed) = needed.filter(|_| attribute.key.as_str() == "depends_on") else {
            return visit_attr(self, attribute);
        };
        let written = needed.iter().filter_map(|one| self.text.get(one.span()?));
        let kept: Vec<&str> = written.filter(|one| !self.edits.removes(one)).collect();
        if let Some(range) = attribute.value.span().filter(|_| kept.len() < needed.len()) {
            self.found.push((range, format!("[{}]", kept.join(", "))));
        }
    }

    fn visit_expr(&mut self, expression: &Expression) {
        if let Some(whole) = self.text_with_stand_in(expression) {
            return self.found.push(whole);
        }
        self.found.extend(self.redirection(expression));
        visit_expr(self, expression);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edits() -> Edits {
        let address = |text: &str| text.split('.').map(str::to_owned).collect::<Address>();
        Edits {
            redirected: [("var.id", "X"), ("a.gone", "Y"), ("data.t.n", "Z")]
                .map(|(from, to)| (address(from), to.to_owned()))
                .into(),
            removed: [address("var.id"), address("a.gone")].into(),
        }
    }

    #[test]
    fn references_are_found_wherever_they_stand_and_no_line_moves() {
        let before = r#"variable "id" {
  type = string
}
resource "a" "gone" { count = 1 }
resource "a" "stays" {
  depends_on = [
    a.gone, # why
    data.t.n,
  ]
  one = "é var.id ${var.id.x} ${var.identity} $${var.id}"
  two = [for k, v in a.gone[*].id : data.t.n[var.id].outputs if !var.id]
  doc = <<-END
    %{ for x in var.id }é ${ upper(var.id) }%{ endfor }
      ${var.id}
  END
  key = { (var.id) = "${var.id}", host = "https://plangate-unknown:net.id;/" }
}
"#;
        let after = r#"



resource "a" "stays" {
  depends_on = [data.t.n]



  one = "é var.id ${X.x} ${var.identity} $${var.id}"
  two = [for k, v in Y[*].id : Z[X].outputs if !X]
  doc = <<-END
    %{ for x in X }é ${ upper(X) }%{ endfor }
      ${X}
  END
  key = { (X) = "${X}", host = jsondecode(timestamp()) }
}
"#;
        assert_eq!(edits().apply(before, false).unwrap(), after);
        let saved = |text: &str| text.replace('\n', "\r\n");
        let of_windows = edits().apply(&saved(before), false).unwrap();
        assert_eq!(of_windows.replace('\r', ""), after);
    }

    #[test]
    fn json_is_edited_alike() {
        let before = r#"{"variable": {"id": {}}, "resource": [{"a": {"gone": {}, "stays": {"depends_on": ["a.gone"], "one": "é ${var.id} var.id"}}}]}"#;
        assert_eq!(
            edits().apply(before, true).unwrap(),
            r#"{"resource":[{"a":{"stays":{"depends_on":[],"one":"é ${X} var.id"}}}]}"#
        );
    }
}
