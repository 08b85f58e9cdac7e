//! Ranges of versions, written as the engines' constraints are.

use std::str::FromStr;

use semver::{Prerelease, Version, VersionReq};

/// Such as `5`, `5.1.0`, `~> 5.1` or `>= 5, < 6, != 5.3.0`. A text that is no range, such as a branch, stands for itself.
#[derive(Debug)]
pub struct VersionRange {
    text: String,
    /// Each with whether a version must fit it, or must not. `None` if the text is no range.
    terms: Option<Vec<(VersionReq, bool)>>,
}

fn term(text: &str) -> Option<(VersionReq, bool)> {
    let (operator, number) = text
        .trim()
        .split_at(text.trim().find(|c: char| c.is_alphanumeric())?);
    let number = number
        .trim_start_matches('v')
        .trim_end_matches(".x")
        .trim_end_matches(".*");
    let requirement = match (operator.trim(), &Vec::from_iter(number.split('.'))[..]) {
        ("" | "=" | "!=", _) => format!("={number}"),
        // Only the last number that is written may grow.
        ("~>", [major] | [major, _]) => format!(">={number}, <={major}"),
        ("~>", _) => format!("~{number}"),
        (operator, _) => format!("{operator}{number}"),
    };
    Some((requirement.parse().ok()?, operator.trim() != "!="))
}

impl FromStr for VersionRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let terms: Option<Vec<_>> = text.split(',').map(term).collect();
        if terms.is_none()
            && (text.is_empty() || text.contains(['<', '>', '=', '~', '^', ',', ' ']))
        {
            return Err(format!("`{text}` is not a range of versions"));
        }
        Ok(Self {
            text: text.to_owned(),
            terms,
        })
    }
}

impl VersionRange {
    /// A prerelease counts as its release.
    pub fn contains(&self, version: &str) -> bool {
        let number = version.trim_start_matches('v');
        let parsed = ["", ".0", ".0.0"]
            .iter()
            .find_map(|rest| Version::parse(&format!("{number}{rest}")).ok());
        let fits = |(terms, mut parsed): (&Vec<(VersionReq, bool)>, Version)| {
            parsed.pre = Prerelease::EMPTY;
            terms
                .iter()
                .all(|(term, must)| term.matches(&parsed) == *must)
        };
        self.text == version || self.terms.as_ref().zip(parsed).is_some_and(fits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_means_what_it_does_to_the_engines_and_a_bare_number_takes_in_all_that_start_so() {
        let all = [
            "4.9.0",
            "5.0.0",
            "v5.1",
            "5.1.3-rc1",
            "5.2.0",
            "6.0.0",
            "main",
        ];
        for (range, expected) in [
            ("5", "5.0.0 v5.1 5.1.3-rc1 5.2.0"),
            ("5.1.x", "v5.1 5.1.3-rc1"),
            ("v5.2.0", "5.2.0"),
            ("<5", "4.9.0"),
            ("~> 5.1", "v5.1 5.1.3-rc1 5.2.0"),
            ("~> 5.1.1", "5.1.3-rc1"),
            (">= 5, < 6, != 5.1", "5.0.0 5.2.0"),
            ("main", "main"),
        ] {
            let parsed: VersionRange = range.parse().unwrap();
            let found = Vec::from_iter(all.into_iter().filter(|version| parsed.contains(version)));
            assert_eq!(found.join(" "), expected, "{range}");
        }
        for wrong in ["", ">", "=> 5", "< five"] {
            assert!(wrong.parse::<VersionRange>().is_err(), "{wrong}");
        }
    }
}
