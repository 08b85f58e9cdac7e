//! The engine's CLI configuration: where providers come from, and the tokens of registries.

use std::{collections::BTreeSet, path::PathBuf};

use plangate_base::text::hcl_string;
use plangate_spec::network::Network;
use serde_json::json;

/// Providers, each as `HOST/NAMESPACE/TYPE`.
pub type Addresses = BTreeSet<String>;

pub struct Settings {
    pub network: Network,
    /// The folder into which the toolchain's providers are linked.
    pub mirror: PathBuf,
    pub public_downloads: bool,
}

/// The engine asks every source that it is offered for a provider's versions, and fails if one does not answer. So a
/// provider that is in neither set needs both the toolchain and its registry.
#[derive(Default)]
pub struct Choice {
    pub only_pushed: Addresses,
    pub only_downloaded: Addresses,
}

impl Settings {
    pub fn can_download(&self, address: &str) -> bool {
        let host = address.split('/').next().unwrap_or_default();
        self.public_downloads || self.network.registries.contains_key(host)
    }

    /// The engine reads this file as HCL 1, which has no templates.
    pub fn file(&self, choice: &Choice) -> String {
        let mut methods = vec![format!(
            "filesystem_mirror {{\npath = {}\nexclude = {}\n}}",
            json!(self.mirror),
            json!(choice.only_downloaded)
        )];
        let (mut not_direct, mut direct) = (choice.only_pushed.clone(), Vec::new());
        let mut tokens = String::new();
        for (host, registry) in &self.network.registries {
            let providers = format!("{host}/*/*");
            if let Some(url) = &registry.mirror {
                methods.push(format!(
                    "network_mirror {{\nurl = {}\ninclude = {}\nexclude = {}\n}}",
                    json!(format!("{}/", url.trim_end_matches('/'))),
                    json!([&providers]),
                    json!(choice.only_pushed)
                ));
                not_direct.insert(providers);
            } else {
                direct.push(providers);
            }
            if let Some(token) = &registry.token {
                tokens += &format!(
                    "credentials {} {{ token = {} }}\n",
                    json!(host),
                    hcl_string(token.expose().trim())
                );
            }
        }
        let exclude = json!(not_direct);
        if self.public_downloads {
            methods.push(format!("direct {{ exclude = {exclude} }}"));
        } else if !direct.is_empty() {
            let include = json!(direct);
            methods.push(format!(
                "direct {{\ninclude = {include}\nexclude = {exclude}\n}}"
            ));
        }
        format!(
            "provider_installation {{\n{}\n}}\n{tokens}",
            methods.join("\n")
        )
    }
}

/// The provider of a path in a mirror. `None` if the engine would refuse its name, and with it the whole file.
pub fn address_of(path: &str) -> Option<String> {
    let [host, namespace, kind] = *path.split('/').collect::<Vec<_>>().first_chunk()?;
    let is_word =
        |word: &str| !word.is_empty() && word.chars().all(|letter| letter.is_ascii_alphanumeric());
    let is_name = |name: &str| name.split('-').all(is_word);
    let is_valid = host.split(['.', ':']).chain([namespace, kind]).all(is_name);
    is_valid.then(|| format!("{host}/{namespace}/{kind}"))
}

/// Whether the engine's `errors` speak of a provider. They have its name in lower case, and may leave out the engine's own registry.
pub fn is_named(address: &str, errors: &str) -> bool {
    let address = address.to_lowercase();
    let short = address.split_once('/').map(|(_, rest)| rest);
    let mut words = errors
        .split([' ', '\n', '"', ',', '(', ')'])
        .map(|word| word.trim_end_matches([':', '.']));
    words.any(|word| word == address || Some(word) == short)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_names_a_provider_with_or_without_its_host_but_not_by_a_longer_name() {
        let address = address_of("registry.opentofu.org/HashiCorp/aws/6.0.0/linux_amd64").unwrap();
        for errors in [
            "versions for provider hashicorp/aws: locked",
            "provider registry.opentofu.org/hashicorp/aws was not found",
        ] {
            assert!(is_named(&address, errors), "{errors}");
        }
        assert!(!is_named(&address, "provider hashicorp/awscc: locked"));
        assert!(!is_named(
            &address,
            "provider example.com/hashicorp/aws: locked"
        ));
        assert_eq!(
            address_of("example.com/acme/old_one/1.0.0/linux_amd64"),
            None
        );
    }
}
