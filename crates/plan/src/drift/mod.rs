//! What differs from a live revision, and whether a person is needed for it.

mod attribution;
mod ignore;

use plangate_base::{
    Digest,
    text::{list, shorten},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

pub(crate) use self::ignore::place;
pub use self::{
    attribution::{Attribution, Call},
    ignore::Ignored,
};

const NAMED_ADDRESSES: usize = 5;
/// Of the differences that a record lists.
pub const LISTED_BYTES: usize = 12 << 10;

/// The resources and outputs that have drifted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Drifted {
    pub count: u32,
    /// The first few.
    pub addresses: Vec<String>,
    /// Of all the addresses.
    pub digest: Digest,
}

impl Drifted {
    pub fn of<'a>(addresses: impl Iterator<Item = &'a String>) -> Option<Self> {
        let all: Vec<String> = addresses.map(|address| shorten(address, 200)).collect();
        (!all.is_empty()).then(|| Self {
            count: all.len() as u32,
            digest: Digest::of(all.join("\n")),
            addresses: all.into_iter().take(NAMED_ADDRESSES).collect(),
        })
    }

    /// Such as `a.b, a.c and 7 more`.
    pub fn names(&self) -> String {
        match self.count as usize - self.addresses.len() {
            0 => list(&self.addresses),
            more => format!("{} and {more} more", list(&self.addresses)),
        }
    }
}

/// Only the first needs a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DriftClass {
    /// An apply would change it.
    Drifted,
    /// A person has waived it until a date.
    Waived,
    /// It is under `drift.ignore`.
    Ignored,
    /// `drift accept` has written it to the state, and the configuration has yet to follow.
    Accepted,
    /// It comes back straight after an apply.
    Perpetual,
    /// The configuration ignores it, or only the provider sets it.
    Harmless,
}

impl std::fmt::Display for DriftClass {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl DriftClass {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Drifted => "drifted",
            Self::Waived => "waived",
            Self::Ignored => "under drift.ignore",
            Self::Accepted => "accepted, until the next apply undoes it",
            Self::Perpetual => "a perpetual diff",
            Self::Harmless => "ignored by the configuration, or set by the provider",
        }
    }
}

/// The part of a resource's or an output's difference that is of one class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DriftDifference {
    pub address: String,
    /// Such as `tags.Owner`. There are none if it is the whole that differs, or too many parts to name.
    pub paths: Vec<String>,
    pub class: DriftClass,
    /// For an AWS resource that has drifted: what CloudTrail says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_by: Option<Attribution>,
}

impl DriftDifference {
    /// Such as `aws_instance.web (ami, tags.Owner)`.
    pub fn place(&self) -> String {
        match self.paths.is_empty() {
            true => self.address.clone(),
            false => format!("{} ({})", self.address, list(&self.paths)),
        }
    }

    pub fn in_words(&self) -> String {
        let mut words = format!("{}: {}", self.place(), self.class.in_words());
        words.extend(self.changed_by.iter().map(|by| format!("; {by}")));
        words
    }
}

/// What a check's plan shows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct DriftFindings {
    pub drifted: Option<Drifted>,
    /// The first ones, those that have drifted first. The summary of the check's plan has them all.
    pub differences: Vec<DriftDifference>,
    /// How many more there are.
    pub more_differences: u32,
    /// The same for the checks of provisioners that have drifted, or fail, for one reason.
    pub cause: Option<Digest>,
}

impl DriftFindings {
    /// `all` is in the order of its classes.
    pub fn of(all: &[DriftDifference], cause: Option<Digest>) -> Self {
        let mut bytes = 0;
        let fits = |difference: &&DriftDifference| {
            bytes += json!(difference).to_string().len();
            bytes <= LISTED_BYTES
        };
        let differences: Vec<_> = all.iter().take_while(fits).cloned().collect();
        let drifted = all.iter().filter(|one| one.class == DriftClass::Drifted);
        let drifted = Drifted::of(drifted.map(|one| &one.address));
        Self {
            cause: cause.filter(|_| drifted.is_some()),
            drifted,
            more_differences: (all.len() - differences.len()) as u32,
            differences,
        }
    }

    /// As a new check would find it, now that `pattern` is waived. `None` if only a new check can tell.
    pub fn after_waiving(&self, pattern: &str) -> Option<Self> {
        let waiver = Ignored::new(pattern, DriftClass::Waived);
        let mut all = self.differences.clone();
        for one in all
            .iter_mut()
            .filter(|one| one.class == DriftClass::Drifted)
        {
            if !waiver.covers_all_of(one) {
                return None;
            }
            one.class = DriftClass::Waived;
        }
        (self.more_differences == 0 && !all.is_empty()).then(|| Self::of(&all, None))
    }

    /// What CloudTrail has named.
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        let attributions = self.differences.iter().flat_map(|one| &one.changed_by);
        attributions.flat_map(|attribution| &attribution.calls)
    }
}
