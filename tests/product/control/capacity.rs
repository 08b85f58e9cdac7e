//! AWS's quotas and limits make runs wait. They do not make them fail.

use serde_json::json;

use crate::support::*;

#[test]
fn a_pipelines_scripts_are_one_tenant_from_run_to_run_unless_their_role_differs() {
    let pipeline = "
name: @ID@
team: trusted
stages:
  - {id: one, steps: [{script: 'true'}]}
  - {id: two, steps: [{script: 'true'}, {script: 'true', role: 'arn:aws:iam::000000000000:role/@ID@'}]}
";
    let case = Case::with("tenants", pipeline, "");
    stack().role_that_may(&case.id, json!("ssm:Get*"));
    let launches = case.inject(json!({"function": "script-runner", "fault": "count"}));
    case.run("succeeded", &[]);
    case.run("succeeded", &[]);
    let tenants = std::fs::read_to_string(launches.hits()).unwrap();
    assert_eq!(
        tenants
            .lines()
            .collect::<std::collections::BTreeSet<_>>()
            .len(),
        2,
        "{tenants}"
    );
}
