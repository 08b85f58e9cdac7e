//! Reads the reports that hooks leave in `$PLANGATE_FINDINGS`.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use percent_encoding::percent_decode_str;
use plangate_base::{Code, Failure, text::shorten, utf8};
use plangate_plan::{
    checks::{Level, ToolLevels},
    reports::{Cost, Scan, ToolFinding},
};
use plangate_scan::configuration::normalize;
use walkdir::WalkDir;

use crate::{engine::Engine, sandbox::Folders, session::job::Job};

/// Of all the reports together.
const MOST_BYTES: u64 = 64 << 20;

#[derive(Default)]
pub struct Reports {
    pub scanners: BTreeSet<String>,
    pub findings: Vec<ToolFinding>,
    pub cost: Option<Cost>,
}

pub fn folder(folders: &Folders) -> PathBuf {
    folders.private("findings")
}

fn is_sarif(file: &Path) -> bool {
    let name = file.to_string_lossy();
    name.ends_with(".sarif") || name.ends_with(".sarif.json")
}

fn is_cost(file: &Path) -> bool {
    file.to_string_lossy().ends_with("infracost.json")
}

fn unusable(message: String) -> Failure {
    let hint =
        "have the hook write only the tool's report there, as NAME.sarif or NAME.infracost.json";
    Failure::new(Code::HookFailed, message, hint)
}

/// In the order of their names. A link is not followed.
fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .flatten();
    let mut files = Vec::new();
    let mut bytes = 0;
    for entry in entries.filter(|entry| entry.file_type().is_file()) {
        if is_sarif(entry.path()) || is_cost(entry.path()) {
            bytes += entry.metadata()?.len();
            files.push(entry.into_path());
        }
    }
    if bytes > MOST_BYTES {
        return Err(unusable("the hooks' reports are over 64 MiB".to_owned()).into());
    }
    Ok(files)
}

fn read_text(file: &Path) -> Result<String, String> {
    let bytes = fs::read(file).map_err(|error| error.to_string())?;
    let text = utf8::decode("it", &bytes).map_err(|error| error.to_string())?;
    Ok(text.to_owned())
}

/// The scanners' reports that have at least one finding.
pub fn with_findings(folders: &Folders) -> Result<BTreeSet<PathBuf>> {
    let has_findings = |file: &PathBuf| {
        let scan = read_text(file).and_then(|text| Scan::read(&text));
        scan.is_ok_and(|scan| !scan.findings.is_empty())
    };
    let scans = files(&folder(folders))?
        .into_iter()
        .filter(|file| is_sarif(file));
    Ok(scans.filter(has_findings).collect())
}

/// The path from `top` of the file that a scanner in `module` calls `uri`. Checkov drops a leading `../`, so the
/// folders above are tried too.
fn locate(uri: &str, module: &Path, top: &Path) -> String {
    let written = uri.strip_prefix("file://").unwrap_or(uri);
    let decoded = percent_decode_str(written).decode_utf8_lossy();
    let folders = module
        .ancestors()
        .take_while(|folder| folder.starts_with(top));
    let mut candidates =
        folders.flat_map(|folder| [&*decoded, written].map(|name| normalize(&folder.join(name))));
    let found = candidates.find(|file| file.starts_with(top) && file.exists());
    let relative = found.as_ref().and_then(|file| file.strip_prefix(top).ok());
    relative.map_or(decoded.to_string(), |path| path.display().to_string())
}

impl Reports {
    pub fn read(job: &Job, engine: &Engine, levels: &ToolLevels) -> Result<Self> {
        let mut reports = Self::default();
        for file in files(&folder(&engine.folders))? {
            reports.add(&file).map_err(|cause| {
                let name = file.file_name().unwrap_or_default().display();
                unusable(
                    job.log
                        .redact(&format!("the report {name} cannot be used: {cause}")),
                )
            })?;
        }
        reports
            .findings
            .retain(|finding| levels.of(&finding.tool) != Level::Off);

        // A scanner quotes what it reads, which may be the plan with its secrets.
        let shown = |text: &str, most: usize| shorten(&job.log.redact(text), most);
        let top = engine.folders.source();
        for finding in &mut reports.findings {
            let file = finding
                .file
                .as_ref()
                .map(|uri| locate(uri, &engine.module, &top));
            *finding = ToolFinding {
                tool: shown(&finding.tool, 100),
                rule: shown(&finding.rule, 200),
                severity: shown(&finding.severity, 20),
                message: shown(&finding.message, 2000),
                file: file.map(|file| shown(&file, 500)),
                line: finding.line,
            };
        }
        reports.scanners = reports
            .scanners
            .iter()
            .map(|name| shown(name, 100))
            .collect();
        Ok(reports)
    }

    fn add(&mut self, file: &Path) -> Result<(), String> {
        let text = read_text(file)?;
        if is_sarif(file) {
            let scan = Scan::read(&text)?;
            self.scanners.extend(scan.tools);
            self.findings.extend(scan.findings);
            return Ok(());
        }
        let cost = Cost::read(&text)?;
        self.cost = Some(match self.cost.take() {
            Some(total) => total.plus(&cost)?,
            None => cost,
        });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_named_from_the_top_however_the_scanner_spells_it() {
        let top = tempfile::tempdir().unwrap();
        let module = top.path().join("stacks/app");
        for file in ["stacks/app/my file.tf", "modules/queue/main.tf"] {
            let file = top.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        let absolute = format!("file://{}/my%20file.tf", module.display());
        for (uri, file) in [
            ("my file.tf", "stacks/app/my file.tf"),
            ("my%20file.tf", "stacks/app/my file.tf"),
            (&absolute, "stacks/app/my file.tf"),
            ("../../modules/queue/main.tf", "modules/queue/main.tf"),
            ("modules/queue/main.tf", "modules/queue/main.tf"),
            ("plan.json", "plan.json"),
        ] {
            assert_eq!(locate(uri, &module, top.path()), file);
        }
    }
}
