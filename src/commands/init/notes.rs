//! What `init` has to tell: only what the user must do, and what of theirs it has left out.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};
use plangate_base::text::list;

#[derive(Default)]
pub struct Notes {
    pub to_do: IndexSet<String>,
    /// Each thing, with those that it is left out of.
    left_out: IndexMap<String, BTreeSet<String>>,
}

impl Notes {
    pub fn ask(&mut self, note: String) {
        self.to_do.insert(note);
    }

    pub fn leave_out(&mut self, what: &str, of: &str) {
        let places = self.left_out.entry(what.to_owned()).or_default();
        places.insert(of.to_owned());
    }

    pub fn left_out(&self) -> impl Iterator<Item = String> {
        let all = self.left_out.iter();
        all.map(|(what, places)| format!("{what} is left out: {}", list(places)))
    }

    /// Each with its heading, what is to do first.
    pub fn all(&self) -> impl Iterator<Item = (&'static str, String)> {
        let to_do = self.to_do.iter().map(|note| ("to do", note.clone()));
        to_do.chain(self.left_out().map(|note| ("note", note)))
    }
}
