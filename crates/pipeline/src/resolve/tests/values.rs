//! Variables, layers of keys, and what a starter may choose.

use super::*;

#[test]
fn extends_and_with_change_single_entries() {
    let text = "
name: web
provisioners:
  dev: {source: {git: 'git@example.com:infra.git', tag: 1.10}, vars: {size: 1, account: 012345678901, region: no}, env: {PORT: 80}}
  prod: {extends: dev, vars: {size: 2}, workspace: 2024}
steps: [{plan: prod, with: {vars: {extra: true}}}]
";
    let spec = spec_of(text, json!({})).unwrap();
    let inputs = inputs(&spec)[0];
    let vars = Expression::Map(inputs.vars.clone())
        .value(&BTreeMap::new())
        .unwrap();
    assert_eq!(
        vars,
        json!({"size": 2, "account": "012345678901", "region": "no", "extra": true})
    );
    assert_eq!(
        (inputs.workspace.as_str(), &inputs.env["PORT"]),
        ("2024", &Expression::Value("80".into()))
    );
    assert!(format!("{:?}", inputs.source).contains("Tag(\"1.10\")"));
}

#[test]
fn a_run_gives_variables_within_what_the_pipeline_allows() {
    let text = "
name: web
variables: {count: 1, tier: {allowed: [basic, premium]}, zones: [a]}
provisioners:
  net: {source: {git: /repo}, vars: {all: [<+pipeline.variables.count>, <+pipeline.variables.tier>, <+pipeline.variables.zones>]}}
";
    let spec = spec_of(
        text,
        json!({"count": "3", "tier": "basic", "zones": "[\"b\"]"}),
    )
    .unwrap();
    assert_eq!(
        inputs(&spec)[0].vars["all"]
            .value(&BTreeMap::new())
            .unwrap(),
        json!([3, "basic", ["b"]])
    );
    let refused = |variables| spec_of(text, variables).unwrap_err().message;
    assert_eq!(
        refused(json!({})),
        "variable `tier` has no default, and was given no value"
    );
    assert_eq!(
        refused(json!({"tier": "gold"})),
        "variable `tier` must be one of: basic, premium"
    );
    assert_eq!(
        refused(json!({"tier": "basic", "count": "many"})),
        "variable `count` must be a number, written as JSON"
    );
}

#[test]
fn a_value_that_only_a_run_can_give_is_checked_when_it_does() {
    let text = "name: web\nvariables: {sha: {}}\nprovisioners:\n  net: {source: {git: /repo, commit: <+pipeline.variables.sha>}}\n";
    assert_eq!(problems(text), [""; 0]);
    assert_eq!(
        spec_of(text, json!({"sha": "--upload-pack=x"}))
            .unwrap_err()
            .message,
        "line 4: this is not a commit id"
    );
}

#[test]
fn a_run_can_narrow_a_provisioners_targets_but_not_widen_them() {
    let narrowed = |target: &str| {
        let mut spec = spec_of(
            &NETWORK.replace("{source", "{targets: [module.vpc], source"),
            json!({}),
        )
        .unwrap();
        spec.narrow(&plangate_spec::adjust::Options {
            targets: vec![target.to_owned()],
            ..Default::default()
        })
        .map(|_| inputs(&spec)[0].targets.clone())
    };
    assert_eq!(narrowed("module.vpc.a.b").unwrap(), ["module.vpc.a.b"]);
    assert!(narrowed("module.vpc2").is_err());
}

#[test]
fn a_starter_cannot_choose_a_role_or_the_code_that_gets_one() {
    let text = "name: web
variables: {free: main, fixed: {allowed: [main]}}
provisioners:
  net:
    source: {git: /repo, branch: <+pipeline.variables.NAME>}
    roles: {plan: 'arn:aws:iam::111122223333:role/read', apply: 'arn:aws:iam::111122223333:role/<+pipeline.variables.NAME>'}
";
    assert_eq!(problems(&text.replace("NAME", "fixed")), [""; 0]);
    assert_eq!(
        problems(&text.replace("NAME", "free")),
        [5, 6].map(|line| format!("{line}: whoever starts a run could choose this value"))
    );
    assert_eq!(
        problems(
            &text
                .replace("NAME", "fixed")
                .replace("role/read", "role/path/Main")
        ),
        ["6: plan and apply must have different roles"]
    );
}

#[test]
fn a_decimal_keeps_its_digits_through_variables_and_aliases() {
    let text = "
name: web
variables: {release: {allowed: [1.1, 1.10], default: 1.10}}
provisioners:
  net: {source: {git: /repo}, vars: {a: &a [2.0], <<: {b: *a}, c: v<+pipeline.variables.release>}}
";
    let vars = Expression::Map(inputs(&spec_of(text, json!({})).unwrap())[0].vars.clone());
    assert_eq!(
        vars.text(&BTreeMap::new()).unwrap(),
        r#"{"a":[2.0],"b":[2.0],"c":"v1.10"}"#
    );
}

#[test]
fn the_end_of_a_long_chain_of_extends_has_the_nearest_of_every_key() {
    let link = |number: usize| {
        let own = match number {
            7 => "vars: {middle: 7}, workspace: far".to_owned(),
            40 => "workspace: near".to_owned(),
            _ => format!("vars: {{last: {number}}}"),
        };
        format!("  p{number}: {{extends: p{}, {own}}}\n", number - 1)
    };
    let text = format!(
        "name: web\nsteps: [{{plan: p99}}]\nprovisioners:\n  p0: {{source: {{git: /r}}, vars: {{first: 0, middle: 0}}}}\n{}",
        String::from_iter((1..100).map(link))
    );
    let spec = spec_of(&text, json!({})).unwrap();
    let inputs = inputs(&spec)[0];
    let vars = Expression::Map(inputs.vars.clone()).value(&BTreeMap::new());
    assert_eq!(vars.unwrap(), json!({"first": 0, "middle": 7, "last": 99}));
    assert_eq!(inputs.workspace.as_str(), "near");
}
