//! The real template on the emulator.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    os::unix::{fs::symlink, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::Mutex,
};

use serde_json::{Value, json};

use super::{
    Aws, Keys, column,
    folders::shared_folder,
    programs::{PROGRAM, TOP, home, home_named, npm_package, program},
    stack::{Exports, Platform, Stack},
    text,
};

const SIMULATOR: &str = "@cloud-copilot/iam-simulate@0.1.173";

pub struct Emulator {
    users: Mutex<BTreeMap<String, Exports>>,
    events: Mutex<Vec<(String, Value)>>,
    /// The numbers of the lines of `findings.log` that a test has been given.
    given_findings: Mutex<BTreeSet<usize>>,
    _stopper: Child,
}

fn local(home: &Path, arguments: &[&str]) -> Value {
    let output = Command::new(PROGRAM)
        .env("PLANGATE_HOME", home)
        .args(["--json", "local"])
        .args(arguments)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "local {arguments:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::from_slice(&output.stdout).unwrap()
}

/// A home that uses what the first one has installed.
pub fn second_home(name: &str) -> PathBuf {
    let second = home_named(name);
    if !second.join("cache").is_symlink() {
        super::levels::shared_stack();
        symlink(home().join("cache"), second.join("cache")).unwrap();
    }
    second
}

/// Has the emulator ask a second IAM evaluator about each call by the stack's roles.
fn add_simulator(home: &Path) {
    let script = Path::new(TOP).join("tests/servers/iam.mjs");
    let command = json!([program("node"), script, npm_package(SIMULATOR)]);
    fs::create_dir_all(home.join("stack")).unwrap();
    fs::write(home.join("stack/simulator.json"), command.to_string()).unwrap();
}

impl Stack {
    /// An empty stack, which lasts until it is dropped. `options` are those of `local up`.
    pub(super) fn emulated(name: &str, options: &[&str]) -> Self {
        let home = home_named(name);
        let turn = File::create(home.join("tests.lock")).unwrap();
        turn.lock().unwrap();
        local(&home, &["down", "--wipe"]);
        // Its input closes when this process ends, however that happens. It keeps the turn until the stack is down.
        let mut stopper = Command::new("sh");
        stopper
            .args([
                "-c",
                "cat >/dev/null; \"$0\" local down >/dev/null",
                PROGRAM,
            ])
            .env("PLANGATE_HOME", &home);
        let stopper = stopper
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(turn)
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        add_simulator(&home);
        let share = format!("--share={}", shared_folder().display());
        // No test may ask a public registry.
        let usual = [
            "up",
            "--port=0",
            &share,
            "--parameter=ProviderDownloads=false",
        ];
        let started = local(&home, &[&usual, options].concat());
        assert_eq!(
            started["off"],
            json!([]),
            "the tests need a stack that is strict in every way"
        );

        let exports: Exports = serde_json::from_value(local(&home, &["env"])).unwrap();
        let aws = Aws::new(&exports["AWS_ENDPOINT_URL"], Keys::of(&exports));
        let variables = aws.variables_of("plangate-api");
        let setting = |name: &str| text(&variables[name]).to_owned();
        Self {
            bucket: setting("PLANGATE_BUCKET"),
            table: setting("PLANGATE_TABLE"),
            folder: home.join("stack"),
            project: Mutex::default(),
            platform: Platform::Emulated(Emulator {
                users: Mutex::default(),
                events: Mutex::default(),
                given_findings: Mutex::default(),
                _stopper: stopper,
            }),
            home,
            exports,
            aws,
        }
    }

    /// Runs `plangate local` on it.
    pub fn local(&self, arguments: &[&str]) -> Value {
        local(&self.home, arguments)
    }

    /// The program with which it makes sandboxes.
    pub fn bubblewrap(&self) -> String {
        let server = fs::read(self.folder.join("server.json")).unwrap();
        text(&serde_json::from_slice::<Value>(&server).unwrap()["bubblewrap"]).to_owned()
    }

    /// Sends plangate's events to a queue, as a user's rule would.
    pub(super) fn record_events(&self) {
        let policy = json!({"Statement": [{"Effect": "Allow", "Principal": {"Service": "events.amazonaws.com"}, "Action": "sqs:SendMessage", "Resource": "*"}]});
        self.aws.call(
            "AmazonSQS.CreateQueue",
            json!({"QueueName": "events", "Attributes": {"Policy": policy.to_string()}}),
        );
        self.aws.call(
            "AWSEvents.PutRule",
            json!({"Name": "all", "EventPattern": r#"{"source": ["plangate"]}"#}),
        );
        let target = json!({"Id": "queue", "Arn": "arn:aws:sqs:us-east-1:000000000000:events"});
        self.aws.call(
            "AWSEvents.PutTargets",
            json!({"Rule": "all", "Targets": [target]}),
        );
    }

    /// One of the template's outputs.
    pub fn output(&self, name: &str) -> String {
        let described = self
            .aws
            .query(
                "cloudformation",
                &[("Action", "DescribeStacks"), ("StackName", "plangate")],
            )
            .ok();
        let described = String::from_utf8(described).unwrap();
        let (_, after) = described
            .split_once(&format!("<OutputKey>{name}<"))
            .unwrap();
        after
            .split_once("<OutputValue>")
            .unwrap()
            .1
            .split('<')
            .next()
            .unwrap()
            .to_owned()
    }
}

impl Emulator {
    pub fn exports_of(&self, stack: &Stack, user: &str) -> Exports {
        let ask = || serde_json::from_value(stack.local(&["env", "--as", user])).unwrap();
        let mut users = self.users.lock().unwrap();
        users.entry(user.to_owned()).or_insert_with(ask).clone()
    }

    /// Takes those of the lines that no test has been given yet, and that are `wanted`.
    pub fn take_findings(&self, stack: &Stack, wanted: impl Fn(&str) -> bool) -> Vec<String> {
        let log = fs::read_to_string(stack.folder.join("findings.log")).unwrap_or_default();
        let mut given = self.given_findings.lock().unwrap();
        let lines = log.lines().enumerate();
        let taken = lines.filter(|(number, line)| wanted(line) && given.insert(*number));
        taken.map(|(_, line)| line.to_owned()).collect()
    }

    /// The types and the details of all that have reached the queue.
    pub fn events(&self, stack: &Stack) -> Vec<(String, Value)> {
        let mut events = self.events.lock().unwrap();
        let queue = format!("{}/000000000000/events", stack.exports["AWS_ENDPOINT_URL"]);
        let request =
            json!({"QueueUrl": queue, "MaxNumberOfMessages": 10, "VisibilityTimeout": 43200});
        loop {
            let received = stack.aws.call("AmazonSQS.ReceiveMessage", request.clone());
            if received["Messages"][0].is_null() {
                return events.clone();
            }
            for body in column(&received["Messages"], "Body") {
                let mut event: Value = serde_json::from_str(body).unwrap();
                events.push((
                    text(&event["detail-type"]).to_owned(),
                    event["detail"].take(),
                ));
            }
        }
    }
}
