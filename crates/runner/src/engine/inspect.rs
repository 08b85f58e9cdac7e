//! The built-in checks that read the source. They come after `init`, which runs none of it, and before `plan`, which does.

use std::path::Path;

use anyhow::Result;
use plangate_plan::checks::{self, Checks, Finding, Level};
use plangate_scan::configuration::{Block, Module, normalize};

use crate::engine::Engine;

/// The data sources, ephemeral resources and actions that run a program.
const COMMANDS: [&str; 2] = ["external", "local_command"];

/// Fails if a check denies. `modules` has the root module first.
pub async fn run(
    engine: &Engine,
    source: &Path,
    modules: &[(String, Module)],
    levels: &Checks,
) -> Result<Vec<Finding>> {
    let name = |path: &Path| {
        normalize(path)
            .strip_prefix(source)
            .unwrap_or(path)
            .display()
            .to_string()
    };
    let mut files: Vec<_> = modules
        .iter()
        .flat_map(|(_, module)| &module.files)
        .map(|file| (name(&file.path), file))
        .collect();
    files.sort_by(|one, other| one.0.cmp(&other.0));
    files.dedup_by(|one, other| one.0 == other.0);

    let mut findings = Vec::new();
    for (path, file) in &files {
        let Some(blocks) = &file.blocks else {
            let level = levels.provisioner_blocks.max(levels.external_data);
            findings.extend(level.finding(
                "provisioner_blocks",
                format!("{path}: the file cannot be read for checking"),
            ));
            continue;
        };
        let at = |block: &Block| {
            block
                .line
                .map_or(path.clone(), |line| format!("{path}:{line}"))
        };
        for block in blocks
            .iter()
            .filter(|block| ["resource", "removed"].contains(&block.kind.as_str()))
            .flat_map(|block| block.nested("provisioner"))
        {
            let message = format!(
                "{}: provisioner \"{}\": {}",
                at(block),
                block.label(0),
                alternative(block)
            );
            findings.extend(
                levels
                    .provisioner_blocks
                    .finding("provisioner_blocks", message),
            );
        }
        for block in blocks
            .iter()
            .filter(|block| block.kind == "action" && COMMANDS.contains(&block.label(0)))
        {
            let message = format!(
                "{}: action \"{}\" runs a program during the apply; use a script step after it",
                at(block),
                block.label(0)
            );
            findings.extend(
                levels
                    .provisioner_blocks
                    .finding("provisioner_blocks", message),
            );
        }
        let data = blocks.iter().flat_map(|block| {
            block
                .nested("data")
                .filter(|_| block.kind == "check")
                .chain(
                    ["data", "ephemeral"]
                        .contains(&block.kind.as_str())
                        .then_some(block),
                )
        });
        for block in data.filter(|block| COMMANDS.contains(&block.label(0))) {
            let message = format!(
                "{}: {} \"{}\" runs a program at plan time, before any approval; pass the value in from a script step",
                at(block),
                block.kind,
                block.label(0)
            );
            findings.extend(levels.external_data.finding("external_data", message));
        }
    }
    if levels.fmt != Level::Off {
        // Others' modules, and what plangate writes, are not the author's to format.
        let own = files.iter().filter(|(path, file)| {
            !file.is_json() && !path.contains(".terraform/") && !path.contains("plangate_")
        });
        let untidy = engine
            .unformatted(own.map(|(_, file)| normalize(&file.path)).collect())
            .await?;
        findings.extend(untidy.iter().filter_map(|path| {
            levels.fmt.finding(
                "fmt",
                format!(
                    "{}: run `{} fmt`",
                    name(path),
                    engine.release.name.program()
                ),
            )
        }));
    }
    let findings = checks::abridge(findings);
    checks::denial(&findings, "plan").map_or(Ok(findings), |denial| Err(denial.into()))
}

fn alternative(provisioner: &Block) -> &'static str {
    match provisioner.label(0) {
        _ if provisioner.get("when") == "destroy" => {
            "at destroy time it runs only while its block is still there; use a script step before the destroy"
        }
        "local-exec" => "no plan shows what it does; use a script step after the apply",
        "remote-exec" => {
            "no plan shows what it does; use user data, a built image or a deploy step"
        }
        "file" => "no plan shows what it does; use user data or an object store",
        _ => "no plan shows what it does; use a provider's resource",
    }
}
