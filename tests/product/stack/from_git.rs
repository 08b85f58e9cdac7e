//! Pipelines that are read from git, and what a push runs.

use serde_json::{Value, json};

use crate::{
    fixtures::from_git::{newest, repository, root},
    support::*,
};

#[test]
#[ignore = "slow: .ci/release runs it"]
fn pipelines_wait_for_each_other_and_a_changed_output_reaches_its_reader() {
    let case = Case::new("across");
    let pipeline = |name: &str| {
        format!(
            "name: @ID@-{name}\ntriggers: {{push: run}}\nprovisioners: {{@ID@-{name}: {{source: {{path: ../{name}}}}}}}"
        )
    };
    let reader = "data \"terraform_remote_state\" \"net\" {\n backend = \"local\"\n config = { path = \"../net/terraform.tfstate\" }\n}\n\
                  output \"seen\" { value = data.terraform_remote_state.net.outputs.value }";
    let git_host = repository(
        &case,
        &[
            ("pipelines/app.yaml", &pipeline("app")),
            ("pipelines/net.yaml", &pipeline("net")),
            ("app/main.tf", reader),
            ("net/main.tf", &root("one")),
        ],
    );
    git_host.push(&[("README.md", "")]);
    let net = case
        .await_run("@ID@-net", |_| true)
        .reaches("awaiting_approval");
    assert_eq!(case.runs_of("@ID@-app"), [Value::Null; 0]);
    net.approve_all();
    let app = case.await_run("@ID@-app", |_| true).approve_all();

    git_host.push(&[("net/main.tf", &root("two"))]);
    newest(&case, "@ID@-net", &net).approve_all();
    newest(&case, "@ID@-app", &app).approve_all();
    assert_eq!(
        (case.outputs_of("@ID@-app"), case.runs_of("@ID@-app").len()),
        (json!({"seen": "two"}), 2)
    );
}
