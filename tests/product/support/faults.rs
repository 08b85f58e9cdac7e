//! Faults to inject. `infra/local/faults.py` describes the rules.

use std::{fs, path::PathBuf};

use serde_json::Value;

use super::{Case, eventually, stack::Platform};

/// Lasts until it is dropped.
pub struct Fault {
    pub rule: Value,
    path: PathBuf,
}

impl Case {
    /// The rule applies only to what holds this test's identifier, unless it says `holding` itself.
    pub fn inject(&self, rule: Value) -> Fault {
        let mut rule: Value = serde_json::from_str(&self.fill(&rule.to_string())).unwrap();
        rule.as_object_mut()
            .unwrap()
            .entry("holding")
            .or_insert(vec![self.id.clone()].into());
        let path = self
            .stack()
            .folder
            .join(format!("faults/{:x}.json", rand::random::<u64>()));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path.with_extension("new"), rule.to_string()).unwrap();
        fs::rename(path.with_extension("new"), &path).unwrap();
        if let Platform::InProcess(own) = &self.stack().platform {
            own.rules
                .all
                .lock()
                .unwrap()
                .insert(path.clone(), rule.clone());
        }
        Fault { rule, path }
    }
}

impl Fault {
    /// The file that appears when it first acts.
    pub fn hits(&self) -> PathBuf {
        self.path.with_extension("hits")
    }

    pub fn await_hit(&self) {
        self.await_hits(1);
    }

    pub fn await_hits(&self, times: usize) {
        let hits = || {
            fs::read_to_string(self.hits())
                .unwrap_or_default()
                .lines()
                .count()
        };
        eventually(&format!("{times} hits of the fault {}", self.rule), || {
            (hits() >= times).then_some(())
        });
    }
}

impl Drop for Fault {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}
