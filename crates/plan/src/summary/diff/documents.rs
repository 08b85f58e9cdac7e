//! Compares two strings that hold JSON, such as IAM policies, by their structure.

use plangate_mask::Redactor;
use serde_json::Value;

use super::{DiffLine, describe, tree::Pair};

/// `None` unless each side is such a document or nothing, and they differ in more than layout.
pub fn compare(texts: [Option<&str>; 2], redactor: &Redactor) -> Option<Vec<DiffLine>> {
    let [before, after] =
        texts.map(|text| text.map_or(Some(None), |text| document(text, redactor).map(Some)));
    let (before, after) = (before?, after?);
    let mut lines = Vec::new();
    Pair::of_documents(before.as_ref(), after.as_ref()).walk(&mut |difference| {
        let mut attribute = describe(&difference, redactor);
        if attribute.path.is_empty() {
            attribute.path = "(all)".to_owned();
        }
        lines.push(DiffLine::new(attribute.mark(), attribute.heading()));
        lines.extend(
            attribute
                .lines
                .into_iter()
                .map(|line| DiffLine::new(line.mark, format!("    {}", line.text))),
        );
    });
    (!lines.is_empty()).then_some(lines)
}

fn document(text: &str, redactor: &Redactor) -> Option<Value> {
    if !text.trim_start().starts_with(['{', '[']) {
        return None;
    }
    let document: Value = serde_json::from_str(text).ok()?;
    // Parsing drops a key that is there twice. And a secret that runs across values would not be found in any one of them.
    let is_whole = separators(text) == separators(&document.to_string());
    (is_whole && separators(text) == separators(&redactor.redact(text))).then_some(document)
}

/// How many colons, commas and brackets it has outside its strings.
fn separators(text: &str) -> usize {
    let (mut count, mut in_string, mut escaped) = (0, false, false);
    for byte in text.bytes() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b':' | b',' | b'[' | b'{' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}
