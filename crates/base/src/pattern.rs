//! Patterns with `*`.

use globset::{Glob, GlobBuilder, GlobSet};

use crate::{Code, Failure};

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

/// Patterns for paths, in which `*` stays within one name and `**` stands for any number of folders.
pub struct PathPatterns(GlobSet);

impl PathPatterns {
    pub fn new(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, Failure> {
        let globs = patterns.into_iter().map(|pattern| glob(pattern.as_ref()));
        let set = globs.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new);
        set.map(Self).map_err(|error| {
            Failure::new(
                Code::InvalidPipeline,
                format!("the patterns for paths cannot be used: {error}"),
                "give fewer or shorter ones",
            )
        })
    }

    /// Whether any of them fits.
    pub fn fit(&self, path: &str) -> bool {
        self.0.is_match(with_end_mark(path))
    }
}

/// Only `*` is special, so that a folder may have brackets or braces in its name.
fn glob(pattern: &str) -> Result<Glob, globset::Error> {
    let pieces: Vec<String> = pattern.split('*').map(globset::escape).collect();
    GlobBuilder::new(&with_end_mark(&pieces.join("*")))
        .literal_separator(true)
        .backslash_escape(false)
        .build()
}

/// The path with one more name after it. To globset, `a/**` does not take in `a` itself, but `a/**/end` does take in `a/end`.
fn with_end_mark(path: &str) -> String {
    let names = path.split('/').filter(|name| !["", "."].contains(name));
    Vec::from_iter(names.chain(["end"])).join("/")
}

/// Whether `inner` is the folder `outer`, or lies beneath it. The top is the empty path.
pub fn holds(outer: &str, inner: &str) -> bool {
    let rest = inner.strip_prefix(outer);
    outer.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fits_path(pattern: &str, path: &str) -> bool {
        PathPatterns::new([pattern]).unwrap().fit(path)
    }

    #[test]
    fn nothing_but_a_star_is_special() {
        for name in ["[prod]", "{a,b}", "what?", "back\\slash", "!not"] {
            assert!(fits_path(name, name), "{name}");
        }
        assert!(!fits_path("[ab]", "a") && !fits_path("?", "a") && !fits_path("{a,b}", "a"));
    }

    #[test]
    fn one_star_stays_in_its_folder_and_two_cross_any_number() {
        assert!(fits_path("./stacks/*", "stacks/app"));
        assert!(!fits_path("stacks/*", "stacks/app/modules"));
        assert!(fits_path("**/prod", "prod") && fits_path("**/prod", "a/b/prod"));
        assert!(fits_path("a/**", "a") && fits_path("a/**", "a/b/c") && !fits_path("a/**", "ab"));
        assert!(fits_path("**", "") && fits_path("**/**", "a") && !fits_path("a**b", "a/b"));
        assert!(fits_path(".", "") && !fits_path("*", ""));
    }
}
