//! A local stack: the one that tests share, or one of a test's own.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    os::unix::{fs::symlink, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{LazyLock, Mutex},
};

use serde_json::{Value, json};

use super::{Aws, Keys, column, outside, text};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_plangate");
const SIMULATOR: &str = "@cloud-copilot/iam-simulate@0.1.173";
pub type Exports = BTreeMap<String, String>;

pub struct Stack {
    pub home: PathBuf,
    pub exports: Exports,
    pub aws: Aws,
    pub bucket: String,
    pub table: String,
    _stopper: Child,
}

static STACK: LazyLock<Stack> = LazyLock::new(|| {
    let issuers =
        ["JwtIssuer", "ReviewIssuer"].map(|name| format!("--parameter={name}={}", outside().url));
    let slots = ["--parameter=RunnerSlots=24", "--parameter=DriftSlots=2"];
    let scopes = "--parameter=ReviewScopes=openid email groups";
    let own_issuer = [
        "--parameter=IssuerKeys=a,b",
        "--parameter=IssuerTokenSeconds=40",
    ];
    let targets =
        "--parameter=DeployTargets=arn:aws:lambda:*:*:function:*,arn:aws:states:*:*:stateMachine:*";
    let stack = Stack::start(
        "home",
        &[
            &slots[..],
            &own_issuer,
            &[&issuers[0], &issuers[1], scopes, targets],
        ]
        .concat(),
    );
    stack.record_events();
    stack.configure();
    stack
});

/// The stack that most tests share.
pub fn stack() -> &'static Stack {
    &STACK
}

/// The one folder that both the tests and the functions can write.
pub fn shared_folder() -> PathBuf {
    let folder = std::env::temp_dir().join(format!("plangate-tests-{}", std::process::id()));
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// The variables in lines of `NAME=VALUE`.
pub fn exports_in(text: &str) -> Exports {
    text.lines()
        .filter_map(|line| line.split_once('='))
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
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

/// What is installed there is kept from one test run to the next.
fn home_named(name: &str) -> PathBuf {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(&home).unwrap();
    home
}

/// A home that uses what the shared stack has installed.
pub fn second_home(name: &str) -> PathBuf {
    let home = home_named(name);
    if !home.join("cache").is_symlink() {
        symlink(stack().home.join("cache"), home.join("cache")).unwrap();
    }
    home
}

/// Installs it once, and returns its prefix.
fn npm_package(home: &Path, package: &str) -> PathBuf {
    let prefix = home.join("cache").join(package.replace('/', "-"));
    fs::create_dir_all(&prefix).unwrap();
    let turn = File::create(prefix.join(".lock")).unwrap();
    turn.lock().unwrap();
    if !prefix.join(".complete").exists() {
        let mut npm = Command::new("npm");
        npm.args([
            "install",
            "--silent",
            "--ignore-scripts",
            package,
            "--prefix",
        ])
        .arg(&prefix);
        assert!(npm.status().expect("the tests need npm").success());
        fs::write(prefix.join(".complete"), "").unwrap();
    }
    prefix
}

/// Has the emulator ask a second IAM evaluator about each call by the stack's roles.
fn add_simulator(home: &Path) {
    let prefix = npm_package(home, SIMULATOR);
    let node = Command::new("node")
        .args(["--print", "process.execPath"])
        .output()
        .unwrap()
        .stdout;
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/servers/iam.mjs");
    let command = json!([String::from_utf8(node).unwrap().trim(), script, prefix]);
    fs::create_dir_all(home.join("stack")).unwrap();
    fs::write(home.join("stack/simulator.json"), command.to_string()).unwrap();
}

impl Stack {
    pub fn npm_package(&self, package: &str) -> PathBuf {
        npm_package(&self.home, package)
    }

    /// An empty stack, which lasts until it is dropped. `options` are those of `local up`.
    pub(super) fn start(name: &str, options: &[&str]) -> Self {
        let home = home_named(name);
        let turn = File::create(home.join("tests.lock")).unwrap();
        turn.lock().unwrap();
        local(&home, &["down", "--wipe"]);
        // Its input closes when this process ends, however that happens. It keeps the turn until the stack is down.
        let mut stopper = Command::new("sh");
        stopper
            .args([
                "-c",
                "cat >/dev/null; \"$0\" local down >/dev/null; rmdir \"$1\"",
                PROGRAM,
            ])
            .arg(shared_folder())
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
        let started = local(&home, &[&["up", "--port=0", &share], options].concat());
        assert_eq!(
            started["off"],
            json!([]),
            "the tests need a stack that is strict in every way"
        );

        let exports: Exports = serde_json::from_value(local(&home, &["env"])).unwrap();
        let aws = Aws::new(&exports["AWS_ENDPOINT_URL"], Keys::of(&exports));
        let function = aws
            .request(
                "lambda",
                "GET",
                "/2015-03-31/functions/plangate-api/configuration",
                &[],
                Vec::new(),
            )
            .json();
        let setting = |name: &str| text(&function["Environment"]["Variables"][name]).to_owned();
        Self {
            bucket: setting("PLANGATE_BUCKET"),
            table: setting("PLANGATE_TABLE"),
            home,
            exports,
            aws,
            _stopper: stopper,
        }
    }

    /// Runs `plangate local` on it.
    pub fn local(&self, arguments: &[&str]) -> Value {
        local(&self.home, arguments)
    }

    /// Takes the calls, since it was last asked, that the stack's own roles should never have made.
    pub fn take_findings(&self) -> String {
        let taken = self
            .home
            .join(format!("stack/findings-{:x}.log", rand::random::<u64>()));
        let found = fs::rename(self.home.join("stack/findings.log"), &taken);
        found
            .and_then(|()| fs::read_to_string(taken))
            .unwrap_or_default()
    }

    pub fn exports_of(&self, user: &str) -> Exports {
        static KNOWN: Mutex<BTreeMap<String, Exports>> = Mutex::new(BTreeMap::new());
        let ask = || serde_json::from_value(local(&self.home, &["env", "--as", user])).unwrap();
        KNOWN
            .lock()
            .unwrap()
            .entry(user.to_owned())
            .or_insert_with(ask)
            .clone()
    }

    /// The command, with nothing of the environment that the tests were started in.
    pub fn command(&self, exports: &Exports) -> Command {
        let mut command = Command::new(PROGRAM);
        command
            .env_clear()
            .envs(exports)
            .env("PLANGATE_HOME", &self.home)
            .env("PATH", std::env::var_os("PATH").unwrap());
        command.env("HOME", &self.home).stdin(Stdio::null());
        command
    }

    /// A request to plangate's API, by the admin.
    pub fn api(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: Value,
    ) -> (u16, Value) {
        Aws::new(&self.exports["PLANGATE_URL"], Keys::of(&self.exports))
            .api(method, path, headers, body)
    }

    /// Sends plangate's events to a queue, as a user's rule would.
    fn record_events(&self) {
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

    /// The details of a run's events of one type.
    pub fn events(&self, run: &str, kind: &str) -> Vec<Value> {
        static RECEIVED: Mutex<Vec<Value>> = Mutex::new(Vec::new());
        let mut received = RECEIVED.lock().unwrap();
        let queue = format!("{}/000000000000/events", self.exports["AWS_ENDPOINT_URL"]);
        let request =
            json!({"QueueUrl": queue, "MaxNumberOfMessages": 10, "VisibilityTimeout": 43200});
        while let Some(messages) = self
            .aws
            .call("AmazonSQS.ReceiveMessage", request.clone())
            .get("Messages")
            .filter(|messages| **messages != json!([]))
        {
            received.extend(
                column(messages, "Body")
                    .into_iter()
                    .map(|body| serde_json::from_str::<Value>(body).unwrap()),
            );
        }
        let wanted = received
            .iter()
            .filter(|event| event["detail-type"] == kind && event["detail"]["run"] == run);
        let mut details = Vec::new();
        for detail in wanted.map(|event| &event["detail"]) {
            // An event may come more than once.
            if !details.contains(detail) {
                details.push(detail.clone());
            }
        }
        details
    }

    /// The installed binary of one of the demo's providers.
    pub fn provider(&self, name: &str) -> PathBuf {
        self.installed(&format!("terraform-provider-{name}_v"))
    }

    /// A file of the toolchain, by how its name starts.
    pub fn installed(&self, start: &str) -> PathBuf {
        let folders = fs::read_dir(self.home.join("cache"))
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let files = folders
            .filter(|folder| folder.join("opentofu").exists())
            .flat_map(walkdir::WalkDir::new)
            .flatten();
        files
            .map(walkdir::DirEntry::into_path)
            .find(|path| {
                path.file_name()
                    .unwrap()
                    .to_string_lossy()
                    .starts_with(start)
            })
            .unwrap()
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

    pub fn table_items(&self) -> Value {
        let (mut pages, mut request) = (Vec::new(), json!({"TableName": self.table}));
        loop {
            let page = self.aws.call("DynamoDB_20120810.Scan", request.clone());
            request["ExclusiveStartKey"] = page["LastEvaluatedKey"].clone();
            pages.push(page);
            if request["ExclusiveStartKey"].is_null() {
                return pages.into();
            }
        }
    }

    /// The bodies of the messages in the outbox.
    pub fn outbox(&self) -> Vec<String> {
        let request = json!({
            "TableName": self.table,
            "KeyConditionExpression": "pk = :outbox",
            "ExpressionAttributeValues": {":outbox": {"S": "agenda"}},
        });
        let page = self.aws.call("DynamoDB_20120810.Query", request);
        let body = |item: &Value| text(&item["body"]["S"]).to_owned();
        super::items(&page["Items"]).iter().map(body).collect()
    }

    pub fn object(&self, key: &str) -> Vec<u8> {
        self.aws.s3("GET", &self.bucket, key, Vec::new()).ok()
    }

    pub fn put_object(&self, key: &str, bytes: Vec<u8>) {
        self.aws.s3("PUT", &self.bucket, key, bytes).ok();
    }

    /// A provisioner's parameters, decrypted, by output name.
    pub fn parameters(&self, provisioner: &str) -> BTreeMap<String, Value> {
        let (path, mut found, mut token) = (
            format!("/plangate/outputs/{provisioner}/"),
            BTreeMap::new(),
            Value::Null,
        );
        loop {
            let page = self.aws.call(
                "AmazonSSM.GetParametersByPath",
                json!({"Path": path, "WithDecryption": true, "NextToken": token}),
            );
            found.extend(super::items(&page["Parameters"]).iter().map(|parameter| {
                (
                    text(&parameter["Name"]).replace(&path, ""),
                    parameter.clone(),
                )
            }));
            token = page["NextToken"].clone();
            if token.is_null() {
                return found;
            }
        }
    }
}
