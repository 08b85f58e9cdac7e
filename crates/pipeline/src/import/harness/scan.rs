//! Finds where an expression, or a piece of one, begins and ends.

/// How plangate's formulas begin, and no path does.
pub const OPENINGS: [&str; 5] = ["<+", "\"", "'", "(", "!"];

/// Whether converted text holds a formula.
pub fn has_formula(text: &str) -> bool {
    let mut bodies = text
        .match_indices("<+")
        .map(|(start, _)| &text[start + 2..]);
    bodies.any(|body| OPENINGS.iter().any(|opening| body.starts_with(opening)))
}

/// The length of the expression that `text` starts with, if it is closed on its line.
pub fn length(text: &str) -> Option<usize> {
    let mut depth = 0;
    for (index, byte) in text
        .bytes()
        .enumerate()
        .take(2000)
        .take_while(|(_, byte)| *byte != b'\n')
    {
        match byte {
            b'<' if text[index..].starts_with("<+") => depth += 1,
            b'>' if depth == 1 => return Some(index + 1),
            b'>' => depth -= 1,
            _ => {}
        }
        if depth > 8 {
            break;
        }
    }
    None
}

/// The length of the quoted text, expression or pair of brackets that `text` starts with.
pub fn enclosed_length(text: &str) -> Option<usize> {
    let closing = match text.chars().next()? {
        '<' => return length(text).filter(|_| text.starts_with("<+")),
        '(' => ')',
        '[' => ']',
        quote @ ('"' | '\'') => quote,
        _ => return None,
    };
    let (is_quoted, mut end) = (text.starts_with(closing), 1);
    while let Some(letter) = text.get(end..)?.chars().next() {
        let rest = &text[end..];
        end += match letter {
            _ if letter == closing => return Some(end + 1),
            '\\' => 1 + rest[1..].chars().next()?.len_utf8(),
            '<' if rest.starts_with("<+") => length(rest)?,
            '(' | '[' | '"' | '\'' if !is_quoted => enclosed_length(rest)?,
            _ => letter.len_utf8(),
        };
    }
    None
}

/// The length of the path that `text` starts with, up to any method that is called on it.
pub fn path_length(text: &str) -> usize {
    let (mut end, mut last_dot) = (0, 0);
    while let Some(letter) = text[end..].chars().next() {
        let enclosed = enclosed_length(&text[end..]);
        end += match (letter, enclosed) {
            ('(', Some(length)) if [".get", ".getValue"].contains(&&text[last_dot..end]) => length,
            ('(', _) => return last_dot,
            ('<' | '[', Some(length)) => length,
            ('.', _) => {
                last_dot = end;
                1
            }
            _ if letter.is_alphanumeric() || "_-$".contains(letter) => letter.len_utf8(),
            _ => break,
        };
    }
    end
}
