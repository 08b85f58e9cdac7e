//! Steps, gates and the order of stages.

use super::*;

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

/// Each after the tenth depends on one of the first ten.
fn thousand_roots() -> RunSpec {
    let mut source_scan = SourceScan::default();
    for number in 0..1000 {
        let found = crate::source_scan::Found {
            folder: format!("r{number}"),
            ..Default::default()
        };
        let depends_on = (number >= 10).then(|| format!("r{}", number % 10).parse().unwrap());
        source_scan.links.insert(
            found.identifier("big"),
            plangate_spec::Links {
                depends_on: depends_on.into_iter().collect(),
                ..Default::default()
            },
        );
        source_scan.found.push(found);
    }
    let files = Files {
        locate: &|path| Some(not_uploaded(path)),
        source_scan: &source_scan,
    };
    check("name: big\ndiscover: [{source: {path: .}}]", files)
        .unwrap()
        .sample
}

#[test]
fn a_change_to_one_of_a_thousand_roots_runs_one() {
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
