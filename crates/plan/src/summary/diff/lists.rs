//! Lines up two lists by their longest common subsequence, so that one item put in is one change.

use std::{
    hash::Hash,
    ops::Range,
    time::{Duration, Instant},
};

use serde_json::Value;
use similar::{Algorithm, DiffOp, DiffTag};

/// Past this, what is left counts as all changed. The diff is then longer than it need be, and still true.
const TIMEOUT: Duration = Duration::from_secs(1);

pub struct Item<'a> {
    pub value: &'a Value,
    pub is_unknown: bool,
}

/// An item's old index and its new one. It lacks one if it is added or removed.
pub type Match = (Option<usize>, Option<usize>);

pub fn operations<T: Eq + Hash + Ord>(old: &[T], new: &[T]) -> Vec<DiffOp> {
    similar::capture_diff_slices_deadline(
        Algorithm::Myers,
        old,
        new,
        Some(Instant::now() + TIMEOUT),
    )
}

/// Every item of both lists, once.
pub fn align(old: &[Item<'_>], new: &[Item<'_>]) -> Vec<Match> {
    if old.is_empty() || new.is_empty() {
        return pair_up(old, new, 0..old.len(), 0..new.len());
    }
    let keys = |items: &[Item<'_>]| {
        Vec::from_iter(
            items
                .iter()
                .map(|item| (item.is_unknown, item.value.to_string())),
        )
    };
    let matches = operations(&keys(old), &keys(new))
        .into_iter()
        .flat_map(|operation| match operation.as_tag_tuple() {
            (DiffTag::Equal, from, to) => from.map(Some).zip(to.map(Some)).collect(),
            (_, from, to) => pair_up(old, new, from, to),
        });
    matches.collect()
}

/// For a run of old items that gives way to a run of new ones. The longer run's spare items are taken from the one place
/// that leaves the other pairs most alike.
fn pair_up(old: &[Item<'_>], new: &[Item<'_>], from: Range<usize>, to: Range<usize>) -> Vec<Match> {
    let count = from.len().min(to.len());
    let from_start = |index: usize| (from.start + index, to.start + index);
    let from_end = |index: usize| (from.end - count + index, to.end - count + index);
    let likeness =
        |(one, other): (usize, usize)| shared_fields(old[one].value, new[other].value) as isize;
    let (mut split, mut best, mut gain) = (0, 0, 0);
    for index in 0..count {
        gain += likeness(from_start(index)) - likeness(from_end(index));
        if gain >= best {
            (split, best) = (index + 1, gain);
        }
    }
    let paired = |(one, other): (usize, usize)| (Some(one), Some(other));
    let mut matches: Vec<Match> = (0..split).map(from_start).map(paired).collect();
    matches.extend(
        from.clone()
            .skip(split)
            .take(from.len() - count)
            .map(|index| (Some(index), None)),
    );
    matches.extend(
        to.clone()
            .skip(split)
            .take(to.len() - count)
            .map(|index| (None, Some(index))),
    );
    matches.extend((split..count).map(from_end).map(paired));
    matches
}

fn shared_fields(one: &Value, other: &Value) -> usize {
    one.as_object()
        .into_iter()
        .flatten()
        .filter(|(name, value)| other.get(name) == Some(value))
        .count()
}
