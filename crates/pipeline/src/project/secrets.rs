//! References to secrets in the project file.

use plangate_expression::{Expression, Names, Syntax};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::yaml::Place;

/// An expression that must be a reference to a secret.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct SecretName(String);

struct NoVariables;

impl Names for NoVariables {
    fn variable(&self, _: &str) -> Result<Expression, Syntax> {
        Err(Syntax::new("the project file has no variables", ""))
    }

    fn fact(&self, _: &str) -> Option<String> {
        None
    }
}

impl SecretName {
    pub fn name(&self) -> Option<String> {
        match plangate_expression::parse(&self.0, &NoVariables) {
            Ok(Expression::Secret(name)) => Some(name),
            _ => None,
        }
    }
}

/// Takes a fault's place, message and hint.
pub(super) type OnFault<'a> = &'a mut dyn FnMut(Place, &str, &str);

pub(super) fn check_secret(secret: &Option<SecretName>, place: Place, fault: OnFault<'_>) {
    if secret
        .as_ref()
        .is_some_and(|secret| secret.name().is_none())
    {
        let hint = "write <+secrets.getValue(\"NAME\")>, and run `plangate secret set NAME`";
        fault(
            place,
            "a token or key must be a reference to a secret",
            hint,
        );
    }
}
