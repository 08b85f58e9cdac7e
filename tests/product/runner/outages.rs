//! Faults that outlast every retry. None of them may change infrastructure, lose a record or keep a run from ending.

use serde_json::Value;

use crate::{
    fixtures::outages::{a_good_apply_outlasts, failure, hasten, refusal},
    support::*,
};

#[test]
fn a_good_apply_outlasts_kms() {
    // Publish has 7 tries before the machine asks again.
    a_good_apply_outlasts("no-kms", 25, |_| refusal("kms", &["@ID@"]));
}

#[test]
fn a_step_that_plangate_cannot_start_fails_with_the_cause_and_nothing_is_rolled_back() {
    let deploy = "{deploy: {function: 'arn:aws:lambda:us-east-1:000000000000:function:@ID@'}}";
    let steps = [
        ("plan", "{apply: @ID@-plan}"),
        ("policy", "{apply: @ID@-policy}"),
        ("apply", "{apply: @ID@-apply}"),
        ("script", "{script: 'true'}"),
        ("deploy", deploy),
        (
            "secret",
            "{script: 'echo <+secrets.getValue(\"@ID@-token\")>'}",
        ),
        ("sts", "{apply: @ID@-sts}"),
    ];
    let provisioners = ["plan", "policy", "apply", "sts"]
        .map(|name| format!("@ID@-{name}: {{source: {{path: ./tf}}}}"));
    let stages = steps.map(|(name, step)| {
        format!(
            "{{id: @ID@-{name}, needs: [], steps: [{step}], on_failure: [{{script: touch @DIR@/paged}}]}}"
        )
    });
    let pipeline = format!(
        "name: @ID@\nprovisioners: {{{}}}\nstages: [{}]",
        provisioners.join(", "),
        stages.join(", ")
    );
    let case = Case::with("unstarted", &trusted(&pipeline), RECORDER);
    case.create_function();
    case.create_secret("token", "a-secret-value");
    let _short_retries = hasten(&case);
    let functions = steps[..5]
        .iter()
        .map(|(name, _)| failure(name, &[&format!("@ID@-{name}")]));
    let services = [
        refusal("secretsmanager", &["@ID@-token"]),
        refusal("sts", &["@ID@-sts"]),
    ];
    let _faults: Vec<Fault> = functions
        .chain(services)
        .map(|rule| case.inject(rule))
        .collect();

    let run = case.detach(&[]).ends("failed");
    let error = |stage: &str| {
        let mut steps = items(&run.view["steps"]).iter();
        text(
            &steps
                .find(|step| {
                    step["stage"] == format!("{}-{stage}", case.id) && step["status"] == "failed"
                })
                .unwrap()["error"]["message"],
        )
    };
    for (stage, task) in [
        ("plan", "Plan"),
        ("policy", "CheckPolicy"),
        ("apply", "Apply"),
        ("script", "Script"),
        ("deploy", "Deploy"),
    ] {
        assert_has(
            error(stage),
            &format!("the {task} task failed with Runtime.ExitError"),
        );
    }
    for (stage, service) in [("secret", "Secrets Manager"), ("sts", "STS")] {
        assert_has(error(stage), service);
        assert_has(error(stage), "AccessDenied");
    }
    assert_has(text(&run.view["error"]["hint"]), "no `on_failure` step ran");
    assert!(!case.path("paged").exists());
    assert_eq!([case.read("applied"), case.read("deployed")], ["", ""]);
    assert_eq!(case.locks(), [Value::Null; 0]);
}
