//! Others' text, made so that it can hide nothing around it. Every destination goes through here, and the page's
//! `dom.js` does the same in the browser.

const ESCAPE: char = '\u{1b}';

/// Whether it can move a terminal's cursor, or reorder or break the line that it stands in.
pub fn is_control(character: char) -> bool {
    let is_bidi = matches!(
        character,
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
    );
    let is_separator = matches!(character, '\u{2028}' | '\u{2029}');
    is_bidi || is_separator || character.is_control() && !matches!(character, '\n' | '\t')
}

/// `text` with each such character as an escape, like `\r` or `\u{1b}`.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match is_control(character) {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    shown
}

/// The pieces of `text`, each with the code that sets a colour after it, if there is one.
pub fn between_colours(text: &str) -> Vec<(&str, &str)> {
    let mut pieces = Vec::new();
    let mut start = 0;
    for (at, _) in text.match_indices(ESCAPE) {
        let Some(rest) = text[at + 1..].strip_prefix('[') else {
            continue;
        };
        let after_numbers =
            rest.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == ';');
        if let Some(after) = after_numbers.strip_prefix('m') {
            let end = text.len() - after.len();
            pieces.push((&text[start..at], &text[at..end]));
            start = end;
        }
    }
    pieces.push((&text[start..], ""));
    pieces
}

/// For what a program has printed. Nothing else is taken out.
pub fn without_colours(text: &str) -> String {
    between_colours(text)
        .into_iter()
        .map(|(piece, _)| piece)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_lost_and_nothing_is_left_that_a_terminal_obeys() {
        assert_eq!(
            visible("a\u{1b}]b\r\n\tc\u{9b}2J\u{202e}d\u{7f}é"),
            "a\\u{1b}]b\\r\n\tc\\u{9b}2J\\u{202e}d\\u{7f}é"
        );
    }

    #[test]
    fn only_a_whole_colour_code_is_taken_out() {
        let text = "\u{1b}[1;31mred\u{1b}[m \u{1b}]title \u{1b}[2J \u{1b}[31";
        assert_eq!(
            without_colours(text),
            "red \u{1b}]title \u{1b}[2J \u{1b}[31"
        );
    }
}
