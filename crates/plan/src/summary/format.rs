//! Refuses a plan that may do more than can be read from it.

use plangate_base::{Code, Failure, text::shorten};
use serde::{Deserialize, de::IgnoredAny};

#[derive(Deserialize)]
pub struct PlanFormat {
    format_version: Option<String>,
    #[serde(default)]
    deferred_changes: Vec<IgnoredAny>,
}

impl PlanFormat {
    /// A later minor version only adds keys. Any other format may keep its changes where nothing here looks.
    pub fn check(&self) -> Result<(), Failure> {
        let message = match &self.format_version {
            Some(version) if !version.starts_with("1.") => format!(
                "the plan has the format {}, and plangate can review only 1.x",
                shorten(version, 20)
            ),
            _ if self.deferred_changes.is_empty() => return Ok(()),
            _ => format!(
                "the plan defers {} changes, which plangate cannot review",
                self.deferred_changes.len()
            ),
        };
        let hint = "give the provisioner an earlier `engine`, or upgrade plangate";
        Err(Failure::new(Code::PlanFailed, message, hint))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        checks::{Checks, denial},
        summary::{Effect, PlanJson, in_words},
    };

    #[test]
    fn only_a_format_that_is_known_passes() {
        let check = |plan: Value| serde_json::from_value::<PlanFormat>(plan).unwrap().check();
        assert_eq!(check(json!({"format_version": "1.9", "new": 1})), Ok(()));
        let refused = check(json!({"format_version": "2.0"})).unwrap_err();
        assert!(refused.message.contains("format 2.0"), "{refused}");
        assert!(check(json!({"format_version": "1.2", "deferred_changes": [{}]})).is_err());
    }

    #[test]
    fn an_unknown_action_is_shown_first_and_denied_whatever_comes_with_it() {
        for actions in [json!(["recycle"]), json!(["update", "recycle"])] {
            let plan = json!({
                "resource_changes": [
                    {"address": "a.known", "change": {"actions": ["delete"]}},
                    {"address": "a.new", "change": {"actions": actions}},
                ],
                "output_changes": {"name": {"actions": actions}},
            });
            let plan: PlanJson = serde_json::from_value(plan).unwrap();
            let summary = plan.summary(&plan.sensitive());
            assert_eq!(summary.resources[0].action, Effect::Unknown);
            assert_eq!(
                in_words(plan.changes(), 0, 0, false),
                "2 with an UNKNOWN action, 1 to delete"
            );
            let denied = denial(&Checks::default().of_plan(&summary), "plan").unwrap();
            assert!(denied.message.contains("a.new") && denied.message.contains("output name"));
        }
    }
}
