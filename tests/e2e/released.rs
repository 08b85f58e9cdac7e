//! All that a released build offered is still offered. `tests/released` holds what it was.

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use plangate_pipeline::{project::Project, yaml};
use serde_json::{Value, json};

use crate::support::*;

fn printed(command: &str) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_plangate"))
        .arg(command)
        .output()
        .unwrap();
    String::from_utf8(output.stdout).unwrap()
}

/// What `new` lacks of `old`, or newly demands. The order of a list does not count.
fn losses(old: &Value, new: &Value, place: &str) -> Vec<String> {
    match (old, new) {
        (Value::Object(entries), Value::Object(_)) => {
            let inside = |(key, value): (&String, &Value)| {
                losses(value, &new[key], &format!("{place}/{key}"))
            };
            let mut lost: Vec<String> = entries.iter().flat_map(inside).collect();
            // Only what users send refuses unknown keys.
            if old["additionalProperties"] == false && !new["required"].is_null() {
                lost.extend(losses(
                    &new["required"],
                    &old["required"],
                    &format!("{place}/newly required"),
                ));
            }
            lost
        }
        (Value::Array(old), Value::Array(new)) => old
            .iter()
            .filter(|old| !new.iter().any(|new| losses(old, new, "").is_empty()))
            .map(|old| format!("{place}: {old}"))
            .collect(),
        _ if old == new => Vec::new(),
        _ => vec![format!("{place}: {old} is now {new}")],
    }
}

#[track_caller]
fn assert_offers(old: &Value, new: &Value) {
    assert_eq!(losses(old, new, ""), [""; 0]);
}

#[test]
fn a_lost_key_a_lost_choice_and_a_new_demand_each_count_as_a_loss() {
    let old = json!({"enum": ["a", "b"], "type": "string", "additionalProperties": false});
    let new = json!({"enum": ["c", "a"], "required": ["more"], "additionalProperties": false});
    assert_eq!(losses(&old, &new, "").len(), 3);
}

#[test]
fn every_command_and_flag_is_still_there() {
    let mut commands = json!({});
    for entry in printed("reference").split("\n- ").skip(1) {
        let mut quoted = entry.lines().filter_map(|line| line.split('`').nth(1));
        let usage = quoted.next().unwrap();
        let flags: Value = quoted.collect();
        // An argument that may be left out may still be given.
        commands[usage.replace('[', "<").replace(']', ">")] = flags.clone();
        // It may also be left out, and one that takes several values takes one.
        let shortest = usage.split(" [").next().unwrap().trim_end_matches("...");
        commands[shortest] = flags.clone();
        commands[usage] = flags;
    }
    assert_offers(&offered("commands"), &commands);
}

#[test]
fn every_route_and_every_key_of_a_pipeline_and_of_the_project_file_is_still_there() {
    assert_offers(
        &offered("openapi"),
        &serde_json::from_str(&printed("openapi")).unwrap(),
    );
    assert_offers(
        &offered("pipeline.schema"),
        &serde_json::from_str(&printed("schema")).unwrap(),
    );
    Project::read(&fs::read_to_string(released("scenario/project.yaml")).unwrap()).unwrap();
}

#[test]
fn the_templates_take_every_parameter_demand_no_new_one_and_give_every_output() {
    for name in ["template", "roles"] {
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("infra/{name}.yaml"));
        let text = fs::read_to_string(file).unwrap();
        let section = |title: &str| {
            let lines = text.lines().skip_while(|line| *line != title).skip(1);
            lines
                .take_while(|line| line.is_empty() || line.starts_with(' '))
                .collect::<Vec<_>>()
        };
        let parameters: Value = yaml::read(&section("Parameters:").join("\n")).unwrap();
        let outputs = section("Outputs:")
            .into_iter()
            .filter_map(|line| line.strip_prefix("  ")?.split(':').next());

        let mut old = offered(name);
        for (name, parameter) in parameters.as_object().unwrap() {
            let was = old["Parameters"]
                .get_mut(name)
                .and_then(Value::as_object_mut);
            // A default may change, since a stack keeps the value that it was deployed with.
            let was_demanded = was.is_some_and(|was| was.remove("Default").is_none());
            assert!(
                was_demanded || parameter.get("Default").is_some(),
                "{name} has no default"
            );
        }
        assert_offers(
            &old,
            &json!({"Parameters": parameters, "Outputs": outputs.collect::<Vec<_>>()}),
        );
    }
}

/// Each key's path with the JSON type of its value. All items of a list share one path.
fn paths(value: &Value, at: &str) -> BTreeSet<String> {
    let (kind, mut found) = match value {
        Value::Object(entries) => (
            "object",
            entries
                .iter()
                .flat_map(|(key, inner)| paths(inner, &format!("{at}.{key}")))
                .collect(),
        ),
        Value::Array(list) => (
            "list",
            list.iter()
                .flat_map(|inner| paths(inner, &format!("{at}[]")))
                .collect(),
        ),
        Value::Bool(_) => ("boolean", BTreeSet::new()),
        Value::Number(_) => ("number", BTreeSet::new()),
        Value::String(_) => ("string", BTreeSet::new()),
        Value::Null => ("null", BTreeSet::new()),
    };
    found.insert(format!("{at}: {kind}"));
    found
}

/// A key that was null may have any type.
fn missing<'a>(old: &'a Value, new: &BTreeSet<String>) -> Vec<&'a str> {
    let is_there = |path: &str| match path.strip_suffix("null") {
        Some(key) => new.iter().any(|found| found.starts_with(key)),
        None => new.contains(path),
    };
    items(old)
        .iter()
        .map(text)
        .filter(|path| !is_there(path))
        .collect()
}

#[test]
fn the_same_commands_print_the_same_json_keys_and_send_the_same_events() {
    let scenario = |name: &str| fs::read_to_string(released("scenario").join(name)).unwrap();
    let case = Case::with(
        "released",
        &scenario("pipeline.yaml"),
        &scenario("tf/main.tf"),
    );
    let mut runs = vec![String::new()];
    for old in items(&offered("json")) {
        let line = text(&old["command"]).replace("@RUN@", runs.last().unwrap());
        let new = case.json(&line.split(' ').collect::<Vec<_>>()).json();
        assert_eq!(missing(&old["keys"], &paths(&new, "")), [""; 0], "{line}");
        runs.extend(new.get("steps").map(|_| text(&new["id"]).to_owned()));
    }
    // The other two types are compared wherever a test reads them.
    for kind in [
        "Approval Requested",
        "Outputs Published",
        "Run Ended",
        "Run Failed",
        "Run Status Changed",
    ] {
        eventually(&format!("every key of `{kind}`"), || {
            let events = runs.iter().flat_map(|run| stack().events(run, kind));
            let keys = events.flat_map(|event| paths(&event, "")).collect();
            missing(&offered("events")[kind], &keys)
                .is_empty()
                .then_some(())
        });
    }
}

#[test]
fn a_job_that_the_released_broker_gave_its_session_can_still_save_state_and_no_other() {
    let (case, stack) = (Case::new("untagged"), stack());
    let role = stack.own_role("JobRole");
    let trusted = [
        stack.output("BrokerRoleArn"),
        "arn:aws:iam::000000000000:user/admin".to_owned(),
    ];
    let trust = json!({"Effect": "Allow", "Principal": {"AWS": trusted}, "Action": ["sts:AssumeRole", "sts:TagSession"]});
    let policy =
        |statements: Value| json!({"Version": "2012-10-17", "Statement": statements}).to_string();
    let name = role.rsplit('/').next().unwrap();
    let update = [
        ("Action", "UpdateAssumeRolePolicy"),
        ("RoleName", name),
        ("PolicyDocument", &policy(json!([trust]))),
    ];
    stack.aws.query("iam", &update).ok();

    let own = format!("arn:aws:s3:::{}/state/{}/*", stack.bucket, case.id);
    let narrowing = policy(json!([
        {"Effect": "Allow", "Action": ["s3:GetObject", "s3:PutObject"], "Resource": own},
        {"Effect": "Allow", "Action": ["kms:Decrypt", "kms:GenerateDataKey"], "Resource": stack.output("KeyArn")},
    ]));
    let session = stack.assume(&[
        ("RoleArn", &role),
        ("RoleSessionName", "plangate-old"),
        ("Policy", &narrowing),
    ]);
    let save = |key: &str| {
        stack
            .aws
            .with(Keys::of(&session))
            .s3("PUT", &stack.bucket, &case.fill(key), Vec::new())
    };
    save("state/@ID@/terraform.tfstate").ok();
    assert!(save("state/@ID@-other/terraform.tfstate").is_denied());
}
