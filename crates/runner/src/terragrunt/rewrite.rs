//! Changes a file of Terragrunt's for one run of it.

use std::ops::Range;

use hcl_edit::{
    Span,
    expr::{Expression, ObjectKey, TraversalOperator},
    structure::{Attribute, Body},
    template::{Element, ForTemplateExpr},
    visit::{Visit, visit_expr},
};
use plangate_expression::stand_in;
use plangate_scan::configuration::visit_loop;

use crate::unknown::edits::{names, splice};

const MOCK_COMMANDS: &str = "mock_outputs_allowed_terraform_commands";
const DOWNLOAD_DIR: &str = "download_dir";
/// They keep the stand-ins that they are given, or else fail.
const PASSING_FUNCTIONS: [&str; 4] = ["merge", "concat", "jsonencode", "tostring"];

/// Terragrunt is told to plan, and is to decide as it would for what follows.
#[derive(Clone, Copy)]
pub struct Pretence<'a> {
    pub told: &'a str,
    /// `apply` or `destroy`.
    pub meant: &'a str,
}

#[derive(Clone, Copy)]
pub enum Exclusions<'a> {
    AsWritten,
    Pretend(Pretence<'a>),
    Removed,
}

#[derive(Clone, Copy)]
pub struct Rewrite<'a> {
    /// For the commands that may have mock outputs.
    pub mocks: Option<Pretence<'a>>,
    pub exclusions: Exclusions<'a>,
    /// Whether any output that it is served has a stand-in.
    pub has_unknowns: bool,
}

impl Rewrite<'_> {
    /// Whether it would be unsafe to leave a file with this text as it is.
    pub fn is_needed(text: &str) -> bool {
        Self::limits_mocks(text) || text.contains(DOWNLOAD_DIR)
    }

    pub fn limits_mocks(text: &str) -> bool {
        text.contains(MOCK_COMMANDS)
    }

    pub fn may_change(&self, text: &str) -> bool {
        Self::is_needed(text)
            || text.contains("exclude")
            || self.has_unknowns && text.contains("dependency")
    }

    /// `None` if the file does not parse. A `download_dir` goes, since only the source is sealed.
    pub fn apply(&self, text: &str) -> Option<String> {
        let body: Body = text.parse().ok()?;
        let mut edits = Editor::default();
        let lists = |kind, name| {
            body.get_blocks(kind)
                .filter_map(move |block| block.body.get_attribute(name))
        };
        if let Some(pretence) = self.mocks {
            lists("dependency", MOCK_COMMANDS).for_each(|list| edits.pretend(list, pretence));
        }
        match self.exclusions {
            Exclusions::AsWritten => {}
            Exclusions::Pretend(pretence) => {
                lists("exclude", "actions").for_each(|list| edits.pretend(list, pretence))
            }
            Exclusions::Removed => body
                .get_blocks("exclude")
                .for_each(|block| edits.remove(block)),
        }
        body.get_attribute(DOWNLOAD_DIR)
            .into_iter()
            .for_each(|attribute| edits.remove(attribute));
        if self.has_unknowns {
            edits.carry_unknowns_in(&body);
        }
        Some(splice(text, edits.found))
    }
}

#[derive(Default)]
struct Editor {
    found: Vec<(Range<usize>, String)>,
}

impl Editor {
    fn remove(&mut self, written: &impl Span) {
        self.found
            .extend(written.span().map(|range| (range, String::new())));
    }

    fn insert_before(&mut self, expression: &Expression, text: String) {
        let start = expression.span().map(|span| span.start);
        self.found.extend(start.map(|start| (start..start, text)));
    }

    fn insert_after(&mut self, expression: &Expression, text: &str) {
        // A heredoc's last line holds nothing else.
        let gap = if expression.is_heredoc_template() {
            "\n"
        } else {
            ""
        };
        let end = expression.span().map(|span| span.end);
        self.found
            .extend(end.map(|end| (end..end, format!("{gap}{text}"))));
    }

    /// Has a list of commands name the one that is told if, and only if, it names the one that is meant.
    fn pretend(&mut self, list: &Attribute, Pretence { told, meant }: Pretence<'_>) {
        self.insert_before(&list.value, "try([for command in (".to_owned());
        let each =
            format!(r#"command == "{meant}" ? "{told}" : command == "{told}" ? "-" : command"#);
        self.insert_after(&list.value, &format!(") : {each}], null)"));
    }

    fn carry_unknowns_in(&mut self, body: &Body) {
        body.attributes()
            .for_each(|attribute| self.carry_unknowns(&attribute.value));
        // An `exclude` block may have been removed, and is never given outputs.
        let blocks = body.blocks().filter(|block| !block.has_ident("exclude"));
        blocks.for_each(|block| self.carry_unknowns_in(&block.body));
    }

    /// Has an expression give a stand-in if it works with one. Terragrunt would take that for any other text.
    fn carry_unknowns(&mut self, expression: &Expression) {
        let mut outputs = OutputsRead::default();
        outputs.visit_expr(expression);
        if outputs.found.is_empty() {
            return;
        }
        // It fails unless one of them has a stand-in.
        let first_stand_in = format!(
            r#"regex("{}", jsonencode([{}]))"#,
            stand_in::PATTERN,
            Vec::from_iter(outputs.found.iter().map(|one| format!("try({one}, null)"))).join(", ")
        );
        match passed_parts(expression) {
            Some(parts) if expression.is_func_call() || expression.is_traversal() => {
                self.insert_before(expression, "try(".to_owned());
                parts.into_iter().for_each(|part| self.carry_unknowns(part));
                self.insert_after(expression, &format!(", {first_stand_in})"));
            }
            Some(parts) => parts.into_iter().for_each(|part| self.carry_unknowns(part)),
            None => {
                self.insert_before(expression, format!("try({first_stand_in}, "));
                self.insert_after(expression, ")");
            }
        }
    }
}

/// The parts of an expression that puts them together and decides nothing by them. `None` for any other.
fn passed_parts(expression: &Expression) -> Option<Vec<&Expression>> {
    fn of_template<'a>(elements: impl Iterator<Item = &'a Element>) -> Option<Vec<&'a Expression>> {
        let others = elements.filter(|element| !element.is_literal());
        others
            .map(|element| Some(&element.as_interpolation()?.expr))
            .collect()
    }
    let is_plain_key = |key: &ObjectKey| key.as_expr().is_none_or(Expression::is_str);
    let is_plain_step = |step: &TraversalOperator| match step {
        TraversalOperator::GetAttr(_) | TraversalOperator::LegacyIndex(_) => true,
        TraversalOperator::Index(key) => key.is_str() || key.is_number(),
        _ => false,
    };
    match expression {
        Expression::Parenthesis(inner) => Some(vec![inner.inner()]),
        Expression::Array(items) => Some(items.iter().collect()),
        Expression::Object(entries) => (entries.iter())
            .map(|(key, entry)| is_plain_key(key).then(|| entry.expr()))
            .collect(),
        Expression::StringTemplate(template) => of_template(template.iter()),
        Expression::HeredocTemplate(heredoc) => of_template(heredoc.template.iter()),
        Expression::FuncCall(call) if PASSING_FUNCTIONS.contains(&call.name.name.as_str()) => {
            Some(call.args.iter().collect())
        }
        Expression::Traversal(traversal) if traversal.expr.is_variable() => {
            let mut steps = traversal.operators.iter();
            steps.all(|step| is_plain_step(step.value())).then(Vec::new)
        }
        _ => None,
    }
}

/// Each reference to a dependency's output, up to that output's name.
#[derive(Default)]
struct OutputsRead {
    found: Vec<String>,
}

impl Visit for OutputsRead {
    fn visit_for_template_expr(&mut self, node: &ForTemplateExpr) {
        visit_loop(self, node);
    }

    fn visit_expr(&mut self, expression: &Expression) {
        let names = names(expression);
        // It may be that of an include, or of another file that is read.
        if let Some(start) = names.iter().position(|name| *name == "dependency") {
            self.found
                .push(names[..names.len().min(start + 4)].join("."));
        }
        visit_expr(self, expression);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_rewritten_still_parses_and_keeps_its_lines() {
        let before = r#"download_dir = "/tmp/x"
exclude { if = true }
dependency "a" {
  mock_outputs_allowed_terraform_commands = [
    "plan", # why
  ]
}
generate "g" {
  contents = <<-END
    é ${dependency.a.outputs.id} ${jsonencode(dependency.a.outputs.list)}
  END
}
inputs = merge(local.common, {
  plain = "text"
  size  = length(include.root.dependency.a.outputs.list)
})
"#;
        let pretence = Some(Pretence {
            told: "plan",
            meant: "apply",
        });
        let rewrite = Rewrite {
            mocks: pretence,
            exclusions: Exclusions::Removed,
            has_unknowns: true,
        };
        let after = rewrite.apply(before).unwrap();
        after.parse::<Body>().unwrap();
        assert_eq!(after.lines().count(), before.lines().count());
        assert!(!after.contains("download_dir") && !after.contains("exclude"));
        assert!(after.contains("  plain = \"text\"\n"));
        let guarded = format!(
            r#"size  = try(regex("{}", jsonencode([try(include.root.dependency.a.outputs.list, null)])), length("#,
            stand_in::PATTERN
        );
        assert!(after.contains(&guarded), "{after}");
    }
}
