//! An error or a warning of the engine's `-json` stream, in the words that the engine would print.

use serde::Deserialize;

/// What the engine's own colouring understands. Some of its messages reach the stream with these still in them.
const COLOUR_TAGS: [&str; 10] = [
    "[reset]",
    "[bold]",
    "[underline]",
    "[red]",
    "[green]",
    "[yellow]",
    "[cyan]",
    "[white]",
    "[dark_gray]",
    "[light_red]",
];

#[derive(Deserialize)]
pub struct Diagnostic {
    severity: String,
    pub summary: String,
    #[serde(default)]
    pub detail: String,
    address: Option<String>,
    range: Option<Range>,
    snippet: Option<Snippet>,
}

#[derive(Deserialize)]
struct Range {
    filename: String,
    start: Position,
}

#[derive(Deserialize)]
struct Position {
    line: u32,
}

#[derive(Deserialize)]
struct Snippet {
    /// The block that it is in.
    context: Option<String>,
    code: String,
    start_line: u32,
    #[serde(default)]
    values: Option<Vec<Statement>>,
}

/// Such as `each.key` and `is "b"`. The engine leaves out what it knows to be sensitive.
#[derive(Deserialize)]
struct Statement {
    traversal: String,
    statement: String,
}

pub fn without_colour(text: &str) -> String {
    let plain = plangate_base::visible::without_colours(text);
    COLOUR_TAGS
        .iter()
        .fold(plain, |text, tag| text.replace(tag, ""))
}

impl Diagnostic {
    pub fn is_error(&self) -> bool {
        self.severity == "error"
    }

    /// Its file, from the root module, and its line.
    pub fn place(&self) -> Option<(&str, usize)> {
        let Range { filename, start } = self.range.as_ref()?;
        Some((filename, start.line as usize))
    }

    /// In one line, which is the same for every instance of a resource. `None` unless it warns of something deprecated.
    pub fn deprecation(&self) -> Option<String> {
        let place = self.place().map(|(file, line)| format!("{file}:{line}: "));
        let words = format!(
            "{}{}: {}",
            place.unwrap_or_default(),
            self.summary,
            self.detail
        );
        let words = Vec::from_iter(without_colour(&words).split_whitespace()).join(" ");
        let said = format!("{} {}", self.summary, self.detail).to_lowercase();
        (!self.is_error() && said.contains("deprecat"))
            .then(|| words.trim_end_matches(':').to_owned())
    }

    pub fn text(&self) -> String {
        let mut lines = vec![format!(
            "{}: {}",
            if self.is_error() { "Error" } else { "Warning" },
            self.summary
        )];
        lines.extend(
            self.address
                .iter()
                .map(|address| format!("  with {address}")),
        );
        if let Some(Range { filename, start }) = &self.range {
            let context = self
                .snippet
                .as_ref()
                .and_then(|snippet| snippet.context.as_ref());
            let context = context
                .map(|block| format!(", in {block}"))
                .unwrap_or_default();
            lines.push(format!("  on {filename} line {}{context}", start.line));
            // A line of a var file is a value, and may be a secret.
            let is_code = filename.ends_with(".tf") || filename.ends_with(".tofu");
            if let Some(Snippet {
                code, start_line, ..
            }) = self.snippet.as_ref().filter(|_| is_code)
            {
                lines.extend(
                    (*start_line..)
                        .zip(code.lines())
                        .map(|(number, line)| format!("  {number:>4}: {line}")),
                );
            }
        }
        let values = self
            .snippet
            .iter()
            .flat_map(|snippet| &snippet.values)
            .flatten();
        lines.extend(values.map(|value| format!("    {} {}", value.traversal, value.statement)));
        lines.push(self.detail.clone());
        without_colour(lines.join("\n").trim_end())
    }
}
