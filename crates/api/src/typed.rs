//! A run's intent, as a person would type it.

use plangate_base::text::list;
use plangate_run::records::intent::Intent;
use plangate_spec::surgery::Surgery;

/// There are no words for a plain run of a pipeline.
pub fn as_typed(intent: &Intent) -> Vec<String> {
    match intent {
        Intent::Run { options, .. } => {
            let stages = options
                .stages
                .iter()
                .map(|stage| format!("--stage {stage}"));
            let targets = options
                .targets
                .iter()
                .map(|address| format!("--target {address}"));
            let replaced = options
                .replace
                .iter()
                .map(|address| format!("--replace {address}"));
            stages
                .chain(
                    (!options.only.is_empty()).then(|| format!("--only {}", list(&options.only))),
                )
                .chain(targets)
                .chain(replaced)
                .chain(options.supersede.then(|| "--supersede".to_owned()))
                .chain(options.preview.then(|| "--preview".to_owned()))
                .chain(options.downstream.then(|| "--downstream".to_owned()))
                .chain(options.destroy.then(|| "--destroy".to_owned()))
                .chain(options.r#ref.iter().map(|name| format!("--ref {name}")))
                .collect()
        }
        Intent::AdoptAll { .. } => vec!["adopt --all".to_owned()],
        Intent::Rename { provisioner, to } => vec![format!("rename {provisioner} {to}")],
        Intent::Forget { provisioner } => vec![format!("forget {provisioner}")],
        Intent::Surgery {
            provisioner,
            surgery,
        } => vec![match surgery {
            Surgery::Import { address, .. } => format!("import {provisioner} {address}"),
            Surgery::Remove { .. } => format!("state rm {provisioner}"),
            Surgery::Move {
                into: Some(other), ..
            } => format!("state mv {provisioner} --into {other}"),
            Surgery::Move { .. } => format!("state mv {provisioner}"),
            Surgery::Read => format!("state pull {provisioner}"),
        }],
        Intent::CheckDrift { provisioner } => vec![format!("drift check {provisioner}")],
        Intent::RemedyDrift {
            provisioner,
            remedy,
        } => {
            vec![format!(
                "drift {} {provisioner}",
                format!("{remedy:?}").to_lowercase()
            )]
        }
        Intent::Adopt { provisioner, .. } => vec![format!("adopt {provisioner}")],
        Intent::Rollback {
            provisioner,
            pull_request: Some(closed),
            ..
        } => {
            vec![format!("rollback {provisioner}, since {closed} was closed")]
        }
        Intent::Rollback {
            provisioner, to, ..
        } => {
            vec![format!(
                "rollback {provisioner}{}",
                to.map(|to| format!(" --to {to}")).unwrap_or_default()
            )]
        }
        Intent::RollbackRun { run } => vec![format!("rollback --run {run}")],
        Intent::Destroy { provisioner } => vec![format!("destroy {provisioner}")],
        Intent::DestroySeveral { provisioners } => {
            let names = provisioners.iter().map(ToString::to_string);
            ["destroy".to_owned()].into_iter().chain(names).collect()
        }
        Intent::PushFirstStates { .. } => vec!["state push --all".to_owned()],
        Intent::PushState { provisioner, .. } => vec![format!("state push {provisioner}")],
        Intent::RestoreState {
            provisioner,
            version,
        } => {
            vec![format!("state restore {provisioner} --version {version}")]
        }
    }
}
