//! A provisioner plans against its own state, and no plan builds a second time what another state holds.

use crate::{
    fixtures::own_state::{TF, pipeline},
    support::*,
};

const ROLES: &str = "roles: {plan: 'arn:aws:iam::000000000000:role/@ID@-read', apply: 'arn:aws:iam::000000000000:role/@ID@-write'}";

fn in_bucket(resource: &str, settings: &str) -> String {
    let usual = "bucket = \"@ID@\"\nregion = \"us-east-1\"\nuse_path_style = true\nskip_credentials_validation = true\nskip_requesting_account_id = true";
    format!(
        "terraform {{\nbackend \"s3\" {{\n{usual}\n{settings}\n}}\n}}\nresource \"terraform_data\" \"{resource}\" {{}}"
    )
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_second_provisioner_on_the_same_key_is_refused_until_the_first_is_dropped() {
    let case = Case::new("one-key").with_bucket();
    for name in ["one", "two"] {
        let settings = format!("key = \"state\"\nworkspace_key_prefix = \"{name}\"");
        case.write(&format!("{name}/main.tf"), &in_bucket(name, &settings));
    }
    let [one, two] = ["one", "two"].map(|name| format!("source: {{path: ./{name}}}, {ROLES}"));
    case.write("pipeline.yaml", &pipeline(&[("one", &one), ("two", &two)]));
    let run = case.run("failed", &[]);
    assert_has(
        run.message(),
        &case.fill("same backend key and workspace as `@ID@-one`"),
    );
    assert_eq!(
        column(&run.view["plans"], "provisioner"),
        [case.fill("@ID@-one")]
    );
    let state = stack().aws.s3("GET", &case.id, "state", Vec::new()).json();
    assert_eq!(column(&state["resources"], "name"), ["one"]);

    // Another name for the first finds its state where it was.
    case.write("pipeline.yaml", &pipeline(&[("again", &one)]));
    assert_eq!(
        case.run("succeeded", &[]).view["plans"][0]["has_changes"],
        false
    );
    assert_eq!(
        case.expect("failed", &["destroy", "@ID@-one"]).code(),
        "conflict"
    );
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_state_that_is_passed_over_or_has_moved_is_not_taken_for_nothing() {
    let case = Case::new("moved").with_bucket();
    case.write("tf/main.tf", &in_bucket("one", "key = \"state\""));
    let own = format!("{TF}, {ROLES}");
    let managed = format!("{own}, managed_state: true");
    case.write("pipeline.yaml", &pipeline(&[("app", &own)]));
    case.run("succeeded", &[]);

    // A pipeline that knows nothing of the first.
    let stranger = pipeline(&[("stranger", &managed)]).replace("name: @ID@", "name: @ID@-stranger");
    case.write("stranger.yaml", &stranger);
    let run = case.expect("failed", &["run", "stranger.yaml"]);
    assert_has(
        run.message(),
        "the `s3` backend of its configuration holds resources",
    );

    case.write("tf/main.tf", &in_bucket("one", "key = \"elsewhere\""));
    assert_has(
        case.run("failed", &[]).message(),
        "everything would be created again",
    );
    // That key holds nothing, so nothing is passed over.
    case.expect("succeeded", &["run", "stranger.yaml"]);
}
