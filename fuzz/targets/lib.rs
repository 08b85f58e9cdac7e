//! What the fuzz targets share.

use plangate_expression::{Expression, Names, Syntax};

/// It would end a string, start a template, run a command or start an expression, wherever it was not kept as data.
pub const HOSTILE: &str = "\"'\n}\nE\nx = ${y} %{ if } $(z) `z` <+run.id> */ \\";
pub const HARMLESS: &str = "harmless";

/// Every variable has this value.
pub struct Variables(pub &'static str);

impl Names for Variables {
    fn variable(&self, _: &str) -> Result<Expression, Syntax> {
        Ok(Expression::Value(self.0.into()))
    }

    fn fact(&self, path: &str) -> Option<String> {
        (path == "run.id").then(|| "the-run".to_owned())
    }
}

/// The input with an expression in the place of each `@`, so that the fuzzer need not spell one.
pub fn with_expressions(input: &str) -> String {
    input.replace('@', "<+pipeline.variables.v>")
}
