use crate::support::*;

#[test]
#[ignore = "slow: .ci/release runs it"]
fn the_demo_runs_from_any_folder_with_nothing_set_but_its_home() {
    let case = Case::new("demo");
    let ran = case
        .finish(case.command(&Default::default(), &["demo", "--yes"]))
        .exits(0);
    assert_has(&ran.stderr, "first-run/approval succeeded");
    assert_has(&ran.stdout, ".example.com");
    assert!(!ran.stdout.contains("database_password"));
}
