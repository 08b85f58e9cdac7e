//! Whether a job needs git's archive, which also has ssh and the utilities. A cold runner spends longer on it than on a small plan.
//!
//! A job goes without it only if nothing in it can start a program. Whatever is not known here counts as able to.

use plangate_scan::configuration::{Block, File, Module};
use plangate_spec::{Access, Inputs, Source, ValuesFile, network::Network};

use super::toolchain::provider_type;

/// Providers that start no program, unless an AWS profile names one.
const SELF_CONTAINED: [&str; 7] = [
    "archive",
    "aws",
    "null",
    "random",
    "terraform",
    "time",
    "tls",
];

/// For the job's own steps, or for what it is told to run beside the engine.
pub fn git_for_job(inputs: &Inputs, network: &Network) -> bool {
    let has_more_than_a_role =
        |access: &Access| !access.env.is_empty() || !access.federation.is_empty();
    !inputs.hooks.is_empty()
        || !inputs.tools.is_empty()
        || !inputs.env.is_empty()
        || has_more_than_a_role(&inputs.plan)
        || has_more_than_a_role(&inputs.apply)
        // The archive has the usual authorities, to which these are added.
        || !network.ca_bundle.is_empty()
}

/// For fetching its sources, which only a plan does.
pub fn git_for_sources(inputs: &Inputs) -> bool {
    let is_git = |source: &Source| matches!(source, Source::Git { .. });
    let mut files = inputs.var_files.iter().chain(&inputs.backend_files);
    is_git(&inputs.source)
        || files.any(|file| matches!(file, ValuesFile::Remote { source, .. } if is_git(source)))
}

/// For the engine, with a root module and the local modules that it calls.
pub fn git_for_modules(modules: &[Module]) -> bool {
    modules.iter().any(|module| {
        let mut blocks = module
            .files
            .iter()
            .flat_map(|file| file.blocks.iter().flatten());
        !module.is_readable()
            // A nested block cannot be told from an attribute there.
            || module.files.iter().any(File::is_json)
            || module.local_sources().count() != module.blocks("module").count()
            || module.backend().is_some_and(|kind| !["s3", "local"].contains(&kind))
            || module.provider_types().any(|kind| !SELF_CONTAINED.contains(&kind))
            || module.remote_states().next().is_some()
            || blocks.any(may_start_a_program)
    })
}

/// For the providers that `init` has installed, by their paths. The state may need one that the modules no longer name.
pub fn git_for_providers(paths: &[String]) -> bool {
    paths
        .iter()
        .any(|path| !SELF_CONTAINED.contains(&provider_type(path)))
}

fn may_start_a_program(block: &Block) -> bool {
    let names_profiles = |name: &String| {
        name.starts_with("shared_config_file") || name.starts_with("shared_credentials_file")
    };
    // A `check` may have a data source of any provider.
    ["provisioner", "action", "encryption", "check"].contains(&block.kind.as_str())
        || block.expressions.keys().any(names_profiles)
        || block.blocks.iter().any(may_start_a_program)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use plangate_scan::configuration::Dialect;

    use super::*;

    fn needs_git(name: &str, inner: &str) -> bool {
        let top = tempfile::tempdir().unwrap();
        fs::create_dir(top.path().join("inner")).unwrap();
        let root = "terraform {\n backend \"s3\" {}\n}\nmodule \"m\" { source = \"./inner\" }";
        fs::write(top.path().join("main.tf"), root).unwrap();
        fs::write(top.path().join("inner").join(name), inner).unwrap();
        git_for_modules(&Module::read_with_locals(top.path(), Dialect::Tofu).unwrap())
    }

    #[test]
    fn only_modules_that_can_start_no_program_go_without_git() {
        assert!(!needs_git("main.tf", "resource \"aws_sqs_queue\" \"x\" {}"));
        assert!(needs_git("main.tf.json", "{}"));
        for inner in [
            "resource \"terraform_data\" \"x\" {\n provisioner \"local-exec\" {}\n}",
            "removed {\n provisioner \"local-exec\" {}\n}",
            "check \"x\" {\n data \"external\" \"x\" {}\n}",
            "data \"external\" \"x\" {}",
            "action \"local_command\" \"x\" {}",
            "module \"x\" { source = \"terraform-aws-modules/vpc/aws\" }",
            "module \"x\" { source = var.source }",
            "provider \"aws\" { shared_config_files = [var.file] }",
            "terraform {\n encryption {}\n}",
            "resource {",
        ] {
            assert!(needs_git("main.tf", inner), "{inner}");
        }
    }
}
