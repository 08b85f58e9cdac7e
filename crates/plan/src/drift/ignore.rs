//! The patterns of `drift.ignore` and of waivers: `ADDRESS[.PATH]`, in which `*` matches any text.

use plangate_base::{ids::is_name, pattern::fits, text::shorten};
use serde::{Deserialize, Serialize};

use super::{DriftClass, DriftDifference};
use crate::address::without_keys;

const LONGEST: usize = 300;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ignored {
    pattern: String,
    pub class: DriftClass,
}

/// `tags["Name"]` as `tags.Name`.
fn dotted(text: &str) -> String {
    let mut pieces = text.split("[\"");
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        plain += &match piece.split_once("\"]") {
            Some((key, rest)) if is_name(key) => format!(".{key}{rest}"),
            _ => format!("[\"{piece}"),
        };
    }
    plain
}

/// Such as `aws_instance.web.tags.Name`.
pub fn place(address: &str, path: &str) -> String {
    match path.is_empty() || path.starts_with('[') {
        true => format!("{address}{path}"),
        false => format!("{address}.{path}"),
    }
}

impl Ignored {
    pub fn new(pattern: &str, class: DriftClass) -> Self {
        Self {
            pattern: dotted(pattern),
            class,
        }
    }

    /// Why it could match nothing, if so.
    pub fn check(pattern: &str) -> Result<(), String> {
        let has_shape = pattern.contains(['.', '*'])
            && !pattern.ends_with('.')
            && !pattern.contains(char::is_control)
            && !without_keys(pattern).contains([' ', ',', '"']);
        match has_shape && pattern.len() <= LONGEST {
            true => Ok(()),
            false => Err(format!(
                "`{}` is not an address of up to {LONGEST} bytes, with or without an attribute",
                shorten(pattern, LONGEST)
            )),
        }
    }

    /// A pattern covers all that is beneath it, and every instance or item whose key it leaves out.
    pub fn covers(&self, address: &str, path: &str) -> bool {
        // The aws provider repeats each tag in `tags_all`.
        let path = match path.strip_prefix("tags_all") {
            Some(rest) if !self.pattern.contains("tags_all") => format!("tags{rest}"),
            _ => path.to_owned(),
        };
        let addresses = [address.to_owned(), without_keys(address)];
        let paths = [without_keys(&path), path];
        let mut spellings = (addresses.iter())
            .flat_map(|address| paths.iter().map(|path| dotted(&place(address, path))));
        let patterns = ["", ".*", "[*"].map(|beneath| format!("{}{beneath}", self.pattern));
        spellings.any(|spelling| patterns.iter().any(|pattern| fits(pattern, &spelling)))
    }

    pub fn covers_all_of(&self, DriftDifference { address, paths, .. }: &DriftDifference) -> bool {
        match paths.is_empty() {
            true => self.covers(address, ""),
            false => paths.iter().all(|path| self.covers(address, path)),
        }
    }

    pub fn covers_any_of(&self, difference: &DriftDifference) -> bool {
        let DriftDifference { address, paths, .. } = difference;
        self.covers(address, "") || paths.iter().any(|path| self.covers(address, path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_what_is_beneath_it_and_the_keys_that_it_leaves_out() {
        let covers = |pattern: &str, path: &str| {
            Ignored::check(pattern).unwrap();
            Ignored::new(pattern, DriftClass::Ignored)
                .covers(r#"module.app["eu"].asg.web[0]"#, path)
        };
        for (pattern, path) in [
            ("module.app", "size"),
            ("module.app.asg.web", ""),
            (r#"module.app["eu"].asg.web[0].size"#, "size"),
            ("module.app.asg.web.scaling", "scaling[0].desired"),
            (
                "module.app.asg.web.scaling[0].desired",
                "scaling[0].desired",
            ),
            ("module.app.asg.web.scaling.desired", "scaling[0].desired"),
            (r#"*.tags["Owner"]"#, "tags_all.Owner"),
            (r#"*.tags["cost centre"]"#, r#"tags["cost centre"]"#),
        ] {
            assert!(covers(pattern, path), "{pattern} {path}");
        }
        for (pattern, path) in [
            ("module.ap", "size"),
            (r#"module.app["us"]"#, "size"),
            ("module.app.asg.web.size", "size_limit"),
            ("module.app.asg.web.size", ""),
            ("*.tags.Owner", "tags"),
        ] {
            assert!(!covers(pattern, path), "{pattern} {path}");
        }
        for wrong in ["", "web", "a.b, a.c", "a.b.", "a.b\n"] {
            assert!(Ignored::check(wrong).is_err(), "{wrong}");
        }
    }
}
