//! The values that a stage's `infrastructure` step gives later steps.

use std::collections::BTreeMap;

use plangate_expression::Expression;

/// What a stage's `infrastructure` step has mapped.
#[derive(Clone)]
pub struct Target {
    pub name: String,
    pub entries: BTreeMap<String, Expression>,
}

impl Target {
    /// A step that follows a failure or a destroy must still run, so what is gone by then is null.
    pub fn lenient(&self) -> BTreeMap<String, Expression> {
        self.entries
            .iter()
            .map(|(key, entry)| (key.clone(), Expression::Optional(Box::new(entry.clone()))))
            .collect()
    }

    /// The whole as JSON, and each entry under its own name: `releaseName` is `TARGET_RELEASE_NAME`.
    pub fn environment(&self) -> BTreeMap<String, Expression> {
        let name = |key: &str| {
            let mut name = "TARGET_".to_owned();
            for (before, letter) in " ".chars().chain(key.chars()).zip(key.chars()) {
                name.extend((before.is_lowercase() && letter.is_uppercase()).then_some('_'));
                name.push(if letter.is_ascii_alphanumeric() {
                    letter.to_ascii_uppercase()
                } else {
                    '_'
                });
            }
            name
        };
        let mut entries = self.lenient();
        let mut env: BTreeMap<_, _> = self
            .entries
            .iter()
            .map(|(key, entry)| {
                (
                    name(key),
                    if matches!(entry, Expression::SecretFile(_)) {
                        entry
                    } else {
                        &entries[key]
                    }
                    .clone(),
                )
            })
            .collect();
        entries.retain(|key, _| !matches!(self.entries[key], Expression::SecretFile(_)));
        env.insert("PLANGATE_TARGET".to_owned(), Expression::Map(entries));
        env
    }
}
