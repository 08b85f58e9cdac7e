//! To an HCL parser, a var file has the same shape whatever its values are.

#![no_main]

use hcl_edit::{
    expr::Expression,
    structure::Body,
    visit::{Visit, visit_expr},
};
use plangate_expression::{Secrets, Template, is_json};
use plangate_fuzz::{HARMLESS, HOSTILE, Variables, with_expressions};

#[derive(Default)]
struct Count(usize);

impl Visit for Count {
    fn visit_expr(&mut self, expression: &Expression) {
        self.0 += 1;
        visit_expr(self, expression);
    }
}

/// How many structures and expressions it has, if it is valid.
fn shape(text: &str) -> Option<(usize, usize)> {
    if is_json(text) {
        let entries: serde_json::Map<_, _> = serde_json::from_str(text).ok()?;
        return Some((entries.len(), 0));
    }
    let body: Body = text.parse().ok()?;
    let mut count = Count::default();
    count.visit_body(&body);
    Some((body.len(), count.0))
}

libfuzzer_sys::fuzz_target!(|input: &str| {
    let text = with_expressions(input);
    let render = |value| {
        Template::parse(&text, &Variables(value))
            .ok()?
            .render(&Secrets::new())
            .ok()
    };
    if let (Some(harmless), Some(hostile)) = (render(HARMLESS), render(HOSTILE))
        && let (Some(expected), Some(found)) = (shape(&harmless), shape(&hostile))
    {
        assert_eq!(found, expected, "{hostile}");
    }
});
