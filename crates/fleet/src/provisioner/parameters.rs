//! What is remembered of a provisioner's SSM parameters, which Parameter Store cannot be asked.

use std::collections::BTreeSet;

use plangate_base::{Span, Time};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// Parameter Store wants 30 seconds between deleting a name and making it again. The rest is for two clocks.
const PAUSE: Span = Span::seconds(32);
/// Of the names that are kept. That is over a hundred of the usual length.
const NAMES_BYTES: usize = 8 << 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Parameters {
    /// It is known to have none, so with publishing turned off Parameter Store need not be called at all.
    pub none: bool,
    deleted: Option<Deletion>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Deletion {
    at: Time,
    /// `None` if there were too many to keep.
    names: Option<BTreeSet<String>>,
}

impl Parameters {
    pub fn of_new_provisioner() -> Self {
        Self {
            none: true,
            deleted: None,
        }
    }

    pub fn note_deletion(&mut self, names: &[String], now: Time) {
        let earlier = match self
            .deleted
            .take()
            .filter(|deletion| now < deletion.at + PAUSE)
        {
            Some(deletion) => deletion.names,
            None => Some(BTreeSet::new()),
        };
        let all = earlier.map(|earlier| {
            earlier
                .into_iter()
                .chain(names.iter().cloned())
                .collect::<BTreeSet<_>>()
        });
        self.deleted = Some(Deletion {
            at: now,
            names: all.filter(|all| json!(all).to_string().len() <= NAMES_BYTES),
        });
    }

    /// When a parameter of this name may be made, if one may have been deleted.
    pub fn free_at(&self, name: &str) -> Option<Time> {
        let Deletion { at, names } = self.deleted.as_ref()?;
        names
            .as_ref()
            .is_none_or(|names| names.contains(name))
            .then(|| *at + PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deleted_name_waits_through_later_deletions_and_after_very_many_every_name_does() {
        let at = |seconds| Time(jiff::Timestamp::UNIX_EPOCH) + Span::seconds(seconds);
        let mut parameters = Parameters::default();
        parameters.note_deletion(&["a".to_owned()], at(0));
        parameters.note_deletion(&["b".to_owned()], at(10));
        assert_eq!(
            ["a", "b", "c"].map(|name| parameters.free_at(name)),
            [Some(at(42)), Some(at(42)), None]
        );
        parameters.note_deletion(
            &Vec::from_iter((0..NAMES_BYTES).map(|number| number.to_string())),
            at(20),
        );
        assert_eq!(parameters.free_at("c"), Some(at(52)));
        parameters.note_deletion(&["d".to_owned()], at(60));
        assert_eq!(parameters.free_at("a"), None);
    }
}
