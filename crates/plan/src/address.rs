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

/// For an address without instance keys.
pub fn is_data_source(address: &str) -> bool {
    let mut firsts_of_pairs = address.split('.').step_by(2);
    firsts_of_pairs.find(|name| *name != "module") == Some("data")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_that_is_named_data_has_resources_like_any_other() {
        assert!(is_data_source("data.a.b") && is_data_source("module.data.data.a.b"));
        assert!(!is_data_source("module.data.a.b") && !is_data_source("a.data"));
    }
}
