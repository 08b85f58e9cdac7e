//! Commands that run in the root module's folder, around the engine's own.

use std::{collections::BTreeMap, fmt};

use plangate_expression::Expression;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Moment {
    BeforeInit,
    BeforePlan,
    AfterPlan,
    BeforeApply,
    AfterApply,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hook {
    pub moment: Moment,
    /// Bash, in which each expression has become one of the variables in `env`.
    pub text: String,
    pub env: BTreeMap<String, Expression>,
}

impl Moment {
    pub fn is_of_apply(self) -> bool {
        matches!(self, Self::BeforeApply | Self::AfterApply)
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
