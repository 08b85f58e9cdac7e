//! Finds sensitive values in text, however they are escaped.
//!
//! It reads every byte of every plan and log, so it is a crate of its own, which even a development build optimises.

mod addresses;
mod escapes;

use std::{collections::BTreeSet, ops::Range};

use aho_corasick::{AhoCorasick, AhoCorasickKind, Match};
use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};

pub const MASK: &str = "(sensitive)";
/// JSON in a string in JSON in a URL is three deep, and showing that as JSON makes four.
const MOST_LAYERS: usize = 5;
/// The automaton takes tens of bytes for each byte of a pattern.
const LONGEST_PATTERN: usize = 4096;
/// The lengths of a secret that is also looked for in base64. The code of a shorter one would turn up by chance.
const BASE64_LENGTHS: Range<usize> = 6..4096;

#[derive(Clone)]
pub struct Redactor {
    values: AhoCorasick,
    /// The values of which the automaton has only the two ends. Their starts are its first patterns.
    long: Vec<Vec<u8>>,
    resources: BTreeSet<String>,
}

impl Redactor {
    /// `secrets` are also looked for in base64. The addresses of `resources`, which are `TYPE.NAME`, are never masked.
    pub fn new(
        secrets: &BTreeSet<String>,
        others: impl Iterator<Item = String>,
        resources: BTreeSet<String>,
    ) -> Self {
        let encoded = secrets
            .iter()
            .filter(|secret| BASE64_LENGTHS.contains(&secret.len()))
            .flat_map(|secret| in_base64(secret));
        let values = secrets
            .iter()
            .cloned()
            .chain(others)
            .map(String::into_bytes);
        let (long, whole): (Vec<_>, Vec<_>) =
            values.partition(|value| value.len() > LONGEST_PATTERN);
        let starts = long.iter().map(|value| value[..LONGEST_PATTERN].to_vec());
        let ends = long
            .iter()
            .map(|value| value[value.len() - LONGEST_PATTERN..].to_vec());
        let patterns = starts.chain(ends).chain(whole).chain(encoded);
        // A prefilter stops at every byte that is rare in ordinary text, and a key or an archive is full of those.
        let automaton = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::NoncontiguousNFA))
            .prefilter(false)
            .build(patterns);
        Self {
            values: automaton.expect("the patterns are within the automaton's limits"),
            long,
            resources,
        }
    }

    pub fn finds(&self, text: &str) -> bool {
        !self.spans(text).is_empty()
    }

    pub fn redact(&self, text: &str) -> String {
        mask(text, 0..text.len(), &self.spans(text))
    }

    /// Where the values are, in order. Those that overlap or touch make one span, so that no part of either is left.
    pub fn spans(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = self.as_they_are(text.as_bytes());
        let mut start = 0;
        for line in text.split_inclusive('\n') {
            let escaped = self.escaped(line.as_bytes(), MOST_LAYERS, &mut BTreeSet::new());
            found.extend(
                escaped
                    .into_iter()
                    .map(|span| start + span.start..start + span.end),
            );
            start += line.len();
        }
        found.sort_unstable_by_key(|span| span.start);
        let mut spans: Vec<Range<usize>> = Vec::new();
        for span in found {
            let span = text.floor_char_boundary(span.start)..text.ceil_char_boundary(span.end);
            match spans.last_mut() {
                _ if addresses::holds(text, &span, &self.resources) => {}
                Some(last) if span.start <= last.end => last.end = last.end.max(span.end),
                _ => spans.push(span),
            }
        }
        spans
    }

    fn as_they_are(&self, text: &[u8]) -> Vec<Range<usize>> {
        let span = |found: Match| match self.long.get(found.pattern().as_usize()) {
            Some(value) => {
                let length = text[found.start()..]
                    .iter()
                    .zip(value)
                    .take_while(|(one, other)| one == other)
                    .count();
                found.start()..found.start() + length
            }
            None => found.range(),
        };
        self.values.find_overlapping_iter(text).map(span).collect()
    }

    /// Undoes one kind of escape at a time, because a secret may itself hold what looks like another kind.
    fn escaped(
        &self,
        text: &[u8],
        layers: usize,
        tried: &mut BTreeSet<Vec<u8>>,
    ) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for layer in escapes::undo_each_kind(text).filter(|_| layers > 0) {
            if tried.insert(layer.text.clone()) {
                let spans = [
                    self.as_they_are(&layer.text),
                    self.escaped(&layer.text, layers - 1, tried),
                ]
                .concat();
                found.extend(
                    spans
                        .into_iter()
                        .map(|span| layer.origin(span.start)..layer.origin(span.end)),
                );
            }
        }
        found
    }
}

/// A `part` of `text`, with a mask for whatever of it is in `spans`.
pub fn mask(text: &str, part: Range<usize>, spans: &[Range<usize>]) -> String {
    let first = spans.partition_point(|span| span.end <= part.start);
    let (mut masked, mut done) = (String::new(), part.start);
    for span in spans[first..]
        .iter()
        .take_while(|span| span.start < part.end)
    {
        masked.push_str(&text[done..span.start.max(done)]);
        masked.push_str(MASK);
        done = span.end.min(part.end);
    }
    masked + &text[done..part.end]
}

/// Base64 takes bytes in threes, so a secret inside a longer text has one of three codes.
fn in_base64(secret: &str) -> [Vec<u8>; 3] {
    [0, 1, 2].map(|before: usize| {
        let code = STANDARD_NO_PAD.encode([&[0; 2][..before], secret.as_bytes()].concat());
        // The characters at its ends depend on its neighbours too.
        code.as_bytes()[(before * 8).div_ceil(6)..(before + secret.len()) * 8 / 6].to_vec()
    })
}
