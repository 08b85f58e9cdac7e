//! Notices of drift across a fleet, and waivers. The scripted runner finds drift where a state has lost its resource.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{fixtures::drift::listed, support::*};

const HOUR: Duration = Duration::from_secs(3600);

fn lose_the_resource(id: &str) {
    let key = format!("state/{id}/terraform.tfstate");
    let mut state: Value = serde_json::from_slice(&stack().object(&key)).unwrap();
    state["resources"] = json!([]);
    stack().put_object(&key, state.to_string().into_bytes());
}

fn in_own_team(name: &str, keys: &str) -> Case {
    let pipeline = applying(&format!("source: {{path: ./tf}}\n{keys}")).replace("trusted", "@ID@");
    let case = Case::with(name, &pipeline, RECORDER);
    case.open_channels();
    case.run("succeeded", &[]);
    case
}

#[test]
fn one_cause_over_forty_provisioners_is_one_notice_and_so_is_its_end() {
    let rest =
        String::from_iter((1..40).map(|number| format!("  @ID@-{number}: {{extends: @ID@-0}}\n")));
    let first = "@ID@-0: {source: {path: ./tf}, environment: all, drift: {schedule: '0 * * * *'}}";
    let pipeline = format!(
        "name: @ID@\nteam: @ID@\nrollout: [{{environments: [all], approval: none}}]\nprovisioners:\n  {first}\n{rest}"
    );
    let case = Case::with("forty", &pipeline, RECORDER);
    case.open_channels();
    let apply_all = || case.run("succeeded", &[]);
    apply_all();
    // Until the hour's checks are over.
    let minute = stack()
        .in_process()
        .deployment
        .account
        .now()
        .0
        .as_second()
        .unsigned_abs()
        / 60
        % 60;
    stack().pass(Duration::from_secs((75 - minute) % 60 * 60));

    (0..40).for_each(|number| lose_the_resource(&case.fill(&format!("@ID@-{number}"))));
    stack().pass(HOUR + HOUR / 10);
    let [notice] = &case.notices("Drift Changed", 1)[..] else {
        panic!("{:?}", case.notices("Drift Changed", 1))
    };
    assert_has(
        text(&notice["title"]),
        "has drifted (and 39 more with the same cause)",
    );
    assert_eq!(items(&notice["provisioners"]).len(), 40);

    apply_all();
    stack().pass(HOUR / 4);
    let notices = Value::from(case.notices("Drift Changed", 2));
    assert_eq!(column(&notices, "status"), ["drifted", "clean"]);
    assert_has(
        text(&notices[1]["title"]),
        "All 40 provisioners are clean again",
    );
}

#[test]
fn a_waiver_holds_at_once_and_until_its_date_and_no_revert_passes_it_unasked() {
    let case = in_own_team("waived", "");
    lose_the_resource(&case.id);
    case.json(&["drift", "check", "@ID@"]).exits(4);
    let waive = |address, length| {
        case.plangate(&[
            "drift",
            "ignore",
            "@ID@",
            address,
            "--for",
            length,
            "--comment",
            "moving",
        ])
    };
    waive("recorder", "1h").exits(2);
    waive("terraform_data.recorder", "2y").exits(2);
    assert_has(
        waive("terraform_data.recroder", "1h").exits(0).stderr,
        "it covers nothing",
    );
    case.json(&["drift", "unignore", "@ID@", "terraform_data.recroder"])
        .exits(0);
    stack().pass(HOUR / 60);

    waive("terraform_data.recorder", "1h").exits(0);
    assert_eq!(listed(&case)["status"], "clean");
    case.json(&["drift", "check", "@ID@"]).exits(0);
    let shown = case.plangate(&["drift", "show", "@ID@"]).exits(0).stdout;
    assert_has(&shown, "terraform_data.recorder: waived");
    assert_has(&shown, "user/admin  moving");
    let revert = case.expect("awaiting_approval", &["drift", "revert", "@ID@"]);
    assert_has(
        text(&revert.view["plans"][0]["hazards"][0]),
        "would be put back too, and is waived",
    );
    case.json(&["cancel", &revert.id]).exits(0);

    stack().pass(HOUR + HOUR / 30);
    assert_eq!(listed(&case)["status"], "drifted");
    let notices = Value::from(case.notices("Drift Changed", 3));
    assert_eq!(column(&notices, "status"), ["drifted", "clean", "drifted"]);
}

#[test]
fn the_same_drift_is_news_again_each_time_after_a_run_has_mended_it() {
    let case = in_own_team("again", "");
    for _ in 0..3 {
        lose_the_resource(&case.id);
        case.json(&["drift", "check", "@ID@"]).exits(4);
        stack().pass(HOUR / 30);
        case.run("succeeded", &[]);
        stack().pass(HOUR / 30);
    }
    let notices = Value::from(case.notices("Drift Changed", 6));
    assert_eq!(column(&notices, "status"), ["drifted", "clean"].repeat(3));
}
