use plangate_expression::Secrets;
use plangate_spec::{Kind, ValuesFile};
use serde_json::{Value, json};

use super::*;
use crate::{file, resolve::Checked, triggers::Triggers};

fn variable(key: &str, value: &str) -> Value {
    json!({"key": key, "value": value, "category": "terraform"})
}

fn workspace(settings: Value, variables: Value) -> Workspace {
    Workspace {
        settings: serde_json::from_value(settings).unwrap(),
        variables: serde_json::from_value(variables).unwrap(),
        ..Workspace::default()
    }
}

fn checked(text: &str) -> Checked {
    file::check(text, &|_| true)
        .unwrap_or_else(|problems| panic!("{text}\n{problems:?}"))
        .0
}

#[test]
fn each_level_of_precedence_wins_over_all_that_are_below_it() {
    use Reach::*;
    // Highest first, as HCP Terraform's guide lists them. `None` is the workspace's own.
    let levels = [
        Some(("z", true, Global)),
        Some(("y", true, ProjectByOrganization)),
        Some(("x", true, WorkspaceByOrganization)),
        Some(("w", true, ProjectByProject)),
        Some(("v", true, WorkspaceByProject)),
        None,
        Some(("u", false, WorkspaceByProject)),
        Some(("t", false, ProjectByProject)),
        Some(("B", false, WorkspaceByOrganization)),
        Some(("a", false, WorkspaceByOrganization)),
        Some(("1", false, ProjectByOrganization)),
        Some(("0", false, Global)),
    ];
    for top in 0..levels.len() {
        let mut workspace = workspace(json!({"name": "w"}), json!([]));
        for (rank, level) in levels.iter().enumerate().skip(top).rev() {
            let variables =
                serde_json::from_value(json!([variable("v", &rank.to_string())])).unwrap();
            match *level {
                Some((name, priority, reach)) => workspace.sets.push(VariableSet {
                    name: name.to_owned(),
                    priority,
                    reach,
                    variables,
                }),
                None => workspace.variables = variables,
            }
        }
        assert_eq!(
            variables::in_force(&workspace)[0].variable.value,
            Some(top.to_string())
        );
    }
}

#[test]
fn values_stay_as_they_are_and_sensitive_ones_are_listed_as_secrets() {
    let texts = ["1.10", "true", "", "a\nb: c\n", "<+run.id> ${x}", "012"];
    let mut variables = Vec::from_iter(
        texts
            .iter()
            .enumerate()
            .map(|(index, text)| variable(&format!("v{index}"), text)),
    );
    variables.extend([
        json!({"key": "zones", "value": "[\"<+a>\", 2]", "category": "terraform", "hcl": true}),
        json!({"key": "token", "value": null, "category": "terraform", "sensitive": true}),
        json!({"key": "token", "value": null, "category": "env", "sensitive": true}),
        json!({"key": "TF_CLI_ARGS_plan", "value": "-x\ntriggers: {}", "category": "env"}),
        json!({"key": "TFC_X\ntriggers: {push: run}", "value": "", "category": "env"}),
        json!({"key": "TFC_AWS_RUN_ROLE_ARN", "value": "arn:aws:iam::111122223333:role/write", "category": "env"}),
        json!({"key": "TFC_AWS_PLAN_ROLE_ARN", "value": "arn:aws:iam::111122223333:role/read", "category": "env"}),
    ]);
    let written = write(
        &workspace(json!({"name": "w"}), variables.into()),
        Additions::default(),
    );
    assert_eq!(
        Vec::from_iter(written.secrets.iter().map(|one| one.secret.as_str())),
        ["hcp/workspace/w/token", "hcp/workspace/w/env/token"]
    );

    let checked = checked(&written.text);
    let (_, inputs) = checked.sample.plans().next().unwrap();
    for (index, text) in texts.iter().enumerate() {
        assert_eq!(
            inputs.vars[&format!("v{index}")]
                .value(&Secrets::new())
                .unwrap(),
            *text
        );
    }
    let [ValuesFile::Inline(file)] = &inputs.var_files[..] else {
        panic!("{:?}", inputs.var_files)
    };
    assert_eq!(
        file.render(&Secrets::new()).unwrap(),
        "zones = [\"<+a>\", 2]\n"
    );
    assert_eq!(Vec::from_iter(inputs.env.keys()), ["token"]);
    assert_eq!(
        inputs.apply.role.as_deref(),
        Some("arn:aws:iam::111122223333:role/write")
    );
    assert_eq!(checked.pipeline.triggers, Triggers::default());
}

#[test]
fn settings_become_triggers_and_steps_and_the_passive_form_starts_nothing() {
    let name = "n".repeat(90);
    let settings = json!({
        "name": name, "terraform-version": "~> 1.9.0", "working-directory": "/stacks/app/", "auto-apply": true, "assessments-enabled": true,
        "vcs-repo": {"identifier": "acme/infra", "repository-http-url": "https://example.com/acme/infra", "branch": ""},
    });
    let mut workspace = Workspace {
        last_engine: Some("1.9.8".to_owned()),
        ..workspace(settings, json!([]))
    };
    let kinds = |checked: &Checked| {
        Vec::from_iter(
            checked.sample.waves[0][0]
                .steps
                .iter()
                .map(|step| step.kind),
        )
    };
    let text = write(&workspace, Additions::default()).text;
    let live = checked(&text);
    let (id, inputs) = live.sample.plans().next().unwrap();
    assert_eq!(
        (
            inputs.folder.as_str(),
            inputs.engine_version.as_deref(),
            inputs.workspace.as_str()
        ),
        ("stacks/app", Some("1.9.8"), name.as_str())
    );
    assert_eq!(kinds(&live), [Kind::Plan, Kind::Apply]);
    assert!(live.pipeline.triggers.push.is_some() && live.provisioners[id].drift.is_some());

    let quiet = passive(&text).unwrap();
    assert!(is_passive(&quiet) && !is_passive(&text));
    let quiet = checked(&quiet);
    assert_eq!(quiet.sample.waves, live.sample.waves);
    assert!(
        quiet.pipeline.triggers == Triggers::default() && quiet.provisioners[id].drift.is_none()
    );

    workspace.triggered_by = vec!["network".to_owned()];
    workspace.settings.auto_apply_run_trigger = Some(false);
    let triggered = checked(&write(&workspace, Additions::default()).text);
    assert_eq!(kinds(&triggered), [Kind::Plan, Kind::Approval, Kind::Apply]);
    assert!(triggered.pipeline.triggers.outputs.is_some());
}
