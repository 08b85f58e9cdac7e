//! The engine's CLI configuration: where providers come from, and the tokens of registries.

use std::path::Path;

use plangate_base::text::hcl_string;
use plangate_spec::network::Network;
use serde_json::json;

/// The engine reads this file as HCL 1, which has no templates.
pub fn write(network: &Network, toolchain: &Path, public_downloads: bool) -> String {
    let mut methods = vec![format!(
        "filesystem_mirror {{ path = {} }}",
        json!(toolchain)
    )];
    let (mut mirrored, mut direct, mut tokens) = (Vec::new(), Vec::new(), String::new());
    for (host, registry) in &network.registries {
        let providers = format!("{host}/*/*");
        if let Some(url) = &registry.mirror {
            let url = format!("{}/", url.trim_end_matches('/'));
            methods.push(format!(
                "network_mirror {{\nurl = {}\ninclude = {}\n}}",
                json!(url),
                json!([providers])
            ));
        }
        if registry.mirror.is_some() {
            &mut mirrored
        } else {
            &mut direct
        }
        .push(providers);
        if let Some(token) = &registry.token {
            tokens += &format!(
                "credentials {} {{ token = {} }}\n",
                json!(host),
                hcl_string(token.expose().trim())
            );
        }
    }
    if public_downloads {
        methods.push(format!("direct {{ exclude = {} }}", json!(mirrored)));
    } else if !direct.is_empty() {
        methods.push(format!("direct {{ include = {} }}", json!(direct)));
    }
    format!(
        "provider_installation {{\n{}\n}}\n{tokens}",
        methods.join("\n")
    )
}
