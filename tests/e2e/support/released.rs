//! What the last released build offered.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{items, text};

/// No released build has these.
const NEW_EVENTS: [&str; 2] = ["Pipeline Problem", "Provisioner Expiring"];

pub fn released(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/released")
        .join(name)
}

pub fn offered(name: &str) -> Value {
    serde_json::from_slice(&fs::read(released(&format!("format-1/offered/{name}.json"))).unwrap())
        .unwrap()
}

pub fn assert_event_has_released_keys(kind: &str, detail: &Value) {
    if NEW_EVENTS.contains(&kind) {
        return;
    }
    for path in items(&offered("events")[kind]) {
        if let Some(key) = text(path)
            .strip_prefix('.')
            .and_then(|path| path.split(['.', '[', ':']).next())
        {
            assert!(
                detail.get(key).is_some(),
                "`{kind}` has lost `{key}`: {detail}"
            );
        }
    }
}
