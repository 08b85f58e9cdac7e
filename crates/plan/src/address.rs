//! Resource addresses.

/// `module.a["x"].b.c[0]` as `module.a.b.c`.
pub fn without_keys(address: &str) -> String {
    let (mut plain, mut in_key, mut in_text, mut escaped) = (String::new(), false, false, false);
    for character in address.chars() {
        match character {
            _ if escaped => escaped = false,
            '\\' if in_text => escaped = true,
            '"' if in_key => in_text = !in_text,
            '[' if !in_text => in_key = true,
            ']' if !in_text => in_key = false,
            _ if !in_key => plain.push(character),
            _ => {}
        }
    }
    plain
}
