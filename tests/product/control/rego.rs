//! `policy check` beside the real conftest, and what plangate adds to conftest's rules.

use std::{path::PathBuf, process::Command, time::Duration};

use plangate_policy::{Files, Opa, Policies};
use plangate_spec::toolchain::pinned_version;
use serde_json::{Value, json, value::RawValue};

use crate::support::*;

/// Conditions on `after`, each of which holds. An evaluator that is not OPA's is apt to get them wrong.
const CONDITIONS: &[&str] = &[
    r"regex.match(`^arn:aws:iam::\d{12}:role/\w+$`, after.arn)",
    r"regex.match(`(?i)^PUBLIC\b`, after.acl)",
    r"regex.match(`^\p{L}+$`, after.owner)",
    r"regex.match(`\${name}`, after.template)",
    r#"regex.find_all_string_submatch_n(`(\d+)\.`, after.cidr, -1)[1][1] == "20""#,
    r#"regex.replace(after.acl, `(\w+)-(\w+)`, "$2") == "read""#,
    r#"not glob.match("arn:aws:*", [":"], after.arn)"#,
    r#"glob.match("{public,open}-*", null, after.acl)"#,
    r#"net.cidr_intersects("10.0.0.0/8", after.cidr)"#,
    r#"net.cidr_contains("10.20.0.0/16", "10.20.0.9")"#,
    r#"[path, value] := walk(after); value == "prod"; path == ["tags", "env"]"#,
    "count([item | some item in after.nothing]) == 0",
    r#"units.parse_bytes(after.memory) > units.parse("1M")"#,
    r#"time.parse_ns("2006-01-02", after.expires) < time.parse_rfc3339_ns("2031-01-01T00:00:00Z")"#,
    r#"json.unmarshal(after.policy).Action == "*""#,
    r#"json.match_schema(after.tags, {"required": ["team"]})[0] == false"#,
    r#"crypto.sha256(after.acl) != """#,
    r#"io.jwt.decode("eyJhbGciOiJub25lIn0.eyJhIjoxfQ.")[1].a == 1"#,
    r#"object.get(after, ["tags", "team"], "none") == "none""#,
    r#"upper(after.owner) == "ZOÉ"; count(after.owner) == 3"#,
    "after.size * 2 == 3; after.port / 4 == 5.5; round(after.size) == 2",
    r#"semver.compare("1.10.0", "1.9.0") == 1"#,
    r#"strings.any_prefix_match(after.acl, ["public"])"#,
    r#"not to_number(after.acl)"#,
    "after.acl in data.banned; data.limits.ports[0] == after.port",
];

/// Whole files, after their `package` line.
const RULES: &[&str] = &[
    r#"deny contains sprintf("%-24s|%5.1f|%03d|%q|%v|100%", [r.address, 1.25, 7, "a", r.change.after.tags]) if { some r in input.resource_changes }"#,
    "# METADATA\n# title: From its title\ndeny contains rego.metadata.rule().title",
    r#"deny_with_words contains {"msg": "an object", "severity": 3}
       violation contains "a violation"
       warn_some contains "a warning""#,
    r#"denylist contains "no rule"
       deny_ contains "no rule"
       deny__x contains "no rule"
       deny.nested contains "no rule""#,
    r#"deny_excused contains "never seen"
       warn_too contains "never seen"
       deny contains "seen"
       exception contains ["excused", "too"]"#,
    "deny contains \"never seen\"\nexception contains [\"\"]",
    r#"deny := ["in a list", "in a list"]"#,
    "default deny := false",
    "warn contains data.conftest.file.name",
    "import data.library.kinds\ndeny contains r.address if { some r in input.resource_changes; kinds.is_open(r) }",
    // Neither tool can give a verdict on these.
    "deny contains msg if {",
    "deny contains msg if { true }",
    r#"deny[msg] if { msg := "x" }"#,
    r#"deny contains {"message": "x"}"#,
    r#"deny contains {"msg": 5}"#,
    "deny_reason(x) := x",
    "f(_) := 1\nf(_) := 2\ndeny contains \"x\" if { f(0) == 3 }",
    r#"deny contains "x" if count(5)"#,
];

const IN_V0: &str = r#"
deny[msg] { r := input.resource_changes[_]; re_match(`\d`, r.change.after.cidr); msg := concat(" ", [r.type, "overlaps"]) }
violation_size[{"msg": msg}] { any([true]); msg := json.marshal({"count": count(input.resource_changes)}) }
warn[msg] { walk(input, [path, "prod"]); msg := sprintf("at %v", [path[count(path) - 1]]) }
"#;

fn with_plan(name: &str) -> Case {
    let after = json!({
        "acl": "public-read", "arn": "arn:aws:iam::111122223333:role/deployer", "cidr": "10.20.0.5/16",
        "expires": "2030-05-06", "memory": "256Mi", "nothing": null, "owner": "zoé", "policy": r#"{"Action":"*"}"#,
        "port": 22, "size": 1.5, "tags": {"env": "prod"}, "template": "app-${name}",
    });
    let change = json!({"address": "store.logs", "type": "store", "change": {"actions": ["create"], "after": after}});
    let case = Case::new(name);
    case.write(
        "plan.json",
        &json!({"format_version": "1.2", "resource_changes": [change]}).to_string(),
    );
    case.write("data/any-name.json", r#"{"banned": ["public-read"]}"#);
    case.write("data/limits/network.yml", "ports: [22]");
    case
}

fn opa() -> PathBuf {
    home().join(format!(
        "cache/program-opa-{}/bin/opa",
        pinned_version("opa")
    ))
}

fn check(case: &Case, options: &[&str]) -> Value {
    let own = [("PLANGATE_OPA".to_owned(), opa().display().to_string())].into();
    let ran = case.json_as(&own, &[&["policy", "check", "plan.json"], options].concat());
    let answer = ran.json();
    assert_eq!(ran.code == 0, answer["allowed"] == true);
    answer
}

/// Each finding as `LEVEL MESSAGE`, in order. `None` if there is no verdict.
fn ours(case: &Case, policy: &str) -> Option<Vec<String>> {
    let answer = check(case, &["--policy", policy, "--data", "data"]);
    let line = |found: &Value| format!("{} {}", text(&found["level"]), text(&found["message"]));
    let mut lines: Vec<String> = answer["findings"].as_array()?.iter().map(line).collect();
    lines.sort();
    Some(lines)
}

fn conftests(case: &Case, policy: &str, version: &str) -> Option<Vec<String>> {
    let mut conftest = Command::new(install("conftest", "0.68.0").join("bin/conftest"));
    conftest.args([
        "test",
        "plan.json",
        "--all-namespaces",
        "--output=json",
        "--data=data",
    ]);
    conftest
        .args(["--rego-version", version, "--policy", policy])
        .current_dir(case.path(""));
    let packages: Vec<Value> = serde_json::from_str(&case.finish(conftest).stdout).ok()?;
    let mut lines = Vec::new();
    for package in packages {
        for (key, level) in [("failures", "deny"), ("warnings", "warn")] {
            let results = package[key].as_array().into_iter().flatten();
            lines.extend(results.map(|result| format!("{level} {}", text(&result["msg"]))));
        }
    }
    lines.sort();
    Some(lines)
}

#[test]
fn verdicts_and_messages_are_those_of_the_real_conftest() {
    let case = with_plan("conftest");
    for (index, condition) in CONDITIONS.iter().enumerate() {
        let body = format!("after := input.resource_changes[0].change.after; {condition}");
        case.write(
            &format!("conditions/{index}.rego"),
            &format!("package p{index}\ndeny contains \"{index}\" if {{ {body} }}"),
        );
    }
    let theirs = conftests(&case, "conditions", "v1");
    assert_eq!(
        theirs.as_ref().map(Vec::len),
        Some(CONDITIONS.len()),
        "{theirs:?}"
    );
    assert_eq!(ours(&case, "conditions"), theirs);

    case.write(
        "rules/kinds.rego",
        "package library.kinds\nis_open(r) if r.change.after.acl == \"public-read\"",
    );
    let mut without_verdict = 0;
    for rules in RULES {
        case.write("rules/main.rego", &format!("package main\n{rules}\n"));
        let theirs = conftests(&case, "rules", "v1");
        assert_eq!(ours(&case, "rules"), theirs, "{rules}");
        without_verdict += usize::from(theirs.is_none());
    }
    assert_eq!(without_verdict, 8);

    case.write(
        "old/old.rego",
        &format!("package network[\"old-rules\"]\n{IN_V0}"),
    );
    let theirs = conftests(&case, "old", "v0");
    assert_eq!(
        (ours(&case, "old"), theirs.as_ref().map(Vec::len)),
        (theirs, Some(3))
    );
}

#[test]
fn a_deny_rule_that_conftest_passes_over_denies() {
    let case = with_plan("passed-over");
    for rule in [
        "deny if true",
        r#"deny := "no""#,
        "deny contains 5",
        r#"deny contains """#,
    ] {
        case.write("policy/main.rego", &format!("package main\n{rule}"));
        assert_eq!(conftests(&case, "policy", "v1"), Some(Vec::new()));
        let found = ours(&case, "policy").unwrap();
        assert!(
            found.len() == 1
                && found[0].starts_with("deny ")
                && found[0].ends_with("`deny contains MESSAGE if`"),
            "{found:?}"
        );
    }
}

#[test]
fn both_versions_of_rego_go_together_and_can_read_the_run_and_demand_an_approval() {
    let case = with_plan("versions");
    case.write(
        "policy/old.rego",
        &format!("\u{feff}package old\r\n{}", IN_V0.replace('\n', "\r\n")),
    );
    case.write(
        "policy/either.rego",
        "package either\nwarn := [sprintf(\"%v\", [any([true])])]",
    );
    case.write(
        "policy/odd.rego",
        "package odd\nwarn := [\"never\"] if { false }",
    );
    let demand = r#"require_approval contains {"msg": data.plangate.run.starter, "groups": ["security"], "minimum": 2}"#;
    case.write(
        "policy/new.rego",
        &format!("package new\n{demand}\nrequire_approval_always if true"),
    );
    case.write("run.json", r#"{"starter": "someone"}"#);
    // With no PLANGATE_OPA, it is the toolchain's.
    let arguments = ["policy", "check", "plan.json", "--run", "run.json"];
    let findings = case
        .json_as(&Default::default(), &arguments)
        .exits(1)
        .json()["findings"]
        .clone();
    let expected = [
        "either.warn",
        "new.require_approval",
        "new.require_approval_always",
        "old.deny",
        "old.violation_size",
        "old.warn",
    ];
    assert_eq!(column(&findings, "source"), expected);
    assert_eq!(findings[1]["message"], "someone");
    assert_eq!(
        findings[1]["gate"],
        json!({"groups": ["security"], "minimum": 2, "allow_starter": true, "allow_console": false})
    );

    case.write(
        "policy/old.rego",
        "package old\ndeny[msg] { msg := \"a\" }\nwarn[msg] { msg := }",
    );
    assert_has(
        text(&check(&case, &[])["error"]["message"]),
        "evaluated: old.rego:3: unexpected }",
    );
}

#[test]
fn a_policy_has_no_network_no_environment_and_limits_of_time_and_memory() {
    let evaluate = |time_limit: u64, rule: &str| {
        let opa = Opa {
            time_limit: Duration::from_secs(time_limit),
            memory_mib: 400,
            ..Opa::new(opa())
        };
        let sources = Files::from([("main.rego".to_owned(), format!("package main\n{rule}"))]);
        let work = async {
            Policies::load(opa, &sources, &Files::new())
                .await?
                .evaluate(RawValue::NULL, &Default::default())
                .await
        };
        match tokio::runtime::Runtime::new().unwrap().block_on(work) {
            Ok(findings) => findings
                .into_iter()
                .map(|finding| finding.message)
                .collect::<Vec<_>>()
                .join(" "),
            Err(failure) => failure.message,
        }
    };
    let endless = r#"deny contains "x" if { n := numbers.range(1, 9000); some a in n; some b in n; some c in n; a + b + c < 0 }"#;
    assert_has(evaluate(2, endless), "they ran for over 2 seconds");
    assert_has(
        evaluate(
            120,
            r#"deny contains "x" if count(numbers.range(1, 200000000)) < 0"#,
        ),
        "over 400 MiB of memory",
    );
    assert_has(
        evaluate(
            120,
            r#"deny contains "x" if net.lookup_ip_addr("localhost")"#,
        ),
        "undefined function net.lookup_ip_addr",
    );
    let environment = evaluate(
        120,
        "deny contains name if some name, _ in opa.runtime().env",
    );
    assert!(
        !environment.contains("CARGO") && !environment.contains("PATH"),
        "{environment}"
    );
}

#[test]
fn a_data_file_that_opa_would_skip_for_its_endings_case_is_refused() {
    let case = with_plan("shouted");
    case.write(
        "policy/main.rego",
        "package main\ndeny contains word if some word in data.words",
    );
    case.write("data/WORDS.JSON", r#"{"words": ["no"]}"#);
    let answer = check(&case, &["--data", "data"]);
    assert_has(
        answer.to_string(),
        "WORDS.JSON: a data file's ending must be in lower case",
    );
}
