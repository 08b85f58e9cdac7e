use serde_json::{Value, json};

use crate::support::*;

/// Hands the test what any provider could read at plan time: the job's credentials, and the runner's own.
const CURIOUS: &str = r#"
variable "value" {}
data "local_command" "look" {
  command = "sh"
  arguments = ["-c", <<-EOT
    cat ../../private/state.json > @DIR@/job.json
    env > @DIR@/engine.env
    tr '\0' '\n' < /proc/$(cut -d ' ' -f 6 /proc/self/stat)/environ > @DIR@/runner.env
  EOT
  ]
}
resource "terraform_data" "x" {}
"#;

#[test]
fn neither_the_runner_nor_a_plan_job_can_reach_beyond_its_job() {
    let neighbour = Case::with("neighbour", &unattended(), RECORDER);
    let theirs = neighbour.run("succeeded", &[]);
    let case = Case::with("curious", PIPELINE, CURIOUS);
    let run = case.run("awaiting_approval", &[]);

    let stack = stack();
    let job: Value = serde_json::from_str(&case.read("job.json")).unwrap();
    let job = stack.aws.with(Keys::new(
        text(&job["AccessKeyId"]),
        text(&job["SecretAccessKey"]),
        job["SessionToken"].as_str(),
    ));
    let environment = case.read("runner.env");
    let environment = environment
        .lines()
        .filter_map(|line| line.split_once('='))
        .map(|(name, value)| (name.to_owned(), value.to_owned()));
    let runner = stack.aws.with(Keys::of(&environment.collect()));
    assert!(!case.read("engine.env").contains("AWS_ACCESS_KEY_ID"));

    let own = case.fill("state/@ID@/terraform.tfstate");
    job.s3("GET", &stack.bucket, &own, Vec::new()).ok();
    assert!(runner.s3("GET", &stack.bucket, &own, Vec::new()).is_denied());
    let guess = json!({"launch": {"step": {"run": run.id, "stage": case.id, "step": "plan"}, "ticket": "guess"}, "runner": "me"});
    let claim = json!({"caller": guess, "request": {"claim": {"deadline": "2100-01-01T00:00:00Z"}}});
    assert_eq!(runner.invoke("broker", &claim).json(), "refused");

    let key = json!({"pk": {"S": "run"}, "sk": {"S": run.id}});
    for who in [job, runner] {
        for object in [
            neighbour.fill("state/@ID@/terraform.tfstate"),
            format!("plans/{}/main/plan/plan", theirs.id),
            format!("runs/{}/spec.json", run.id),
        ] {
            assert!(who.s3("GET", &stack.bucket, &object, Vec::new()).is_denied(), "{object}");
        }
        for object in [own.as_str(), "toolchain/planted.tar.zst", "sources/planted.tar.zst"] {
            assert!(who.s3("PUT", &stack.bucket, object, b"{}".to_vec()).is_denied(), "{object}");
        }
        assert!(who.s3("DELETE", &stack.bucket, &own, Vec::new()).is_denied());
        assert!(who.s3("GET", &stack.bucket, "?list-type=2&prefix=state", Vec::new()).is_denied());
        assert!(
            who.try_call("DynamoDB_20120810.GetItem", json!({"TableName": stack.table, "Key": key}))
                .is_denied()
        );
        assert!(
            who.try_call("DynamoDB_20120810.PutItem", json!({"TableName": stack.table, "Item": key}))
                .is_denied()
        );
        assert!(
            who.try_call("AWSStepFunctions.SendTaskSuccess", json!({"taskToken": "any", "output": "{}"}))
                .is_denied()
        );
        assert!(who.invoke("apply", &json!({})).is_denied());
    }
    run.approve().reaches("succeeded");
}
