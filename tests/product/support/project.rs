//! The project file that tests start with. Its rules catch only the tests that mean to meet them.

use std::{
    fs,
    io::{Seek, Write},
    path::Path,
    process::Stdio,
};

use serde_json::Value;

use super::{outside, outside::TRACKER_TOKEN, stack::Stack};

const PROJECT: &str = r#"
groups:
  platform: ["arn:aws:iam::*:user/alice", "arn:aws:iam::*:user/carol", "arn:aws:iam::*:role/shared-login"]
  reviewers: [{signed_in: {email: reviewer@example.com}}]
  security: ["arn:aws:iam::*:user/dave"]
  members: ["arn:aws:iam::*:user/member"]
  viewers: ["arn:aws:iam::*:user/viewer"]
  approvers: ["arn:aws:iam::*:user/approver"]
  readers: ["arn:aws:iam::*:user/reader"]
  ci: [{claims: {repository: acme/infra, ref: refs/heads/main}}]
  staff: ["arn:aws:iam::*:user/bob", "arn:aws:iam::*:user/erin", "arn:aws:iam::*:user/on-call"]
  compliance: ["arn:aws:iam::*:user/auditor"]
auditors: [compliance]
access: {members: [platform, staff]}
teams:
  web: {members: [members], view: [viewers], start: [ci], approve: [approvers], read_sensitive: [readers], secrets: ["web-*"]}
  staffed: {members: [reviewers]}
  trusted: {members: [platform], roles: ["*"], secrets: ["*"], connectors: ["*"], deploy: ["*"], registries: ["*"], pools: ["*"]}
connectors:
  tracker: {url: "@URL@", username: robot, token: '<+secrets.getValue("tracker")>'}
  locked-out: {url: "@URL@", username: stranger, token: '<+secrets.getValue("tracker")>'}
people:
  erin: ["arn:aws:iam::*:user/erin", "arn:aws:iam::*:user/on-call"]
gates:
  - {provisioners: ["floor-*"], groups: [security], allow_starter: false}
  - {roles: ["arn:aws:iam::*:role/behind-a-gate", "arn:aws:iam::*:role/behind-a-gate-too"], groups: [security]}
slow_types: [random_shuffle]
policies: ./policy
policy_data: ./policy
checks:
  provisioner_blocks: warn
  protected: {level: deny, addresses: [terraform_data.precious]}
  deletions: {level: warn, maximum: 5}
  tools: {strict: deny, chatty: "off"}
"#;

const POLICY: &str = r#"
package main

run := data.plangate.run

changes contains change if {
    startswith(run.pipeline, "policy-")
    some change in input.resource_changes
}

deny contains sprintf("%s holds %s", [change.address, change.change.after.input]) if {
    some change in changes
    startswith(change.change.after.input, "forbidden")
}

deny_destroy contains sprintf("%s may not destroy in stage %s", [run.starter, run.stage]) if {
    run.destroy
    count(changes) > 0
}

deny_back contains "there is no going back" if {
    run.rollback
    count(changes) > 0
}

warn contains sprintf("%s lacks its tags.%s", [change.address, concat("", [" See the tagging standard." | some _ in numbers.range(1, 15)])]) if {
    startswith(run.pipeline, "warned-")
    some change in input.resource_changes
}

size(_) := "small"

size(value) := "large" if value == "ambiguous"

deny_size contains "too large" if {
    some change in changes
    size(change.change.after.input) == "huge"
}

deny_listed contains sprintf("%-24s is listed", [change.address]) if {
    some change in changes
    regex.match(sprintf(`(?i)^%s-\d+$`, [data.words.banned]), change.change.after.input)
}

require_approval contains {"msg": "a risky change", "groups": ["security"]} if {
    some change in changes
    change.change.after.input == "risky"
}

require_approval contains {"msg": "it costs over 100 more", "groups": ["security"]} if data.plangate.cost.change > 100

warn contains sprintf("%s objects at line %d", [finding.tool, finding.line]) if {
    some finding in data.plangate.findings
    finding.rule == "for-the-policy"
}

deny contains sprintf("it would %s %s of %s", [resource.action, resource.address, reader.provisioner]) if {
    some reader in data.plangate.downstream
    some resource in reader.resources
    resource.address == "terraform_data.irreplaceable"
}
"#;

fn merge(into: &mut Value, more: Value) {
    match more {
        Value::Object(entries) if into.is_object() => entries
            .into_iter()
            .for_each(|(key, entry)| merge(&mut into[key], entry)),
        Value::Array(items) if let Some(list) = into.as_array_mut() => list.extend(items),
        other => *into = other,
    }
}

pub(super) fn write_policies(folder: &Path) {
    fs::create_dir_all(folder.join("policy/words")).unwrap();
    fs::write(folder.join("policy/words/list.yaml"), "banned: banned").unwrap();
    fs::write(folder.join("policy/main.rego"), POLICY).unwrap();
}

impl Stack {
    pub(super) fn configure(&self) {
        write_policies(&self.folder);
        self.amend(
            plangate_pipeline::yaml::read(&PROJECT.replace("@URL@", &outside().url)).unwrap(),
        );
        self.set_secret("tracker", TRACKER_TOKEN);
    }

    pub(super) fn administer(&self, arguments: &[&str], input: Stdio) {
        let output = self
            .command(&self.exports)
            .args(arguments)
            .current_dir(&self.folder)
            .stdin(input)
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }

    pub fn set_secret(&self, name: &str, value: &str) {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(value.as_bytes())
            .and_then(|()| file.rewind())
            .unwrap();
        self.administer(&["secret", "set", name], file.into());
    }

    /// Adds to the project file.
    pub fn amend(&self, more: Value) {
        self.edit_project(|project| merge(project, more));
    }

    pub fn edit_project(&self, edit: impl FnOnce(&mut Value)) {
        let mut project = self.project.lock().unwrap();
        edit(&mut project);
        fs::write(self.folder.join("project.yaml"), project.to_string()).unwrap();
        self.administer(&["configure", "project.yaml"], Stdio::null());
    }
}
