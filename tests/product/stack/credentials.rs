//! Plan reads, apply writes, and secrets stay in.

use serde_json::json;

use crate::support::*;

#[test]
#[ignore = "slow: .ci/release runs it"]
fn with_the_aws_provider_plan_cannot_write_and_apply_can() {
    let configuration = r#"
        variable "value" {}
        provider "aws" {
          skip_credentials_validation = true
          skip_requesting_account_id  = true
        }
        data "aws_caller_identity" "planner" {}
        data "local_command" "write" {
          command   = "sh"
          arguments = ["-c", "cat $(dirname $AWS_CONFIG_FILE)/cloud.json > @DIR@/plan.json"]
        }
        resource "aws_ssm_parameter" "made" {
          name           = "/@ID@/made"
          type           = "String"
          insecure_value = data.aws_caller_identity.planner.arn
        }
    "#;
    let roles = "    roles: {plan: 'arn:aws:iam::000000000000:role/@ID@-read', apply: 'arn:aws:iam::000000000000:role/@ID@-write'}\n    vars:";
    let case = Case::with(
        "provider",
        &trusted(&unattended().replace("    vars:", roles)),
        configuration,
    );
    for (name, actions) in [
        ("read", json!(["ssm:Get*", "ssm:Describe*", "ssm:List*"])),
        ("write", json!("ssm:*")),
    ] {
        stack().role_that_may(&format!("{}-{name}", case.id), actions);
    }
    let mirror = install("terraform-provider-aws", "6.46.0").join("plugins");
    case.json(&["toolchain", "push", "--mirror", mirror.to_str().unwrap()])
        .exits(0);

    let run = case.run("succeeded", &[]);
    let made = stack().aws.call(
        "AmazonSSM.GetParameter",
        json!({"Name": case.fill("/@ID@/made")}),
    );
    assert_eq!(
        made["Parameter"]["Value"],
        format!(
            "arn:aws:sts::000000000000:assumed-role/{}-read/plangate-{}",
            case.id, run.id
        )
    );
    let planner = stack().aws.with(Keys::of_process(&case.read("plan.json")));
    planner.call(
        "AmazonSSM.GetParameter",
        json!({"Name": made["Parameter"]["Name"]}),
    );
    assert!(
        planner
            .try_call(
                "AmazonSSM.PutParameter",
                json!({"Name": case.fill("/@ID@/other"), "Type": "String", "Value": "x"})
            )
            .is_denied()
    );
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_role_is_renewed_while_its_job_runs() {
    let script = "key() { grep -o 'ASIA[A-Z0-9]*' $(dirname $AWS_CONFIG_FILE)/cloud.json; }; first=$(key); while [ $(key) = $first ]; do sleep 0.2; done";
    let case = Case::with(
        "renew",
        &trusted(&format!(
            "name: @ID@\nsteps:\n  - role: arn:aws:iam::000000000000:role/@ID@\n    timeout: 2m\n    script: |\n      {script}"
        )),
        "",
    );
    stack().role_that_may(&case.id, json!("ssm:Get*"));
    let _short = case.inject(json!({"service": "sts", "fault": "shorten"}));
    case.run("succeeded", &[]);
}

#[test]
fn a_canary_is_in_no_history_log_event_summary_item_or_unencrypted_object() {
    let pipeline = r#"
name: @ID@
variables: {value: {}}
provisioners:
  @ID@:
    source: {path: ./tf}
    vars: {secret: '<+secrets.getValue("@ID@-db")>', value: <+pipeline.variables.value>}
steps:
  - apply: @ID@
  - env: {SECRET: '<+secrets.getValue("@ID@-db")>', MADE: <+provisioner.@ID@.made>, GIVEN: <+provisioner.@ID@.given>}
    script: echo "$SECRET $MADE $GIVEN"; echo "copy=$MADE" >> $PLANGATE_OUTPUT
  - plan: @ID@
    with: {vars: {item: forbidden}}
"#;
    let configuration = r#"
        variable "secret" {}
        variable "value" { sensitive = true }
        variable "item" { default = "fine" }
        resource "random_password" "made" {
          length  = 30
          special = false
        }
        resource "terraform_data" "copy" { input = [var.secret, var.value, random_password.made.result] }
        resource "terraform_data" "echo" {
          input = "${var.item} ${var.secret} ${var.value}"
          provisioner "local-exec" { command = "echo printed ${join(" ", terraform_data.copy.output)}" }
        }
        output "careless" { value = terraform_data.copy.output }
        output "given" {
          value     = var.value
          sensitive = true
        }
        output "made" {
          value     = random_password.made.result
          sensitive = true
        }
    "#;
    let case = Case::with("policy-canary", &trusted(pipeline), configuration);
    let canaries = [(); 2].map(|()| format!("canary{:x}", rand::random::<u64>()));
    case.write("secret", &format!("{}\n", canaries[0]));
    let mut set = case.command(&stack().exports, &["secret", "set", "@ID@-db"]);
    set.stdin(std::fs::File::open(case.path("secret")).unwrap());
    case.finish(set).exits(0);
    let run = case.run("failed", &["--var", &format!("value={}", canaries[1])]);
    assert_has(run.message(), "terraform_data.echo holds (sensitive)");
    assert_has(run.logs(), "printed (sensitive) (sensitive) (sensitive)");
    let outputs = case.plangate(&["outputs", "@ID@", "--sensitive"]).json();
    assert_eq!(
        outputs["careless"],
        json!([canaries[0], canaries[1], outputs["made"]])
    );

    let stack = stack();
    let ended = eventually("the last event", || {
        stack.events(&run.id, "Run Ended").pop()
    });
    let published = eventually("the outputs' event", || {
        stack.events(&run.id, "Outputs Published").pop()
    });
    let mut places = vec![
        run.history(),
        run.show(),
        run.logs().into(),
        case.outputs(),
        ended,
        published,
        stack.table_items(),
    ];
    places.push(
        std::fs::read_to_string(stack.folder.join("emulator.log"))
            .unwrap()
            .into(),
    );
    let parameters = eventually("a parameter for each output", || {
        Some(stack.parameters(&case.id)).filter(|all| all.len() == 3)
    });
    let kinds = Vec::from_iter(parameters.values().map(|parameter| &parameter["Type"]));
    assert_eq!(kinds, ["SecureString"; 3]);
    // State and the run's spec hold values by design, under the bucket's KMS encryption. No other object may.
    for folder in ["runs", "plans", "outputs"]
        .map(|top| format!("{top}/{}/", run.id))
        .into_iter()
        .chain([case.fill("revisions/@ID@/")])
    {
        let listing = String::from_utf8(stack.object(&format!(
            "?list-type=2&prefix={}",
            folder.replace('/', "%2F")
        )))
        .unwrap();
        let keys: Vec<&str> = listing
            .split("<Key>")
            .skip(1)
            .filter_map(|rest| rest.split('<').next())
            .collect();
        assert!(!keys.is_empty(), "{folder}");
        places.extend(
            keys.iter()
                .filter(|key| !key.ends_with("spec.json"))
                .map(|key| {
                    format!("{key}: {}", String::from_utf8_lossy(&stack.object(key))).into()
                }),
        );
    }
    assert_has(
        String::from_utf8(stack.object("?encryption")).unwrap(),
        "aws:kms",
    );
    for (place, canary) in places.iter().flat_map(|place| {
        items(&outputs["careless"])
            .iter()
            .map(move |canary| (place.to_string(), text(canary)))
    }) {
        assert!(
            !place.contains(canary),
            "{canary} is in {}",
            &place[..place.floor_char_boundary(300)]
        );
    }
}
