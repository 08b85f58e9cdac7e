//! Changes to a state or to an identifier that leave the infrastructure as it is.

use plangate_base::{Code, Failure, ProvisionerId};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const MOST_ADDRESSES: usize = 100;

/// What a person asks for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Surgery {
    Import {
        address: String,
        id: String,
    },
    Remove {
        addresses: Vec<String>,
    },
    Move {
        from: String,
        to: String,
        /// The provisioner that is to have it, if another.
        #[serde(default)]
        into: Option<ProvisionerId>,
    },
    /// Changes nothing: it fetches the state from the configuration's own backend.
    Read,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IdentifierChange {
    Rename {
        from: ProvisionerId,
        to: ProvisionerId,
    },
    Forget(ProvisionerId),
}

/// Whether it is made of names, with dots between them and keys in brackets. Nothing else can stand in HCL as it is.
pub(crate) fn is_address(text: &str) -> bool {
    let step = r#"[^\x00-\x2f\x3a-\x40\x5b-\x5e\x60\x7b-\x7f][^\x00-\x2c./\x3a-\x40\x5b-\x5e\x60\x7b-\x7f]*(\[(\d+|"([^"\\\x00-\x1f]|\\["\\nrtu])*")\])?"#;
    let is_plain = |address: regex_lite::Regex| address.is_match(text);
    let has_template = ["${", "%{"]
        .iter()
        .any(|start| text.replace("$${", "").replace("%%{", "").contains(start));
    text.len() <= 500
        && !has_template
        && regex_lite::Regex::new(&format!(r"^{step}(\.{step})+$")).is_ok_and(is_plain)
}

impl Surgery {
    pub fn check(&self) -> Result<(), Failure> {
        let addresses: Vec<&String> = match self {
            Self::Import { address, .. } => vec![address],
            Self::Remove { addresses } => addresses.iter().collect(),
            Self::Move { from, to, .. } => vec![from, to],
            Self::Read => return Ok(()),
        };
        let refuse =
            |message: String, hint: &str| Err(Failure::new(Code::InvalidRequest, message, hint));
        if !(1..=MOST_ADDRESSES).contains(&addresses.len()) {
            return refuse(
                format!("give 1 to {MOST_ADDRESSES} addresses"),
                "name a module to take all that it holds",
            );
        }
        if matches!(self, Self::Import { id, .. } if !(1..=4096).contains(&id.len())) {
            return refuse(
                "an object's id has 1 to 4,096 characters".to_owned(),
                "the provider's documentation gives its form",
            );
        }
        match addresses.into_iter().find(|address| !is_address(address)) {
            Some(wrong) => refuse(
                format!("{wrong:?} is not an address"),
                "write it as `plangate state list` does, in single quotes for the shell",
            ),
            None => Ok(()),
        }
    }

    /// Whether its plan is a new state file, and not a plan of the engine's.
    pub fn edits_the_file(&self) -> bool {
        !matches!(self, Self::Import { .. })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_can_hold_neither_a_flag_nor_more_hcl() {
        for address in [
            "a.b",
            "module.é-1[0].aws_x.y[\"k \\\" ]\"]",
            "module.m",
            "a.b[\"$${x}\"]",
        ] {
            assert!(is_address(address), "{address}");
        }
        for text in [
            "",
            "a",
            "-state=x.y",
            "a.b\nid = 1",
            "a.b }",
            "a.b[\"${file(\"x\")}\"]",
            "a.b[x]",
        ] {
            assert!(!is_address(text), "{text}");
        }
    }
}
