//! A step that fails unless every output that an infrastructure definition maps is there.

use plangate_spec::Action;
use serde::{Deserialize, Serialize};

use super::{Attempt, Context, Next, Rules};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TargetStep {}

impl Rules for TargetStep {
    fn advance(&mut self, _: &mut Attempt, context: &Context<'_>) -> Next {
        let missing = match &context.spec.action {
            Action::Target(target) => target.clone().bind(context.known).err(),
            _ => None,
        };
        Next::End(missing.into())
    }
}
