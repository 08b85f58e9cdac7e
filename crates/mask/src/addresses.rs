//! Tells whether a piece of text is part of a resource's address. A reviewer has to be able to read those.

use std::{collections::BTreeSet, ops::Range, sync::LazyLock};

use regex_lite::Regex;

/// How far from a match the ends of its address are looked for.
const REACH: usize = 400;

/// An address, or a resource's block as the engine quotes it. Each form captures the type and the name.
static RESOURCE: LazyLock<Regex> = LazyLock::new(|| {
    let key = r#"(?:\[(?:\d+|"(?:[^"\\]|\\.)*")\])?"#;
    let address = format!(r"(?:module\.[\w-]+{key}\.)*(?:data\.)?([\w-]+)\.([\w-]+){key}");
    let block = r#"(?:resource|data) "([\w-]+)" "([\w-]+)""#;
    Regex::new(&format!("{address}|{block}")).expect("the pattern is valid")
});

/// `resources` are those that exist, as `TYPE.NAME`. What only looks like an address, such as a host's name, is none.
pub fn holds(text: &str, span: &Range<usize>, resources: &BTreeSet<String>) -> bool {
    if resources.is_empty() || span.len() > REACH {
        return false;
    }
    let earliest = text.floor_char_boundary(span.start.saturating_sub(REACH));
    let start = text[earliest..span.start]
        .rfind('\n')
        .map_or(earliest, |line_break| earliest + line_break + 1);
    let around = text[start..text.ceil_char_boundary(span.end + REACH)]
        .lines()
        .next()
        .unwrap_or_default();
    RESOURCE.captures_iter(around).any(|found| {
        let mut groups = found.iter().flatten();
        let (Some(whole), Some(kind), Some(name)) = (groups.next(), groups.next(), groups.next())
        else {
            return false;
        };
        start + whole.start() <= span.start
            && span.end <= start + whole.end()
            && resources.contains(&format!("{}.{}", kind.as_str(), name.as_str()))
    })
}
