use serde_json::{Value, json};

use crate::support::*;

const OUTPUTS: &str = r#"
variable "value" {}
resource "random_password" "database" {
  special = false
  length  = 24
}
output "text" { value = "plain" }
output "number" { value = 1.5 }
output "flag" { value = false }
output "list" { value = ["a", 1] }
output "map" { value = { nested = { key = null } } }
output "nothing" { value = null }
output "empty" { value = "" }
output "large" { value = format("%5000s", "x") }
output "huge" { value = join("", [for _ in range(1000) : format("%2000s", "y")]) }
output "password" {
  value     = random_password.database.result
  sensitive = true
}
"#;

#[test]
fn outputs_reach_the_api_ssm_and_an_event_with_their_types() {
    let case = Case::with("outputs", &unattended(), OUTPUTS);
    let run = case.run("succeeded", &[]);
    let (large, huge) = (
        format!("{:>5000}", "x"),
        format!("{:>2000}", "y").repeat(1000),
    );
    let expected = json!({
        "text": "plain", "number": 1.5, "flag": false, "list": ["a", 1], "map": {"nested": {"key": null}},
        "nothing": null, "empty": "", "large": large, "huge": huge,
    });
    assert!(case.outputs() == expected);
    let all = case
        .plangate(&["outputs", "@ID@", "--sensitive"])
        .exits(0)
        .json();
    let password = text(&all["password"]);
    assert_eq!(password.len(), 24);

    let follow = |reference: &Value| -> Value {
        serde_json::from_slice(
            &stack().object(
                text(&reference["$ref"]["s3"])
                    .splitn(4, '/')
                    .last()
                    .unwrap(),
            ),
        )
        .unwrap()
    };
    let parameters = stack().parameters(&case.id);
    let value = |name: &str| text(&parameters[name]["Value"]);
    assert_eq!(
        ["text", "number", "list", "nothing", "password"].map(value),
        ["plain", "1.5", r#"["a",1]"#, "null", password]
    );
    assert_eq!(
        [&parameters["text"]["Type"], &parameters["password"]["Type"]],
        ["String", "SecureString"]
    );
    for name in ["empty", "large", "huge"] {
        assert!(
            follow(&serde_json::from_str(value(name)).unwrap()) == expected[name],
            "{name}"
        );
    }

    let event = eventually("the event", || {
        stack().events(&run.id, "Outputs Published").pop()
    });
    assert_eq!(event["provisioner"], case.id);
    for name in [
        "text", "number", "flag", "list", "map", "nothing", "empty", "large",
    ] {
        assert_eq!(event["outputs"].get(name), Some(&expected[name]));
    }
    assert!(follow(&event["outputs"]["huge"]) == expected["huge"]);
    assert_eq!(
        event["outputs"]["password"]["$ref"]["parameter"],
        parameters["password"]["Name"]
    );

    let table = stack().table_items();
    for exposed in [
        event.to_string(),
        table.to_string(),
        run.history().to_string(),
        run.show().to_string(),
        run.logs(),
    ] {
        assert!(!exposed.contains(password));
    }

    case.write(
        "tf/main.tf",
        "variable \"value\" {}\noutput \"text\" {\n value = \"now secret\"\n sensitive = true\n}",
    );
    case.run("succeeded", &[]);
    let parameters = stack().parameters(&case.id);
    assert_eq!(parameters.keys().collect::<Vec<_>>(), ["text"]);
    assert_eq!(parameters["text"]["Type"], "SecureString");
    assert_eq!(case.outputs(), json!({}));
    assert!(
        case.plangate(&["outputs", "@ID@", "--run", &run.id])
            .exits(0)
            .json()
            == expected
    );
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn an_output_that_comes_back_at_once_gets_its_parameter_and_a_full_parameter_store_fails_no_apply()
{
    let outputs = |names: &[&str]| -> String {
        let blocks = names
            .iter()
            .map(|name| format!("output \"{name}\" {{ value = var.value }}\n"));
        blocks.chain(["variable \"value\" {}".to_owned()]).collect()
    };
    let case = Case::with("parameters", &unattended(), "");
    // More than Parameter Store takes in a burst.
    let all = ["a", "b", "c", "d", "e", "f", "g", "h"];
    for names in [&all[..], &all[1..], &all[..]] {
        case.write("tf/main.tf", &outputs(names));
        case.run("succeeded", &[]);
        assert_eq!(
            stack().parameters(&case.id).keys().collect::<Vec<_>>(),
            names
        );
    }

    let _full = case.inject(json!({
        "service": "ssm", "fault": "refuse", "error": "ParameterLimitExceeded", "status": 400,
        "holding": ["PutParameter", "@ID@/another"],
    }));
    case.write("tf/main.tf", &outputs(&["another", "h"]));
    let run = case.run("succeeded", &["--var", "value=v2"]);
    assert_has(
        text(&run.view["steps"][1]["note"]),
        "Parameter Store is full, and lacks 1 of the outputs",
    );
    assert_eq!(stack().parameters(&case.id)["h"]["Value"], "v2");
    assert_eq!(case.outputs()["another"], "v2");
}

/// They would take Parameter Store's whole rate for minutes, so the stack is the test's own.
#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_run_does_not_wait_for_more_parameters_than_a_step_has_time_for() {
    let blocks = (0..501).map(|number| format!("output \"o{number}\" {{ value = var.value }}\n"));
    let configuration: String = blocks.chain(["variable \"value\" {}".to_owned()]).collect();
    let case = Case::with("many-outputs", &unattended(), &configuration).on_own_stack(&[]);
    case.run("succeeded", &[]);
    assert_eq!(case.outputs()["o500"], "v1");
    let written = case.stack().parameters(&case.id).len();
    assert!(written < 250, "{written}");
    eventually("the dispatcher to go on", || {
        (case.stack().parameters(&case.id).len() > written + 20).then_some(())
    });
}
