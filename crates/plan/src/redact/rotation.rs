//! Finds the secret that a new one replaces. If it went into a variable that is not sensitive, nothing marks the old one.

use plangate_mask::Redactor;
use serde_json::Value;

/// How much of the text on each side of a secret is used to find the same place in the old text.
const ANCHOR: usize = 16;

/// What `before` has in each place where `after` has one of the `secrets`.
pub fn predecessors(before: &Value, after: &Value, secrets: &Redactor) -> Vec<String> {
    match (before, after) {
        (Value::Object(old), Value::Object(new)) => {
            let pairs = old
                .iter()
                .filter_map(|(key, old)| Some((old, new.get(key)?)));
            pairs
                .flat_map(|(old, new)| predecessors(old, new, secrets))
                .collect()
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => old
            .iter()
            .zip(new)
            .flat_map(|(old, new)| predecessors(old, new, secrets))
            .collect(),
        (Value::String(old), Value::String(new)) if old != new && secrets.finds(new) => {
            // The engine prints JSON taken apart, and so without the escapes that the old secret has in the text.
            let document = |text: &str| {
                serde_json::from_str::<Value>(text)
                    .ok()
                    .filter(|value| value.is_object() || value.is_array())
            };
            let inner = document(old)
                .zip(document(new))
                .map(|(old, new)| predecessors(&old, &new, secrets));
            [in_text(old, new, secrets), inner.unwrap_or_default()].concat()
        }
        _ => Vec::new(),
    }
}

fn in_text(old: &str, new: &str, secrets: &Redactor) -> Vec<String> {
    let spans = secrets.spans(new);
    let mut found = Vec::new();
    // The secrets come in the same order in both, so each search starts where the last one ended.
    let mut rest = old;
    for (index, span) in spans.iter().enumerate() {
        let earliest = index
            .checked_sub(1)
            .map_or(0, |previous| spans[previous].end);
        let latest = spans.get(index + 1).map_or(new.len(), |next| next.start);
        let lead = &new[new
            .floor_char_boundary(span.start.saturating_sub(ANCHOR))
            .max(earliest)..span.start];
        let trail = &new[span.end..new.ceil_char_boundary(span.end + ANCHOR).min(latest)];
        let Some((_, from_lead)) = rest.split_once(lead) else {
            continue;
        };
        // What follows the secret may have changed too, so less and less of it is looked for.
        let mut starts = (1..=trail.len())
            .rev()
            .filter_map(|length| trail.get(..length));
        let secret = &new[span.clone()];
        let is_one_line = !secret.contains('\n') && secret != new;
        let within = if is_one_line {
            from_lead.lines().next().unwrap_or_default()
        } else {
            from_lead
        };
        let end = match from_lead.starts_with(secret) {
            true => secret.len(),
            false => starts
                .find_map(|start| within.find(start))
                .unwrap_or(within.len()),
        };
        found.push(from_lead[..end].to_owned());
        rest = &from_lead[end..];
    }
    found
}
