//! Scanners' results, from SARIF 2.1.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ToolFinding {
    /// The name that the tool gives itself, in lower case.
    pub tool: String,
    pub rule: String,
    /// The tool's own: `error`, `warning`, `note` or `none`.
    pub severity: String,
    pub message: String,
    /// From the top of the source.
    pub file: Option<String>,
    pub line: Option<u32>,
}

impl fmt::Display for ToolFinding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(formatter, "{file}:{line}: ")?,
            (Some(file), None) => write!(formatter, "{file}: ")?,
            (None, _) => {}
        }
        write!(formatter, "{} ({})", self.message, self.rule)
    }
}

/// One report. Each `file` is as the tool wrote it.
#[derive(Debug, Default)]
pub struct Scan {
    pub tools: BTreeSet<String>,
    pub findings: Vec<ToolFinding>,
}

#[derive(Deserialize)]
struct Log {
    runs: Vec<Run>,
}

#[derive(Deserialize)]
struct Run {
    tool: Tool,
    /// A tool that could not scan gives none, where one that found nothing gives an empty list.
    results: Option<Vec<Outcome>>,
}

#[derive(Deserialize)]
struct Tool {
    driver: Driver,
}

#[derive(Deserialize)]
struct Driver {
    name: String,
    rules: Option<Vec<Rule>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    id: String,
    short_description: Message,
    default_configuration: Configuration,
}

#[derive(Default, Deserialize)]
struct Configuration {
    level: Option<String>,
}

#[derive(Default, Deserialize)]
struct Message {
    text: Option<String>,
}

/// What SARIF calls a result.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Outcome {
    rule_id: Option<String>,
    rule_index: Option<i64>,
    kind: Option<String>,
    level: Option<String>,
    baseline_state: Option<String>,
    message: Message,
    locations: Option<Vec<Location>>,
    suppressions: Option<Vec<Suppression>>,
}

#[derive(Deserialize)]
struct Suppression {
    status: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Location {
    physical_location: PhysicalLocation,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PhysicalLocation {
    artifact_location: ArtifactLocation,
    region: Region,
}

#[derive(Default, Deserialize)]
struct ArtifactLocation {
    uri: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Region {
    start_line: Option<u32>,
}

impl Outcome {
    fn is_a_problem(&self) -> bool {
        let is_accepted = |one: &Suppression| {
            one.status
                .as_deref()
                .is_none_or(|status| status == "accepted")
        };
        let is_suppressed = self.suppressions.iter().flatten().any(is_accepted);
        let has_passed = matches!(self.kind.as_deref(), Some("pass" | "notApplicable"));
        !is_suppressed && !has_passed && self.baseline_state.as_deref() != Some("absent")
    }

    fn into_finding(self, tool: &str, rule: Option<&Rule>) -> ToolFinding {
        let place = self.locations.into_iter().flatten().next();
        let place = place.unwrap_or_default().physical_location;
        let text = self.message.text;
        let text = text.or_else(|| rule?.short_description.text.clone());
        let level = self.level;
        let level = level.or_else(|| rule?.default_configuration.level.clone());
        let name = self.rule_id.or_else(|| Some(rule?.id.clone()));
        ToolFinding {
            tool: tool.to_owned(),
            rule: name.unwrap_or_else(|| "no rule".to_owned()),
            severity: level.unwrap_or_else(|| "warning".to_owned()),
            message: in_one_line(&text.unwrap_or_default()),
            file: place.artifact_location.uri,
            line: place.region.start_line,
        }
    }
}

/// Trivy writes a small form, whose other lines repeat the rest of the result.
fn in_one_line(text: &str) -> String {
    let of_form = text.lines().find_map(|line| line.strip_prefix("Message: "));
    let words: Vec<&str> = of_form.unwrap_or(text).split_whitespace().collect();
    words.join(" ")
}

impl Scan {
    pub fn read(text: &str) -> Result<Self, String> {
        let log: Log =
            serde_json::from_str(text).map_err(|error| format!("it is not SARIF: {error}"))?;
        let mut scan = Self::default();
        for Run { tool, results } in log.runs {
            let name = tool.driver.name.to_lowercase();
            let results = results.ok_or_else(|| format!("it says that {name} did not scan"))?;
            let rules = tool.driver.rules.unwrap_or_default();
            let by_id: BTreeMap<&String, &Rule> =
                rules.iter().map(|rule| (&rule.id, rule)).collect();
            for outcome in results.into_iter().filter(Outcome::is_a_problem) {
                let rule = match &outcome.rule_id {
                    Some(id) => by_id.get(id).copied(),
                    None => outcome
                        .rule_index
                        .and_then(|index| rules.get(usize::try_from(index).ok()?)),
                };
                scan.findings.push(outcome.into_finding(&name, rule));
            }
            scan.tools.insert(name);
        }
        Ok(scan)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(results: Value) -> Result<Vec<String>, String> {
        let rule = json!({"id": "R1", "shortDescription": {"text": "By its rule"}, "defaultConfiguration": {"level": "note"}});
        let log = json!({"runs": [{"tool": {"driver": {"name": "Lint", "rules": [rule]}}, "results": results}]});
        let findings = Scan::read(&log.to_string())?.findings.into_iter();
        Ok(findings
            .map(|one| format!("{} {} {one}", one.tool, one.severity))
            .collect())
    }

    #[test]
    fn a_result_takes_from_its_rule_what_it_does_not_say_itself() {
        let place = json!({"physicalLocation": {"artifactLocation": {"uri": "a.tf"}, "region": {"startLine": 7}}});
        let results = json!([
            {"ruleId": "R1", "level": "error", "message": {"text": "two\n  lines"}, "locations": [place]},
            {"ruleIndex": 0, "message": {"id": "default"}},
            {"ruleId": "R2", "ruleIndex": -1, "message": {"text": "Type: terraform\nMessage: It is open\nLink: x"}},
        ]);
        assert_eq!(
            read(results).unwrap(),
            [
                "lint error a.tf:7: two lines (R1)",
                "lint note By its rule (R1)",
                "lint warning It is open (R2)"
            ]
        );
    }

    #[test]
    fn what_has_passed_is_suppressed_or_is_gone_is_no_finding() {
        let results = json!([
            {"kind": "pass"}, {"baselineState": "absent"}, {"suppressions": [{"kind": "inSource"}]},
            {"ruleId": "R1", "suppressions": [{"kind": "external", "status": "rejected"}]},
        ]);
        assert_eq!(read(results).unwrap(), ["lint note By its rule (R1)"]);
    }

    #[test]
    fn a_scan_that_did_not_happen_is_not_a_clean_one() {
        assert!(read(Value::Null).is_err());
        assert!(Scan::read("").is_err() && Scan::read("{}").is_err());
    }
}
