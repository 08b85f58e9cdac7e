use serde_json::json;

use crate::{
    fixtures::rollback::{FILES, files},
    support::*,
};

#[test]
fn a_failed_deploy_or_a_half_failed_apply_brings_back_the_files_and_outputs_of_v1() {
    let steps = "steps: [{apply: @ID@}, {deploy: {function: 'arn:aws:lambda:us-east-1:000000000000:function:@ID@'}}]\non_failure: [{rollback: @ID@}]";
    let case = Case::with("back", &trusted(&format!("{PIPELINE}{steps}")), FILES);
    case.create_function();
    case.run("succeeded", &[]);
    case.write("broken", "");
    for (value, cause) in [
        ("value=v2", "deploy_failed"),
        ("value=v2-broken", "apply_failed"),
    ] {
        let run = case.run("rolled_back", &["--var", value]);
        assert_eq!(run.code(), cause);
        assert_eq!(
            run.steps()[3..],
            [
                "rollback:succeeded",
                "rollback-approval:skipped",
                "rollback-apply:succeeded"
            ]
        );
        assert_eq!(files(&case), ["v1", "v1"]);
        assert_eq!(case.outputs(), json!({"value": "v1"}));
        assert_eq!(stack().parameters(&case.id)["value"]["Value"], "v1");
    }
    assert!(case.locks().is_empty());
}
