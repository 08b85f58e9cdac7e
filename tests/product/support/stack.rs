//! A deployment for a test, on the emulator or in this process.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    process::{Command, Stdio},
    sync::Mutex,
    time::Duration,
};

use serde_json::{Value, json};

use super::{
    Aws, Keys,
    emulator::Emulator,
    in_process::InProcess,
    items,
    programs::{PROGRAM, path_with},
    text,
};

pub type Exports = BTreeMap<String, String>;

pub struct Stack {
    pub home: PathBuf,
    /// Holds its project file and its policies.
    pub folder: PathBuf,
    /// The admin's.
    pub exports: Exports,
    pub aws: Aws,
    pub bucket: String,
    pub table: String,
    pub(super) project: Mutex<Value>,
    pub(super) platform: Platform,
}

pub enum Platform {
    Emulated(Emulator),
    InProcess(InProcess),
}

/// The variables in lines of `NAME=VALUE`.
pub fn exports_in(text: &str) -> Exports {
    text.lines()
        .filter_map(|line| line.split_once('='))
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

impl Stack {
    pub fn in_process(&self) -> &InProcess {
        match &self.platform {
            Platform::InProcess(own) => own,
            Platform::Emulated(_) => panic!("the deployment is not in this process"),
        }
    }

    pub fn exports_of(&self, user: &str) -> Exports {
        match &self.platform {
            Platform::Emulated(emulator) => emulator.exports_of(self, user),
            Platform::InProcess(own) => self.exports_with_key(own.deployment.account.user(user)),
        }
    }

    pub(super) fn exports_with_key(&self, id: String) -> Exports {
        let mut exports = self.exports.clone();
        exports.insert("AWS_ACCESS_KEY_ID".to_owned(), id);
        exports
    }

    /// Takes what has happened that never should, such as a call that a role of the stack was denied.
    /// On the emulator, which tests share, that is only what names `subject`.
    pub fn take_findings(&self, subject: &str) -> Vec<String> {
        match &self.platform {
            Platform::Emulated(emulator) => {
                emulator.take_findings(self, |line| line.contains(subject))
            }
            Platform::InProcess(own) => {
                std::mem::take(&mut own.deployment.account.state().findings)
            }
        }
    }

    /// Lets time pass. In process the clock is moved, so it takes a moment.
    pub fn pass(&self, duration: Duration) {
        match &self.platform {
            Platform::Emulated(_) => std::thread::sleep(duration),
            Platform::InProcess(own) => own.fast_forward(duration),
        }
    }

    /// The command, with nothing of the environment that the tests were started in.
    pub fn command(&self, exports: &Exports) -> Command {
        let mut command = Command::new(PROGRAM);
        command
            .env_clear()
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .envs(exports)
            .env("PLANGATE_HOME", &self.home)
            .env("PATH", path_with("git"));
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

    /// The details of a run's events of one type.
    pub fn events(&self, run: &str, kind: &str) -> Vec<Value> {
        let all = match &self.platform {
            Platform::Emulated(emulator) => emulator.events(self),
            Platform::InProcess(own) => own.deployment.account.state().events.clone(),
        };
        let mut details = Vec::new();
        for (found, detail) in all {
            // An event may come more than once.
            if found == kind && detail["run"] == run && !details.contains(&detail) {
                details.push(detail);
            }
        }
        details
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
        let pages = self.table_items();
        let all = items(&pages).iter().flat_map(|page| items(&page["Items"]));
        let messages = all.filter(|item| item["pk"]["S"] == "agenda");
        messages
            .map(|item| text(&item["body"]["S"]).to_owned())
            .collect()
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
            found.extend(items(&page["Parameters"]).iter().map(|parameter| {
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
