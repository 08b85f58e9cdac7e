//! Refuses a plan that makes a name from the runner's own folders. In a checkout, the same files would give another name.

use std::path::Path;

use hcl_edit::{
    expr::Expression,
    template::ForTemplateExpr,
    visit::{Visit, visit_expr},
};
use plangate_base::{Code, Failure};
use plangate_plan::summary::PlanJson;
use plangate_scan::configuration::{
    ANCHOR, Block, Evaluator, Module, UNKNOWN, mentions::known_part, reach::Reach, visit_loop,
};

const CUTS: [&str; 7] = [
    "split",
    "regex",
    "regexall",
    "replace",
    "substr",
    "trimprefix",
    "trimsuffix",
];

/// `source` is the top of what was fetched. Beneath it, folders have the names that they have in a checkout.
pub fn check(reach: &Reach, source: &Path, root: &Path, plan: &PlanJson) -> Result<(), Failure> {
    for module in &reach.modules {
        let mut evaluator = Evaluator::new(module.blocks("locals"));
        evaluator.set_paths(&module.folder, root);
        let mut finder = Finder {
            evaluator: &evaluator,
            absolute: absolute_names(module),
            source,
            sure: None,
            possible: None,
        };
        let blocks = module
            .files
            .iter()
            .flat_map(|file| file.blocks.iter().flatten());
        blocks.for_each(|block| finder.block(block));
        let possible = finder.possible.filter(|_| has_runners_name(plan, source));
        if let Some(call) = finder.sure.or(possible) {
            return Err(Failure::new(
                Code::PlanFailed,
                format!(
                    "`{call}` takes a name from above the source's top folder, which differs between a runner and a checkout"
                ),
                "write that name out, or pass it as a variable",
            ));
        }
    }
    Ok(())
}

/// The pieces of text that make an expression of `module` an absolute path. `path.module` and `path.root` are relative.
fn absolute_names(module: &Module) -> Vec<String> {
    let mut names = vec!["path.cwd".to_owned(), "abspath(".to_owned()];
    let locals = module.blocks("locals").flat_map(|block| &block.expressions);
    let mut others: Vec<(&String, String)> = locals
        .map(|(name, value)| (name, value.to_string()))
        .collect();
    while let Some(index) = others.iter().position(|(_, text)| holds_any(text, &names)) {
        names.push(format!("local.{}", others.swap_remove(index).0));
    }
    names
}

fn holds_any(text: &str, names: &[String]) -> bool {
    names.iter().any(|name| text.contains(name))
}

/// Whether a new value has the name of one of the runner's folders as a word, and not as part of a whole path.
fn has_runners_name(plan: &PlanJson, source: &Path) -> bool {
    let whole = source.to_string_lossy();
    let names: Vec<&str> = whole.rsplit('/').take(3).collect();
    let mut pending: Vec<_> = plan.values().map(|(_, after)| after).collect();
    while let Some(value) = pending.pop() {
        pending.extend(value.as_array().into_iter().flatten());
        pending.extend(
            value
                .as_object()
                .into_iter()
                .flat_map(|entries| entries.values()),
        );
        let text = value.as_str().unwrap_or_default().replace(&*whole, "");
        if text
            .split(['/', '-', '_', '.'])
            .any(|word| names.contains(&word))
        {
            return true;
        }
    }
    false
}

struct Finder<'a> {
    evaluator: &'a Evaluator<'a>,
    absolute: Vec<String>,
    source: &'a Path,
    /// A call that takes the name of one of the runner's folders.
    sure: Option<String>,
    /// A call that cuts an absolute path up, and may keep only the parts beneath the source.
    possible: Option<String>,
}

impl Finder<'_> {
    fn block(&mut self, block: &Block) {
        block
            .expressions
            .values()
            .for_each(|expression| self.visit_expr(expression));
        block.blocks.iter().for_each(|inner| self.block(inner));
    }

    /// The path that `argument` is, if it is an absolute one.
    fn absolute_path(&self, argument: &Expression) -> Option<String> {
        let text = self.evaluator.text(argument);
        (text.starts_with(ANCHOR) && holds_any(&argument.to_string(), &self.absolute))
            .then_some(text)
    }
}

impl Visit for Finder<'_> {
    fn visit_for_template_expr(&mut self, node: &ForTemplateExpr) {
        visit_loop(self, node);
    }

    fn visit_expr(&mut self, expression: &Expression) {
        if let Some(call) = expression.as_func_call()
            && let Some(path) = call
                .args
                .iter()
                .find_map(|argument| self.absolute_path(argument))
        {
            let name = call.name.name.as_str();
            let is_runners =
                !path.contains(UNKNOWN) && self.source.starts_with(known_part(self.source, &path));
            let written = || Some(expression.to_string().trim().to_owned());
            if name == "basename" && is_runners {
                self.sure = written();
            } else if CUTS.contains(&name) {
                self.possible = written();
            }
        }
        visit_expr(self, expression);
    }
}
