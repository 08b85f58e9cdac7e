//! One commit through several stages, and provisioners that read each other's outputs.

use crate::support::*;

#[test]
fn a_promotion_keeps_its_commit_and_a_failure_in_staging_rolls_back_there_and_leaves_prod_alone() {
    let pipeline = "
name: @ID@
provisioners:
  @ID@-dev: {source: {git: '@DIR@/repo', branch: main}}
  @ID@-staging: {extends: @ID@-dev}
  @ID@-prod: {extends: @ID@-dev}
stages:
  - {id: dev, steps: [{apply: @ID@-dev}]}
  - id: staging
    steps: [{approval: Go on?}, {apply: @ID@-staging}, {script: 'test <+provisioner.@ID@-staging.release> != broken'}]
    on_failure: [{rollback: @ID@-staging}]
  - {id: prod, steps: [{apply: @ID@-prod}]}
";
    let case = Case::with("promotion", pipeline, "");
    let release = |name: &str| {
        case.write(
            "repo/main.tf",
            &format!("output \"release\" {{ value = \"{name}\" }}"),
        );
        case.commit()
    };
    let live = || {
        ["dev", "staging", "prod"].map(|stage| {
            case.plangate(&["outputs", &format!("@ID@-{stage}")]).json()["release"].clone()
        })
    };

    let good = release("good");
    let run = case.run("awaiting_approval", &[]);
    release("broken");
    assert_eq!(
        column(&run.approve().ends("succeeded").view["plans"], "commit"),
        [good.as_str(); 3]
    );

    case.run("awaiting_approval", &[])
        .approve()
        .ends("rolled_back");
    assert_eq!(live(), ["broken", "good", "good"]);
}
