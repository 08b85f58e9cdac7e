//! Stages, approvals, failure strategies and notifications.

use super::*;

#[test]
fn notification_rules_name_channels_and_say_what_they_cannot_do() {
    let rules = "notificationRules: [\n\
        {name: Team chat, enabled: true, pipelineEvents: [{type: PipelineEnd}, {type: StepFailed}, {type: StageStart}], notificationMethod: {type: Slack, spec: {webhookUrl: x}}},\n\
        {identifier: mail, pipelineEvents: [{type: AllEvents}], notificationMethod: {type: Email}},\n\
        {identifier: off, enabled: false, pipelineEvents: [{type: AllEvents}], notificationMethod: {type: Slack}}]"
        .replace('\n', " ");
    let text = format!("{}  {rules}\n", with_steps(&[&script("a", "true", "")]));
    assert_eq!(
        converted(&text)["notify"],
        json!([{"channel": "Team_chat", "on": ["succeeded", "failed"]}])
    );
    let notes = format!("{:?}", check(&text, &|_| false).unwrap().1);
    for part in [
        "for StageStart",
        "no Email channel",
        "a channel `Team_chat`",
    ] {
        assert!(notes.contains(part), "{notes}");
    }
}

#[test]
fn the_nearest_failure_strategy_gives_retries_and_what_follows_them_but_passes_over_no_gate() {
    let strategy = |action: &str| {
        format!("failureStrategies: [{{onFailure: {{errors: [AllErrors], action: {action}}}}}]")
    };
    let ask = "{type: ManualIntervention, spec: {timeout: 1h, onTimeout: {action: {type: Abort}}}}";
    let retry = format!(
        "{{type: Retry, spec: {{retryCount: 3, retryIntervals: [10s, 1m], onRetryFailure: {{action: {ask}}}}}}}"
    );
    let apply = format!(
        "{{step: {{identifier: up, type: TerraformApply, {}, spec: {{provisionerIdentifier: net, configuration: {{type: Inline, spec: {{FILES}}}}}}}}}}",
        strategy(&retry)
    );
    let approval =
        "{step: {identifier: ok, type: HarnessApproval, spec: {approvers: {userGroups: [ops]}}}}";
    let text = with_steps(&[&script("a", "true", ""), approval, &apply]);
    let text = format!("{text}      {}\n", strategy("{type: Ignore}"));
    let keys = |step: &Value| json!([step["retry_after"], step["on_error"], step["ask_timeout"]]);
    let pauses = json!(["10s", "1m", "1m"]);
    assert_eq!(
        Vec::from_iter(
            converted(&text)["stages"][0]["steps"]
                .as_array()
                .unwrap()
                .iter()
                .map(keys)
        ),
        [
            json!([null, "continue", null]),
            json!([null, null, null]),
            json!([pauses, null, null]),
            json!([pauses, "ask", "1h"])
        ]
    );
}

#[test]
fn parallel_stages_are_a_wave_and_each_has_its_own_variables() {
    let stage = |id: &str, value: &str| {
        let step = script("a", "echo <+stage.variables.x>", "timeout: 1d 2h,");
        format!(
            "{{stage: {{identifier: {id}, type: Custom, variables: [{{name: x, value: {}}}], spec: {{execution: {{steps: [{step}]}}}}}}}}",
            json!(value)
        )
    };
    let (a, b, c) = (
        stage("a", "<+input>.allowedValues(\\'p,q\\', r)"),
        stage("b", "<+pipeline.stages.a.variables.x>!"),
        stage("c", "fixed"),
    );
    let text = format!("pipeline: {{identifier: p, stages: [{{parallel: [{a}, {b}]}}, {c}]}}");
    let spec = spec_of(&text, json!({"a_x": "p,q"})).unwrap();
    let value = |action: &Action| match action {
        Action::Script(script) => script.env["PLANGATE_VALUE_1"]
            .text(&BTreeMap::new())
            .unwrap(),
        _ => unreachable!(),
    };
    let waves: Vec<Vec<String>> = spec
        .waves
        .iter()
        .map(|wave| {
            wave.iter()
                .map(|stage| value(&stage.steps[0].action))
                .collect()
        })
        .collect();
    assert_eq!(waves, [vec!["p,q", "p,q!"], vec!["fixed"]]);
    assert_eq!(spec.waves[1][0].steps[0].timeout.to_string(), "1day 2h");
    assert_eq!(
        spec_of(&text, json!({"a_x": "r", "c_x": "y"}))
            .unwrap_err()
            .message,
        "variable `c_x` is fixed by the pipeline"
    );
}

#[test]
fn an_approval_keeps_its_gate_and_its_deadline() {
    let approval = "{step: {identifier: a, type: HarnessApproval, timeout: 53w, spec: {isAutoRejectEnabled: true, approvers: {userGroups: [ops], minimumCount: 2, disallowPipelineExecutor: true}, autoApproval: {action: APPROVE, scheduledDeadline: {timeZone: Asia/Kolkata, time: 2030-01-31 09:24 PM}}}}}";
    let change = "{step: {identifier: b, type: ServiceNowApproval, spec: {connectorRef: now, ticketNumber: CHG1, ticketType: CHANGE_TASK, changeWindow: {startField: s, endField: e}, approvalCriteria: {type: KeyValues, spec: {matchAnyCondition: true, conditions: [{key: state, operator: equals, value: 3}, {key: risk, operator: not in, value: 'a,b'}]}}}}}";
    let steps = &converted(&with_steps(&[approval, change]))["stages"][0]["steps"];
    assert_eq!(
        steps[0],
        json!({"approval": "Go on?", "groups": ["ops"], "minimum": 2, "allow_starter": false, "supersede": true, "approve_at": "2030-01-31T15:54:00Z", "id": "a", "timeout": "30d"})
    );
    assert_eq!(
        steps[1]["servicenow"],
        json!({"connector": "now", "ticket": "CHG1", "table": "change_task", "approve": [{"state": ["3"]}, {"risk": {"not": ["a", "b"]}}], "window": {"start": "s", "end": "e"}})
    );
}

#[test]
fn each_documented_definition_gives_scripts_its_target() {
    let page = include_str!("../../../../../../docs/harness.md");
    let text = format!(
        "infrastructure:{}",
        page.split("```yaml\ninfrastructure:")
            .nth(1)
            .unwrap()
            .split("```")
            .next()
            .unwrap()
    );
    let project = Project::read(&text).unwrap();
    assert_eq!(project.infrastructure.len(), 8);
    for (name, entries) in &project.infrastructure {
        let text = format!(
            "name: p\nprovisioners: {{net: {{source: {{git: /repo}}}}}}\nsteps: [{{apply: net}}, {{infrastructure: {name}}}, {{script: env}}]"
        );
        let spec = spec_in(&project, &text, json!({})).unwrap();
        let Action::Script(script) = &spec.waves[0][0].steps[3].action else {
            panic!("{name}")
        };
        assert_eq!(script.env.len(), entries.len() + 1);
        assert_eq!(script.env.contains_key("TARGET_KEY_FILE"), name == "ssh");
    }
}
