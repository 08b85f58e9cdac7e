//! Starts, finds and follows a test's runs.

use serde_json::{Value, json};

use super::{case::Case, eventually, items, text};

/// A run as the command last printed it.
#[derive(Clone)]
pub struct Run<'a> {
    case: &'a Case,
    pub id: String,
    pub view: Value,
}

impl Case {
    /// A command that prints a run, which must have `status` and the exit status that goes with it.
    #[track_caller]
    pub fn expect(&self, status: &str, arguments: &[&str]) -> Run<'_> {
        let ran = self.json(arguments);
        let view = ran.json();
        assert_eq!(view["status"], status, "{}\n{}", ran.stderr, ran.stdout);
        ran.exits(match status {
            "succeeded" => 0,
            "awaiting_approval" => 3,
            _ => 1,
        });
        self.found(view)
    }

    pub fn found(&self, view: Value) -> Run<'_> {
        Run {
            case: self,
            id: text(&view["id"]).to_owned(),
            view,
        }
    }

    /// Runs `pipeline.yaml`.
    #[track_caller]
    pub fn run(&self, status: &str, options: &[&str]) -> Run<'_> {
        self.expect(status, &[&["run", "pipeline.yaml"], options].concat())
    }

    /// Starts `pipeline.yaml`, and does not wait.
    #[track_caller]
    pub fn detach(&self, options: &[&str]) -> Run<'_> {
        self.found(
            self.json(&[&["run", "pipeline.yaml", "--detach"], options].concat())
                .exits(0)
                .json(),
        )
    }

    /// The runs of the pipeline `name`, newest first.
    pub fn runs_of(&self, name: &str) -> Vec<Value> {
        items(&self.json(&["runs", "--pipeline", name]).exits(0).json()).to_vec()
    }

    /// Waits for a run of the pipeline `name` that something else starts.
    pub fn await_run(&self, name: &str, wanted: impl Fn(&Value) -> bool) -> Run<'_> {
        self.found(eventually(&format!("a run of {}", self.fill(name)), || {
            self.runs_of(name).into_iter().find(&wanted)
        }))
    }
}

impl<'a> Run<'a> {
    /// Waits until the run has ended or awaits approval.
    #[track_caller]
    pub fn reaches(&self, status: &str) -> Run<'a> {
        self.case.expect(status, &["wait", &self.id])
    }

    #[track_caller]
    pub fn ends(&self, status: &str) -> Run<'a> {
        self.case
            .expect(status, &["wait", &self.id, "--until-done"])
    }

    #[track_caller]
    pub fn approve(&self) -> &Self {
        self.case.json(&["approve", &self.id]).exits(0);
        self
    }

    /// Approves whatever waits, until the run has succeeded.
    #[track_caller]
    pub fn approve_all(&self) -> Run<'a> {
        loop {
            let view = self.case.json(&["wait", &self.id]).json();
            let waiting: Vec<&Value> = items(&view["approvals"])
                .iter()
                .filter(|approval| approval["waiting"] == true)
                .collect();
            if waiting.is_empty() {
                return self.ends("succeeded");
            }
            for approval in waiting {
                self.case
                    .json(&["approve", &self.id, "--step", text(&approval["stage"])])
                    .exits(0);
            }
        }
    }

    /// The provisioners that it has planned, with `@ID@` for the test's identifier.
    pub fn planned(&self) -> Vec<String> {
        items(&self.view["plans"])
            .iter()
            .map(|plan| text(&plan["provisioner"]).replace(&self.case.id, "@ID@"))
            .collect()
    }

    /// That of its first plan.
    pub fn digest(&self) -> &str {
        text(&self.view["plans"][0]["digest"])
    }

    /// The key of its first plan in the bucket.
    pub fn plan_object(&self) -> String {
        let stage = text(&self.view["plans"][0]["stage"]);
        format!("plans/{}/{stage}/plan/plan", self.id)
    }

    pub fn view_now(&self) -> Value {
        let path = format!("/runs/{}", self.id);
        self.case.stack().api("GET", &path, &[], Value::Null).1
    }

    /// With its plans' summaries.
    pub fn show(&self) -> Value {
        self.case.json(&["show", &self.id]).exits(0).json()
    }

    pub fn logs(&self) -> String {
        self.case.plangate(&["logs", &self.id]).exits(0).stdout
    }

    #[track_caller]
    pub fn code(&self) -> &str {
        text(&self.view["error"]["code"])
    }

    #[track_caller]
    pub fn message(&self) -> &str {
        text(&self.view["error"]["message"])
    }

    /// Each step as `id:status`.
    pub fn steps(&self) -> Vec<String> {
        items(&self.view["steps"])
            .iter()
            .map(|step| format!("{}:{}", text(&step["id"]), text(&step["status"])))
            .collect()
    }

    pub fn execution(&self) -> String {
        format!(
            "arn:aws:states:us-east-1:000000000000:execution:plangate-run:{}",
            self.id
        )
    }

    pub fn history(&self) -> Value {
        self.case.stack().aws.call(
            "AWSStepFunctions.GetExecutionHistory",
            json!({"executionArn": self.execution(), "maxResults": 1000}),
        )["events"]
            .clone()
    }

    /// The events that the state machine has sent to a function, tokens and all.
    pub fn tasks(&self, function: &str) -> Vec<Value> {
        let history = self.history();
        let sent = items(&history)
            .iter()
            .filter_map(|event| event["taskScheduledEventDetails"]["parameters"].as_str());
        let sent = sent.map(|parameters| serde_json::from_str::<Value>(parameters).unwrap());
        sent.filter(|task| text(&task["FunctionName"]).ends_with(&format!(":plangate-{function}")))
            .map(|task| task["Payload"].clone())
            .collect()
    }
}
