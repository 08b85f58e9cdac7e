//! What a parser is told of the run, and how it complains.

use crate::tree::Expression;

#[derive(Debug, PartialEq)]
pub struct Syntax {
    pub message: String,
    pub hint: String,
}

impl Syntax {
    pub fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            hint: hint.into(),
        }
    }
}

/// What is known when the run starts.
pub trait Names {
    fn variable(&self, name: &str) -> Result<Expression, Syntax>;
    /// A fact about the run, such as `run.id`.
    fn fact(&self, path: &str) -> Option<String>;
    /// What the project file says at `path`, which starts with `infra` or `project`.
    fn setting(&self, _path: &[&str]) -> Result<Expression, Syntax> {
        Err(Syntax::new(
            "the project file cannot be read here",
            "write the value itself",
        ))
    }
    /// Is shown each step of a formula that is worked out at once, and may put something else in its place.
    fn computed(&self, result: Result<Expression, Syntax>) -> Result<Expression, Syntax> {
        result
    }
}
