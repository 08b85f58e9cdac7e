//! A variable or an approval's input, as a form asks for it.

use plangate_expression::as_text;
use plangate_spec::variables::Variables;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Values are text, as on a command line: what is no string is written as JSON.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Field {
    pub name: String,
    pub description: Option<String>,
    /// `string`, `number`, `boolean`, `list` or `map`. Null if it may be any.
    pub kind: Option<String>,
    /// Null if a value must be given.
    pub default: Option<String>,
    pub allowed: Vec<String>,
    pub pattern: Option<String>,
}

impl Field {
    /// For those that the pipeline does not fix.
    pub fn all(variables: &Variables) -> Vec<Self> {
        let open = variables
            .0
            .iter()
            .filter(|(_, variable)| !variable.computed);
        open.map(|(name, variable)| Self {
            name: name.clone(),
            description: variable.description.clone(),
            kind: variable.kind.map(|kind| kind.to_string()),
            default: variable.default.as_ref().map(as_text),
            allowed: variable.allowed.iter().map(as_text).collect(),
            pattern: variable.pattern.clone(),
        })
        .collect()
    }
}
