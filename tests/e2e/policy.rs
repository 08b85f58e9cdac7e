use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

const INPUT: &str = "variable \"value\" {}\nresource \"terraform_data\" \"item\" {\n  input = var.value\n}\n";

#[test]
fn policies_judge_every_plan_and_can_demand_an_approval() {
    let case = Case::with("policy", &unattended(), INPUT);
    let denied = case.run("failed", &["--var", "value=forbidden"]);
    assert_eq!(denied.message(), "the plan is denied:\nmain.deny: terraform_data.item holds forbidden");
    assert_eq!(denied.steps(), ["plan:failed", "apply:skipped"]);
    assert_eq!(case.run("failed", &["--var", "value=forbidden", "--preview"]).code(), "policy_denied");
    assert_eq!(case.run("failed", &["--var", "value=remote"]).code(), "policy_failed");

    // A policy in the source under review has no say.
    case.write("tf/policy/main.rego", "package main\ndeny contains \"always\"");
    assert_eq!(case.run("succeeded", &[]).steps(), ["plan:succeeded", "apply:succeeded"]);
    let risky = case.run("awaiting_approval", &["--var", "value=risky"]);
    assert_eq!(case.json(&["approve", &risky.id]).exits(1).refusal(), "forbidden");
    case.json_as(&stack().exports_of("dave"), &["approve", &risky.id]).exits(0);
    risky.reaches("succeeded");

    assert_has(
        case.expect("failed", &["destroy", "@ID@"]).message(),
        &case.fill("user/admin may not destroy in stage @ID@"),
    );
    assert_has(case.expect("rollback_failed", &["rollback", "@ID@"]).message(), "there is no going back");
}

#[test]
fn built_in_checks_name_the_file_and_line_and_protect_resources() {
    let configuration = "variable \"value\" {}
module \"inner\" {
  source = \"./inner\"
}
resource \"terraform_data\" \"precious\" {
  count = 6
  triggers_replace = var.value
}
removed {
  from = terraform_data.old
  lifecycle {
    destroy = true
  }
  provisioner \"local-exec\" {
    when    = destroy
    command = \"true\"
  }
}
";
    let case = Case::with("checks", &unattended(), configuration);
    case.write("tf/inner/main.tf", "resource \"terraform_data\" \"x\" {\n  provisioner \"local-exec\" {\n    command = \"true\"\n  }\n}\ndata \"local_command\" \"y\" {\n  command = \"true\"\n}\n");
    let run = case.run("succeeded", &[]);
    let messages = column(&run.view["plans"][0]["findings"], "message");
    let expected = [
        "inner/main.tf:2: provisioner \"local-exec\": no plan",
        "inner/main.tf:6: data \"local_command\"",
        "main.tf:14: provisioner \"local-exec\": at destroy time",
        "main.tf: run `tofu fmt`",
    ];
    assert!(
        messages.len() == 4
            && messages.iter().zip(expected).all(|(message, start)| message.starts_with(start)),
        "{messages:#?}"
    );

    let run = case.run("failed", &["--var", "value=v2"]);
    assert_has(run.message(), "protected: the plan would replace terraform_data.precious[5]");
    assert_has(
        case.plangate(&["show", &run.id]).stdout,
        "WARN deletions: the plan deletes or replaces 6 resources",
    );
}

#[test]
fn policy_check_gives_the_verdicts_of_the_real_conftest() {
    let modern = r#"
package main
import data.lib.kinds
deny contains msg if { some r in input.resource_changes; kinds.is_open(r); msg := sprintf("%s is open: %v", [r.address, r.change.after.ports]) }
deny_untagged_resource contains {"msg": r.address, "severity": 3} if { some r in input.resource_changes; not r.change.after.tags.team }
deny_excused contains "never seen"
exception contains ["excused"]
denylist contains "not a rule"
violation contains "odd name" if { some r in input.resource_changes; regex.match(`^[A-Z]`, r.name) }
warn contains "wrong type" if { to_number(input.format_version) > to_number("abc") }
warn_many contains sprintf("%d changes", [count(input.resource_changes)]) if { every r in input.resource_changes { "create" in r.change.actions } }
"#;
    let old = r#"
package network.rules
deny[msg] { r := input.resource_changes[_]; net.cidr_contains(r.change.after.cidr, "10.1.2.3"); msg := concat(" ", [r.type, "overlaps"]) }
violation_size[{"msg": msg}] { n := count({r | r := input.resource_changes[_]}); n > 1; msg := json.marshal({"count": n}) }
warn[msg] { walk(input, [path, "0.0.0.0/0"]); msg := sprintf("anywhere at %v", [path[count(path) - 1]]) }
warn_none[msg] { glob.match("aws_*", [], input.resource_changes[_].name); msg := "unseen" }
"#;
    let case = Case::new("conftest");
    case.write("v1/main.rego", modern);
    case.write("v1/lib/kinds.rego", "package lib.kinds\nis_open(r) if r.change.after.cidr == \"0.0.0.0/0\"");
    case.write("v0/old.rego", old);
    let change = |name: &str, after: Value| json!({"address": format!("rule.{name}"), "type": "rule", "name": name, "change": {"actions": ["create"], "after": after}});
    let changes = [
        change("Open", json!({"cidr": "0.0.0.0/0", "ports": [22, 80]})),
        change("shut", json!({"cidr": "192.168.0.0/24", "tags": {"team": "a"}})),
    ];
    case.write("plan.json", &json!({"format_version": "1.2", "resource_changes": changes}).to_string());
    let conftest = stack().install("conftest", "0.68.0").join("bin/conftest");

    for (version, count) in [("v1", 4), ("v0", 3)] {
        let mut real = Command::new(&conftest);
        real.args([
            "test",
            "--all-namespaces",
            "--output=json",
            "--rego-version",
            version,
            "--policy",
            version,
            "plan.json",
        ])
        .current_dir(case.path(""));
        let (real, mut theirs) = (case.finish(real).exits(1).json(), Vec::new());
        for (package, (key, level)) in items(&real)
            .iter()
            .flat_map(|package| [("failures", "deny"), ("warnings", "warn")].map(|kind| (package, kind)))
        {
            theirs.extend(
                package[key]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .map(|result| format!("{level} {}", text(&result["msg"]))),
            );
        }
        let ours = case
            .finish(case.command(
                &Default::default(),
                &["--json", "policy", "check", "plan.json", "--policy", version],
            ))
            .exits(1)
            .json();
        let mut ours: Vec<String> = items(&ours["findings"])
            .iter()
            .map(|found| format!("{} {}", text(&found["level"]), text(&found["message"])))
            .collect();
        theirs.sort();
        ours.sort();
        assert_eq!((&ours, ours.len()), (&theirs, count));
    }

    case.write("project.yaml", "policies: ./broken");
    case.write("broken/main.rego", "package main\ndeny contains msg if {");
    assert_eq!(case.json(&["configure", "project.yaml"]).exits(2).refusal(), "invalid_project");
}
