//! Those of the rules in `infra/local/faults.py` that a deployment in process also follows.

use std::{
    collections::BTreeMap,
    fs::File,
    io::Write,
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock, Weak},
    time::Duration,
};

use async_trait::async_trait;
use plangate_in_process::{
    Account,
    faults::{Call, Faults, Mishap, Refused},
};
use serde_json::{Value, json};

use super::{items, text};

#[derive(Default)]
pub struct Rules {
    /// By their files. Each lasts until its file is deleted.
    pub all: Mutex<BTreeMap<PathBuf, Value>>,
    counts: Mutex<BTreeMap<(PathBuf, String), u64>>,
    account: OnceLock<Weak<Account>>,
}

struct Rule {
    file: PathBuf,
    keys: Value,
}

impl Rule {
    fn hit(&self, line: &str) {
        let hits = File::options()
            .create(true)
            .append(true)
            .open(self.file.with_extension("hits"));
        writeln!(hits.unwrap(), "{line}").unwrap();
    }

    async fn hit_on(self, cue: PathBuf) {
        while !cue.exists() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        self.hit("hit");
    }
}

impl Rules {
    pub fn watch(&self, account: &Arc<Account>) {
        self.account.set(Arc::downgrade(account)).unwrap();
    }

    fn matching(&self, key: &str, name: &str, request: impl Fn() -> String) -> Vec<Rule> {
        let all = self.all.lock().unwrap();
        let holds = |rule: &Value| {
            items(&rule["holding"])
                .iter()
                .all(|part| request().contains(text(part)))
        };
        let found = all
            .iter()
            .filter(|(file, rule)| rule[key] == name && holds(rule) && file.exists());
        found
            .map(|(file, keys)| Rule {
                file: file.clone(),
                keys: keys.clone(),
            })
            .collect()
    }

    /// How often the rule has met `what`, this time included.
    fn count(&self, rule: &Rule, what: &str) -> u64 {
        let mut counts = self.counts.lock().unwrap();
        let count = counts
            .entry((rule.file.clone(), what.to_owned()))
            .or_default();
        *count += 1;
        *count
    }

    /// A launch names only its step, so the input of that run's execution is added.
    fn with_pipeline(&self, event: &Value) -> String {
        let account = self.account.get().unwrap().upgrade().unwrap();
        let state = account.state();
        let of_run = state
            .executions
            .values()
            .find(|execution| event["step"]["run"] == execution.name);
        json!([event, of_run.map(|execution| &execution.input)]).to_string()
    }
}

#[async_trait]
impl Faults for Rules {
    async fn before(&self, call: &Call<'_>) -> Result<(), Refused> {
        let method = if call.operation == "PutObject" {
            "PUT "
        } else {
            ""
        };
        let request = || format!("{method}{} {}", call.operation, call.subject);
        for rule in self.matching("service", call.service, request) {
            let (status, name) = match text(&rule.keys["fault"]) {
                "count" => {
                    rule.hit(call.operation);
                    continue;
                }
                "refuse" => (
                    rule.keys["status"].as_u64().unwrap() as u16,
                    text(&rule.keys["error"]),
                ),
                "deny" if self.count(&rule, "") <= rule.keys["times"].as_u64().unwrap() => {
                    (403, "AccessDenied")
                }
                "deny" | "hasten" => continue,
                other => panic!("`{other}` is not a fault of a service in process"),
            };
            rule.hit("hit");
            return Err(Refused {
                status,
                name: name.to_owned(),
            });
        }
        Ok(())
    }

    fn mishap(&self, function: &str, tenant: Option<&str>, event: &Value) -> Mishap {
        let mut mishap = Mishap::default();
        let request = || {
            format!(
                "{} {}",
                self.with_pipeline(event),
                tenant.unwrap_or_default()
            )
        };
        // A retry of the same work has a new task token or launch token.
        let work =
            json!(["stage", "turn", "step", "run", "rawPath"].map(|key| &event[key])).to_string();
        for rule in self.matching("function", function, request) {
            match text(&rule.keys["fault"]) {
                "count" => rule.hit(tenant.unwrap_or("hit")),
                "kill" | "hurry" if self.count(&rule, "") == 1 => {
                    mishap.timeout = rule.keys["timeout"].as_u64().map(Duration::from_secs);
                    mishap.killed_on = rule.keys["when"].as_str().map(PathBuf::from);
                    if let Some(cue) = mishap.killed_on.clone() {
                        tokio::spawn(rule.hit_on(cue));
                    }
                }
                "kill" | "hurry" => {}
                fault if self.count(&rule, &work) == 1 || rule.keys["always"] == true => {
                    rule.hit("hit");
                    match fault {
                        "fail" => mishap.crashes = true,
                        "throttle" => mishap.is_throttled = true,
                        "twice" => mishap.twin = Some(Duration::ZERO),
                        other => panic!("`{other}` is not a fault of a function in process"),
                    }
                }
                _ => {}
            }
        }
        mishap
    }

    fn longest_retry_pause(&self, input: &Value) -> Duration {
        let rules = self.matching("service", "states", || input.to_string());
        match rules.iter().any(|rule| rule.keys["fault"] == "hasten") {
            true => Duration::from_millis(100),
            false => Duration::MAX,
        }
    }
}
