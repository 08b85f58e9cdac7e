//! The audit trail in words, and the search of it.

use std::collections::BTreeSet;

use plangate_base::{Digest, ProvisionerId, StageId, StepId, text::list};
use plangate_run::records::{
    audit::{AuditEntry, of_decision},
    intent::Intent,
};
use plangate_spec::toolchain::Toolchain;
use serde::Deserialize;

use crate::{as_typed, kinds::title};

/// The actions whose subject is a pipeline, a secret or a repository, which may have a provisioner's name.
const OF_OTHER_THINGS: [&str; 6] = [
    "register",
    "unregister",
    "set_secret",
    "sync",
    "configure",
    "push_toolchain",
];

pub fn of_start(intent: &Intent) -> String {
    let typed = as_typed(intent).join(" ");
    match intent {
        Intent::Run { pipeline, .. } if typed.is_empty() => {
            format!("{}, in pipeline {pipeline}", title(intent))
        }
        Intent::Run { pipeline, .. } => {
            format!("{}, in pipeline {pipeline}, with {typed}", title(intent))
        }
        Intent::AdoptAll { pipeline } => format!("{typed} {pipeline}"),
        _ => typed,
    }
}

pub fn of_toolchain(pushed: &Toolchain) -> String {
    let engines = pushed
        .opentofu
        .keys()
        .map(|version| format!("opentofu@{version}"));
    format!(
        "engines: {}; providers: {}",
        list(engines),
        list(pushed.providers.keys())
    )
}

#[derive(Deserialize)]
struct StoredDecision {
    stage: StageId,
    step: StepId,
    digest: Option<Digest>,
    comment: Option<String>,
}

/// Released formats have JSON for the detail of these actions, and no entry is ever written again.
pub fn in_words(entry: AuditEntry) -> AuditEntry {
    let json = &entry.detail;
    let words = match entry.action.as_str() {
        "start" => serde_json::from_str(json).map(|intent| of_start(&intent)),
        "push_toolchain" => serde_json::from_str(json).map(|pushed| of_toolchain(&pushed)),
        "approve" | "reject" => serde_json::from_str(json).map(|stored: StoredDecision| {
            of_decision(
                &stored.stage,
                &stored.step,
                stored.digest,
                stored.comment.as_deref(),
            )
        }),
        _ => return entry,
    };
    AuditEntry {
        detail: words.unwrap_or_else(|_| json.clone()),
        ..entry
    }
}

/// `runs` has the ids of the provisioner's runs.
pub fn is_about(entry: &AuditEntry, id: &ProvisionerId, runs: &BTreeSet<String>) -> bool {
    if !entry.provisioners.is_empty() {
        return entry.provisioners.contains(id);
    }
    // The subject of a refusal is a request, such as `PUT /provisioners/net/hold`.
    let is_it = |name: &str| name == id.as_str() || runs.contains(name);
    !OF_OTHER_THINGS.contains(&entry.action.as_str()) && entry.subject.split([' ', '/']).any(is_it)
}

#[cfg(test)]
mod tests {
    use plangate_base::Time;

    use super::*;

    fn entry(action: &str, subject: &str, detail: &str) -> AuditEntry {
        AuditEntry::new(Time(Default::default()), "ada", action, subject, detail)
    }

    #[test]
    fn what_a_released_format_has_as_json_is_read_in_words() {
        let words = |action, detail| in_words(entry(action, "r", detail)).detail;
        let rollback = r#"{"command":"rollback","provisioner":"net","to":3}"#;
        assert_eq!(words("start", rollback), "rollback net --to 3");
        let decision = r#"{"stage":"prod","step":"approval","digest":null,"comment":"go"}"#;
        assert_eq!(words("approve", decision), "prod/approval: go");
        assert_eq!(words("hold", rollback), rollback);
    }

    #[test]
    fn an_entry_is_about_a_provisioner_that_it_names_or_whose_run_it_names() {
        let runs = ["r1".to_owned()].into();
        let about = |entry: AuditEntry| is_about(&entry, &"net".parse().unwrap(), &runs);
        assert!(about(entry("hold", "net", "")) && about(entry("cancel", "r1", "")));
        assert!(about(entry("refused", "POST /runs/r1/approve", "")));
        assert!(!about(entry("hold", "network", "")) && !about(entry("register", "net", "")));
        let of_another_stage = AuditEntry {
            provisioners: vec!["app".parse().unwrap()],
            ..entry("approve", "r1", "")
        };
        assert!(!about(of_another_stage));
    }
}
