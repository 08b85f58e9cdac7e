use plangate_expression::Expression;
use plangate_spec::{Action, ApprovalSpec, Inputs, Origin, PlanSpec};
use serde_json::json;

use super::*;

const NETWORK: &str =
    "name: web\nprovisioners:\n  net: {source: {git: 'https://example.com/infra.git'}}\n";

pub fn spec_of(text: &str, variables: Value) -> Result<RunSpec, Failure> {
    let definition = Definition {
        text: text.to_owned(),
        ..Definition::default()
    };
    let (run, variables) = (
        &"run1".parse().unwrap(),
        &serde_json::from_value(variables).unwrap(),
    );
    resolve(
        &definition,
        &Start {
            run,
            starter: "alice",
            automatic: false,
            now: plangate_base::Time(jiff::Timestamp::UNIX_EPOCH),
            variables,
            project: &Project::default(),
        },
        &invalid,
    )
}

/// As if every `path` existed.
fn check_alone(text: &str) -> Result<Checked, Vec<Problem>> {
    check(
        text,
        Files {
            locate: &|path| Some(not_uploaded(path)),
            survey: &Survey::default(),
        },
    )
}

pub fn problems(text: &str) -> Vec<String> {
    let problems = check_alone(text).err().unwrap_or_default();
    problems
        .into_iter()
        .map(|problem| format!("{}: {}", problem.line, problem.message))
        .collect()
}

fn inputs(spec: &RunSpec) -> Vec<&Inputs> {
    let steps = spec.stages().flat_map(|stage| &stage.steps);
    steps
        .filter_map(|step| {
            if let Action::Plan(PlanSpec {
                origin: Origin::Inputs(inputs),
                ..
            }) = &step.action
            {
                Some(&**inputs)
            } else {
                None
            }
        })
        .collect()
}

#[test]
fn an_approval_covers_the_plans_not_yet_applied_and_a_bare_apply_plans_first() {
    let text = format!(
        "{NETWORK}  app: {{extends: net}}\nsteps: [{{apply: net}}, {{plan: app}}, {{plan: net, id: plan-2}}, {{approval: Go}}, {{apply: app}}]"
    );
    let spec = spec_of(&text, json!({})).unwrap();
    let steps = &spec.waves[0][0].steps;
    assert_eq!(
        steps
            .iter()
            .map(|step| step.id.as_str())
            .collect::<Vec<_>>(),
        ["plan", "apply", "plan-3", "plan-2", "approval", "apply-2"]
    );
    assert!(
        matches!(&steps[4].action, Action::Approval(ApprovalSpec { plans, .. }) if *plans == [steps[2].id.clone(), steps[3].id.clone()])
    );
    assert!(matches!(&steps[5].action, Action::Apply { plan, .. } if *plan == steps[2].id));
}

#[test]
fn stages_go_in_the_first_wave_after_what_they_need() {
    let stage =
        |id: &str, needs: &str| format!("  - {{id: {id}, {needs} steps: [{{approval: Go}}]}}\n");
    let text = format!(
        "name: web\nstages:\n{}",
        [
            stage("a", ""),
            stage("b", ""),
            stage("c", "needs: [],"),
            stage("d", "needs: [b, c],")
        ]
        .concat()
    );
    let spec = spec_of(&text, json!({})).unwrap();
    let waves: Vec<Vec<&str>> = spec
        .waves
        .iter()
        .map(|wave| wave.iter().map(|stage| stage.id.as_str()).collect())
        .collect();
    assert_eq!(waves, [vec!["a", "c"], vec!["b"], vec!["d"]]);
    let cycle = format!(
        "name: web\nstages:\n{}",
        [stage("a", "needs: [b],"), stage("b", "")].concat()
    );
    assert_eq!(problems(&cycle), ["3: these stages wait in a cycle: a, b"]);
}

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
fn every_problem_is_reported_at_once_with_its_line() {
    let text = "\u{feff}name: web\r
provisioners:\r
  net:\r
    source: {git: 'ext::sh -c x', folder: ../up}\r
    env: {TF_CLI_ARGS_plan: -destroy}\r
  <+provisioner.net.name>: {extends: nett}\r
steps:\r
  - {apply: net, timeout: 10}\r
  - {plan: net, apply: net}\r
";
    let expected = [
        "4: this is not a git URL",
        "5: plangate controls `TF_CLI_ARGS_plan`",
        "6: this value must be known when the run starts",
        "6: there is no provisioner `nett` to extend",
        "8: \"10\" is not a length of time between 1s and 30d, such as `10m` or `1d 2h`",
    ];
    let found = problems(text);
    assert_eq!(found[..5], expected);
    assert!(
        found.len() == 6 && found[5].starts_with("9: a step needs exactly one of"),
        "{found:?}"
    );
    assert_eq!(
        problems(&NETWORK.replace("git'}", "git', folder: a/../..}")),
        ["3: `folder` must stay inside the source"]
    );
}

#[test]
fn a_file_that_is_empty_oversized_or_an_alias_bomb_is_refused() {
    let levels: String = (1..10)
        .map(|level| {
            format!(
                "  v{level}: &v{level} [{}]\n",
                vec![format!("*v{}", level - 1); 10].join(",")
            )
        })
        .collect();
    let bomb = format!("name: web\nvariables:\n  v0: &v0 [x]\n{levels}steps: [{{approval: Go}}]");
    for text in [
        String::new(),
        "name: web".to_owned(),
        format!("{NETWORK}#{}", "x".repeat(1 << 20)),
        bomb,
    ] {
        assert_eq!(problems(&text).len(), 1);
    }
}

#[test]
fn a_provisioners_gate_is_added_to_an_approval_that_cannot_be_skipped() {
    let gate = plangate_plan::gate::Gate {
        minimum: 2,
        ..Default::default()
    };
    let gates = |steps: &str| {
        let mut spec = spec_of(
            &format!("{NETWORK}steps: [{{plan: net}}, {steps}]\non_failure: [{{rollback: net}}]"),
            json!({}),
        )
        .unwrap();
        spec.require(&"net".parse().unwrap(), std::slice::from_ref(&gate));
        let describe = |step: &plangate_spec::StepSpec| match &step.action {
            Action::Approval(approval) => {
                format!(
                    "{}{}",
                    step.id,
                    if approval.gates.contains(&gate) {
                        "+"
                    } else {
                        ""
                    }
                )
            }
            _ => step.id.to_string(),
        };
        spec.waves[0][0]
            .steps
            .iter()
            .map(describe)
            .collect::<Vec<_>>()
            .join(" ")
    };
    let rollback = "rollback rollback-approval+ rollback-apply";
    assert_eq!(
        gates("{apply: net}"),
        format!("plan approval+ apply {rollback}")
    );
    assert_eq!(
        gates("{approval: Go}, {apply: net}"),
        format!("plan approval+ apply {rollback}")
    );
    assert_eq!(
        gates("{approval: Go, when: false}, {destroy: net}"),
        format!("plan approval plan-2 approval-2+ destroy {rollback}")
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
fn a_key_on_the_wrong_kind_of_step_or_a_reference_to_no_step_is_refused() {
    let text = "name: web\nsteps:\n  - {script: 'echo <+steps.biuld.outputs.x>', id: build}\n  - {approval: Go, env: {A: b}}\n";
    assert_eq!(
        problems(text),
        [
            "2: step `build` reads the outputs of step main/biuld, which does not exist",
            "4: `env` has no meaning on this approval step"
        ]
    );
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
fn what_cannot_be_seen_in_a_pasted_file_is_named() {
    let hint = |text: &str| check_alone(text).err().unwrap().remove(0).hint;
    assert_eq!(
        hint(&NETWORK.replacen(": ", ":\u{a0}", 1)),
        "line 1 has a no-break space where YAML needs a plain one"
    );
    assert_eq!(
        hint(&format!("```yaml\n{NETWORK}```\n")),
        "remove the Markdown fence"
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
fn an_alias_bomb_and_deep_nesting_are_refused_by_their_limits() {
    let level = |n: usize| format!("  v{n}: &v{n} [{}]\n", format!("*v{}, ", n - 1).repeat(10));
    let bomb = format!(
        "name: web\nvariables:\n  v0: &v0 x\n{}",
        (1..12).map(level).collect::<String>()
    );
    let deep = format!(
        "name: web\nvariables:\n  v: {}{}",
        "[".repeat(70),
        "]".repeat(70)
    );
    for text in [bomb, deep] {
        assert!(
            problems(&text)[0]
                .contains("nests deeper than 64, or with its aliases holds over 250000"),
            "{:?}",
            problems(&text)
        );
    }
}

#[test]
fn a_source_or_file_that_is_unclear_or_unsafe_names_the_cause() {
    for (keys, cause) in [
        (
            "source: {url: 'http://example.com/a.zip'}",
            "not a URL that can be trusted",
        ),
        (
            "source: {url: 'https://u:p@example.com/a.zip'}",
            "holds a password",
        ),
        (
            "source: {s3: 's3://bucket/a.zip', branch: main}",
            "`branch` has no meaning on a `s3` source",
        ),
        ("source: {git: infra}", "not a git URL"),
        (
            "source: {git: /a}, var_files: [{contents: a = 1}]",
            "unknown key `contents`",
        ),
        (
            "source: {git: /a}, var_files: [{content: a = 1, path: b}]",
            "do not describe one file",
        ),
        (
            "source: {git: /a}, var_files: [{source: {git: /b}}]",
            "`paths` must name",
        ),
        (
            "source: {git: /a}, var_files: [{source: {git: /b}, paths: [../c]}]",
            "stay inside its source",
        ),
        (
            "source: {url: 'https://<+pipeline.variables.v>'}, apply_env: {A: b}",
            "whoever starts a run could choose",
        ),
        ("source: {git: /a}, vars: {a: 1, a: 2}", "duplicate"),
    ] {
        let found = problems(&format!(
            "name: web\nvariables: {{v: x}}\nprovisioners:\n  net: {{{keys}}}\n"
        ));
        assert!(found.concat().contains(cause), "{keys}: {found:?}");
    }
}

/// Each after the tenth depends on one of the first ten.
fn thousand_roots() -> RunSpec {
    let mut survey = Survey::default();
    for number in 0..1000 {
        let found = crate::survey::Found {
            folder: format!("r{number}"),
            ..Default::default()
        };
        let depends_on = (number >= 10).then(|| format!("r{}", number % 10).parse().unwrap());
        survey.links.insert(
            found.identifier("big"),
            plangate_spec::Links {
                depends_on: depends_on.into_iter().collect(),
                ..Default::default()
            },
        );
        survey.found.push(found);
    }
    let files = Files {
        locate: &|path| Some(not_uploaded(path)),
        survey: &survey,
    };
    check("name: big\ndiscover: [{source: {path: .}}]", files)
        .unwrap()
        .sample
}

#[test]
fn a_thousand_roots_are_shared_out_among_runs_and_a_change_to_one_runs_one() {
    let spec = thousand_roots();
    let ids = |names: &[&str]| {
        names
            .iter()
            .map(|name| name.parse().unwrap())
            .collect::<BTreeSet<ProvisionerId>>()
    };
    assert_eq!(spec.stages_for(&ids(&["r517"]), &ids(&[])).len(), 1);
    assert_eq!(
        spec.stages_for(&ids(&["r517", "r518"]), &ids(&["r7"])),
        ["r518".parse().unwrap()].into()
    );

    let parts = spec.into_parts(|| "next".parse().unwrap());
    let mut done = BTreeSet::new();
    for (index, part) in parts.iter().enumerate() {
        assert_eq!(
            (
                part.stages().count(),
                part.provisioners.len(),
                part.next.is_some()
            ),
            (100, 100, index < 9)
        );
        for wave in &part.waves {
            assert!(
                wave.iter()
                    .flat_map(|stage| &stage.needs)
                    .all(|needed| done.contains(needed))
            );
            done.extend(wave.iter().map(|stage| &stage.id));
        }
    }
    assert_eq!(done.len(), 1000);
}

#[test]
fn a_trigger_never_passes_by_a_stage_that_may_guard_the_next() {
    let text = "name: p
provisioners: {a: {source: {path: .}}, b: {source: {path: .}}, c: {source: {path: .}}}
stages:
  - {id: plain, steps: [{apply: a}]}
  - {id: tested, steps: [{apply: b}, {script: smoke}]}
  - {id: last, steps: [{apply: c}]}";
    let spec = check_alone(text).unwrap().sample;
    let stages = |affected: &str, stopped: &str| {
        let ids = |names: &str| {
            names
                .split_whitespace()
                .map(|name| name.parse().unwrap())
                .collect()
        };
        spec.stages_for(&ids(affected), &ids(stopped))
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        [stages("c", ""), stages("", ""), stages("c", "a")],
        ["last tested", "", ""]
    );
}

#[test]
fn each_further_try_of_an_apply_has_a_new_plan_behind_every_gate_of_the_first() {
    let steps = "steps:
  - plan: net
  - {approval: Sure?, minimum: 2, when: '<+steps.plan.outputs.changes.delete> > 0'}
  - {apply: net, retry_after: [1m], on_error: ask}
";
    let mut spec = spec_of(&format!("{NETWORK}{steps}"), json!({})).unwrap();
    let id = "net".parse().unwrap();
    assert_eq!(
        Vec::from_iter(spec.ordinary_gates(&id).iter().map(|gate| gate.minimum)),
        [2]
    );
    let floor = plangate_plan::gate::Gate {
        groups: vec!["platform".to_owned()],
        ..Default::default()
    };
    spec.require(&id, std::slice::from_ref(&floor));
    let stage = &spec.waves[0][0];
    let gates_of = |plan: &str| stage.gates_before(&plan.parse().unwrap());
    assert_eq!(gates_of("apply-try2-plan"), gates_of("plan"));
    assert!(gates_of("plan").contains(&floor));
    assert!(
        stage
            .step(&"apply-try2-approval".parse().unwrap())
            .unwrap()
            .when
            .is_none()
    );
}

#[test]
fn what_would_take_a_failure_past_a_check_is_refused() {
    for (steps, problem) in [
        (
            "[{approval: Go, on_error: continue}]",
            "`on_error` has no meaning on this approval step",
        ),
        (
            "[{policy: [p], input: 1, retry_after: [1s]}]",
            "`retry_after` has no meaning on this policy step",
        ),
        (
            "[{plan: net}, {script: 'check <+steps.plan.outputs.json_file>'}, {apply: net, retry_after: [1s]}]",
            "a retry would apply a new plan, which step `script` has not seen",
        ),
        (
            "[{apply: net}]\non_failure: [{script: x, on_error: ask}]",
            "an `on_failure` step takes neither `retry_after` nor `on_error`",
        ),
    ] {
        let found = problems(&format!("{NETWORK}steps: {steps}"));
        assert!(
            matches!(&found[..], [only] if only.ends_with(problem)),
            "{found:?}"
        );
    }
}
