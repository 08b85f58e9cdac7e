//! The user's own roles, secrets, functions and state machines.

use std::{fs::File, future::ready, io::Write, process::Command, sync::Arc, time::Duration};

use futures::FutureExt;
use plangate_functions::ports::{Roles, Session};
use plangate_in_process::Function;
use serde_json::{Value, json};

use super::{
    Aws, Case, stack,
    stack::{Exports, Platform, Stack},
    text,
};

const ROLE: &str = "arn:aws:iam::000000000000:role/targets";
/// A whole Lambda runtime: it notes each event in `deployed`, and fails if the file `broken` exists.
const BOOTSTRAP: &str = r#"#!/bin/sh
api=http://$AWS_LAMBDA_RUNTIME_API/2018-06-01/runtime/invocation
while event=$(curl -sf -D @DIR@/headers "$api/next"); do
  id=$(sed -n 's/^Lambda-Runtime-Aws-Request-Id: \([a-z0-9-]*\).*/\1/p' @DIR@/headers)
  printf '%s\n' "$event" >> @DIR@/deployed
  if [ -e @DIR@/broken ]; then reply=error; else reply=response; fi
  curl -s -d '{"errorMessage": "the release is unhealthy"}' "$api/$id/$reply"
done
"#;

/// Makes a role that anyone in the account can assume, unless it is there.
fn create_role(stack: &Stack, name: &str) -> String {
    let arn = ROLE.replace("targets", name);
    if let Platform::InProcess(own) = &stack.platform {
        own.deployment.account.state().roles.push(arn.clone());
        return arn;
    }
    let trust = json!({"Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": "*", "Service": "lambda.amazonaws.com"}}]});
    stack.aws.query(
        "iam",
        &[
            ("Action", "CreateRole"),
            ("RoleName", name),
            ("AssumeRolePolicyDocument", &trust.to_string()),
        ],
    );
    arn
}

impl Stack {
    /// Makes it if it is not there.
    pub fn set_alarm(&self, name: &str, state: &'static str) {
        if let Platform::InProcess(own) = &self.platform {
            let key = ("us-east-1".to_owned(), name.to_owned());
            own.deployment.account.state().alarms.insert(key, state);
            return;
        }
        let call = |action: &str, fields: &[(&str, &str)]| {
            let fields = [&[("Action", action), ("AlarmName", name)][..], fields].concat();
            self.aws.query("monitoring", &fields).ok();
        };
        call(
            "PutMetricAlarm",
            &[
                ("Namespace", "Shop"),
                ("MetricName", "Errors"),
                ("Statistic", "Maximum"),
                ("Period", "60"),
                ("EvaluationPeriods", "1"),
                ("Threshold", "1"),
                ("ComparisonOperator", "GreaterThanThreshold"),
            ],
        );
        call(
            "SetAlarmState",
            &[("StateValue", state), ("StateReason", "it was set so")],
        );
    }

    /// In process, a session is held to nothing.
    pub fn role_that_may(&self, name: &str, actions: Value) -> String {
        if let Platform::InProcess(_) = &self.platform {
            return create_role(self, name);
        }
        let (arn, policy) = (
            create_role(self, name),
            json!({"Statement": [{"Effect": "Allow", "Action": actions, "Resource": "*"}]})
                .to_string(),
        );
        self.aws
            .query(
                "iam",
                &[
                    ("Action", "PutRolePolicy"),
                    ("RoleName", name),
                    ("PolicyName", "own"),
                    ("PolicyDocument", &policy),
                ],
            )
            .ok();
        arn
    }

    /// The exports for one session of a role that may call the API.
    pub fn session_of(&self, role: &str, session: &str) -> Exports {
        let arn = self.role_that_may(role, json!("execute-api:Invoke"));
        let Platform::InProcess(own) = &self.platform else {
            return self.assume(&[("RoleArn", &arn), ("RoleSessionName", session)]);
        };
        let session = Session {
            role: arn,
            name: session.to_owned(),
            ..Session::default()
        };
        let client = own.deployment.client();
        let assumed = own.run(async move { client.assume(session).await });
        self.exports_with_key(assumed.unwrap().access_key_id)
    }

    /// The ARN of the role that the template calls `name`.
    pub fn own_role(&self, name: &str) -> String {
        let roles =
            String::from_utf8(self.aws.query("iam", &[("Action", "ListRoles")]).ok()).unwrap();
        let mut arns = roles
            .split("<Arn>")
            .filter_map(|rest| rest.split('<').next());
        arns.find(|arn| arn.contains(&format!("/plangate-{name}-")))
            .unwrap()
            .to_owned()
    }

    /// The exports for the session that `AssumeRole` gives with these `fields`.
    pub fn assume(&self, fields: &[(&str, &str)]) -> Exports {
        let reply = self
            .aws
            .query("sts", &[&[("Action", "AssumeRole")], fields].concat())
            .ok();
        let reply = String::from_utf8(reply).unwrap();
        let field = |name: &str| {
            reply
                .split(&format!("<{name}>"))
                .nth(1)
                .unwrap()
                .split('<')
                .next()
                .unwrap()
                .to_owned()
        };
        let keys = [
            ("AWS_ACCESS_KEY_ID", "AccessKeyId"),
            ("AWS_SECRET_ACCESS_KEY", "SecretAccessKey"),
            ("AWS_SESSION_TOKEN", "SessionToken"),
        ];
        self.exports
            .clone()
            .into_iter()
            .chain(keys.map(|(variable, name)| (variable.to_owned(), field(name))))
            .collect()
    }
}

impl Case {
    /// Makes the bucket `@ID@`, the role `@ID@-read` that can only read it, and `@ID@-write`.
    pub fn with_bucket(self) -> Self {
        stack().aws.s3("PUT", &self.id, "", Vec::new()).ok();
        stack().role_that_may(
            &self.fill("@ID@-read"),
            json!(["s3:GetObject", "s3:ListBucket"]),
        );
        stack().role_that_may(&self.fill("@ID@-write"), json!("s3:*"));
        self
    }

    /// Makes the function `@ID@`.
    pub fn create_function(&self) {
        let Platform::InProcess(own) = &self.stack().platform else {
            return self.create_function_from(BOOTSTRAP, 60);
        };
        let (deployed, broken) = (self.path("deployed"), self.path("broken"));
        let code = move |event: Value, _| {
            let file = File::options().create(true).append(true).open(&deployed);
            writeln!(file.unwrap(), "{event}").unwrap();
            let unhealthy = json!({"errorMessage": "the release is unhealthy"});
            ready(if broken.exists() {
                Err(unhealthy)
            } else {
                Ok(Value::Null)
            })
            .boxed_local()
        };
        let function = Function {
            timeout: Duration::from_secs(60),
            code: Arc::new(code),
        };
        own.deployment
            .account
            .state()
            .functions
            .insert(self.id.clone(), function);
    }

    pub fn create_function_from(&self, bootstrap: &str, timeout: u32) {
        let role = create_role(stack(), "targets");
        self.create_function_in(&stack().aws, &role, bootstrap, timeout);
    }

    pub fn create_function_in(&self, account: &Aws, role: &str, bootstrap: &str, timeout: u32) {
        self.write("bootstrap", bootstrap);
        let script = "import base64, io, sys, zipfile\narchive = io.BytesIO()\nwith zipfile.ZipFile(archive, 'w') as files: files.write(sys.argv[1], 'bootstrap')\n\
                      print(base64.b64encode(archive.getvalue()).decode(), end='')";
        let code = String::from_utf8(
            Command::new("python3")
                .args(["-c", script])
                .arg(self.path("bootstrap"))
                .output()
                .unwrap()
                .stdout,
        )
        .unwrap();
        let function = json!({"FunctionName": self.id, "Runtime": "provided.al2023", "Handler": "any", "Timeout": timeout, "Role": role, "Code": {"ZipFile": code}});
        account
            .request(
                "lambda",
                "POST",
                "/2015-03-31/functions",
                &[],
                function.to_string().into_bytes(),
            )
            .ok();
    }

    /// Makes the state machine `@ID@`, which waits its input's `seconds` and then fails if that has `fail`.
    pub fn create_machine(&self) {
        self.create_machine_failing_with("the release is unhealthy");
    }

    pub fn create_machine_failing_with(&self, cause: &str) {
        let definition = json!({"QueryLanguage": "JSONata", "StartAt": "Wait", "States": {
            "Wait": {"Type": "Wait", "Seconds": "{% $states.input.seconds %}", "Next": "Check"},
            "Check": {"Type": "Choice", "Choices": [{"Condition": "{% $exists($states.input.fail) %}", "Next": "Fail"}], "Default": "Done"},
            "Fail": {"Type": "Fail", "Error": "Unhealthy", "Cause": cause},
            "Done": {"Type": "Succeed"},
        }});
        self.stack().aws.call(
            "AWSStepFunctions.CreateStateMachine",
            json!({"name": self.id, "roleArn": create_role(self.stack(), "targets"), "definition": definition.to_string()}),
        );
    }

    /// The executions of that machine, oldest first.
    pub fn executions(&self) -> Vec<Value> {
        let machine = self.fill("arn:aws:states:us-east-1:000000000000:stateMachine:@ID@");
        let listed = stack().aws.call(
            "AWSStepFunctions.ListExecutions",
            json!({"stateMachineArn": machine}),
        );
        let describe = |found: &Value| {
            stack().aws.call(
                "AWSStepFunctions.DescribeExecution",
                json!({"executionArn": text(&found["executionArn"])}),
            )
        };
        super::items(&listed["executions"])
            .iter()
            .rev()
            .map(describe)
            .collect()
    }

    /// Stores the secret `@ID@-name`.
    pub fn create_secret(&self, name: &str, value: &str) {
        self.stack().aws.call(
            "secretsmanager.CreateSecret",
            json!({"Name": format!("plangate/secrets/{}-{name}", self.id), "SecretString": value}),
        );
    }
}
