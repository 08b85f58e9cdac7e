//! Patterns with `*`.

/// Whether `text` fits `pattern`, in which `*` stands for any run of characters.
pub fn fits(pattern: &str, text: &str) -> bool {
    let mut pieces = pattern.split('*');
    let Some(mut rest) = text.strip_prefix(pieces.next().unwrap_or_default()) else {
        return false;
    };
    let Some(last) = pieces.next_back() else {
        return rest.is_empty();
    };
    for piece in pieces {
        match rest.split_once(piece) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    rest.ends_with(last)
}

/// Whether `path` fits `pattern`, in which `*` stays within one name and `**` stands for any number of folders.
pub fn fits_path(pattern: &str, path: &str) -> bool {
    let names: Vec<&str> = segments(path).collect();
    // For each count of names, whether the pattern so far can take up that many.
    let mut taken = vec![false; names.len() + 1];
    taken[0] = true;
    for part in segments(pattern) {
        let before = std::mem::replace(&mut taken, vec![false; names.len() + 1]);
        for count in 0..=names.len() {
            taken[count] = match part {
                "**" => before[count] || count > 0 && taken[count - 1],
                _ => count > 0 && before[count - 1] && fits(part, names[count - 1]),
            };
        }
    }
    taken[names.len()]
}

fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|name| !["", "."].contains(name))
}

/// Whether `inner` is the folder `outer`, or lies beneath it. The top is the empty path.
pub fn holds(outer: &str, inner: &str) -> bool {
    let rest = inner.strip_prefix(outer);
    outer.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_star_stays_in_its_folder_and_two_cross_any_number() {
        assert!(fits_path("./stacks/*", "stacks/app"));
        assert!(!fits_path("stacks/*", "stacks/app/modules"));
        assert!(fits_path("**/prod", "prod") && fits_path("**/prod", "a/b/prod"));
        assert!(fits_path(".", "") && !fits_path("*", ""));
    }
}
