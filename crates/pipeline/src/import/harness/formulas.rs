//! Expressions that compute. They become plangate's formulas, which differ only in having each path in its own `<+ >`.

use super::{
    converter::{At, Converter},
    expressions::Language,
    node::Node,
    scan::{OPENINGS, enclosed_length, length, path_length},
};

const WORDS: [(&str, &str); 7] = [
    ("true", "true"),
    ("false", "false"),
    ("eq", "=="),
    ("ne", "!="),
    ("and", "&&"),
    ("or", "||"),
    ("not", "!"),
];
const SUPPORTED: &str = "an expression may have `?:`, `+`, `==`, `!=`, `&&`, `||`, `!` and the methods of text; compute anything else in a script";

/// A converted reference may have turned out to be a plain name.
fn operand(converted: String) -> String {
    let is_number = serde_json::from_str::<u64>(&converted).is_ok();
    if is_number || length(&converted) == Some(converted.len()) && converted.starts_with("<+") {
        converted
    } else {
        format!("\"{converted}\"")
    }
}

impl Converter<'_> {
    /// The error is a hint.
    pub fn formula(&mut self, node: &Node<'_>, body: &str, at: At) -> Result<String, String> {
        let (mut formula, mut rest) = (String::new(), body.trim());
        while let Some(first) = rest.chars().next() {
            let word_end = |from: usize| {
                rest[from..]
                    .find(|letter: char| !letter.is_alphanumeric())
                    .map_or(rest.len(), |end| from + end)
            };
            let end = match first {
                '<' | '"' | '\'' => enclosed_length(rest).ok_or(SUPPORTED)?,
                '.' | '0'..='9' => word_end(1),
                _ if first.is_alphabetic() || first == '_' => {
                    match WORDS.iter().any(|(word, _)| *word == &rest[..word_end(0)]) {
                        true => word_end(0),
                        false => path_length(rest),
                    }
                }
                _ if "?:+-!=&|()[], \t\n".contains(first) => 1,
                _ => return Err(SUPPORTED.to_owned()),
            };
            let (piece, after) = rest.split_at(end);
            formula += &match first {
                '<' => operand(self.expression(node, piece, at)),
                '"' | '\'' => self.translate(node, piece, Language::Plain, at),
                _ if !first.is_alphabetic() && first != '_' => piece.to_owned(),
                _ if let Some((_, ours)) = WORDS.iter().find(|(word, _)| *word == piece) => {
                    (*ours).to_owned()
                }
                // Not a path, but a function, `null`, or an operator that is a word.
                _ if !piece.contains('.') && !piece.starts_with("INFRA_KEY") => {
                    return Err(SUPPORTED.to_owned());
                }
                _ => operand(self.expression(node, &format!("<+{piece}>"), at)),
            };
            rest = after;
        }
        Ok(
            match OPENINGS.iter().any(|opening| formula.starts_with(opening)) {
                true => format!("<+{formula}>"),
                false => format!("<+({formula})>"),
            },
        )
    }
}
