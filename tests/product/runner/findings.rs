//! Scanners' and Infracost's reports, from hooks.

use serde_json::{Value, json};

use crate::support::*;

fn sarif(tool: &str, results: impl IntoIterator<Item = (&'static str, String)>) -> String {
    let results = results.into_iter().zip(1..).map(|((rule, message), line)| {
        let place = json!({"artifactLocation": {"uri": "main.tf"}, "region": {"startLine": line}});
        json!({"ruleId": rule, "message": {"text": message}, "locations": [{"physicalLocation": place}]})
    });
    json!({"version": "2.1.0", "runs": [{"tool": {"driver": {"name": tool}}, "results": Value::from_iter(results)}]}).to_string()
}

#[test]
fn reports_show_in_every_form_of_the_review_and_reach_levels_and_policies() {
    let keys =
        "source: {path: ./tf}\nhooks: {after_plan: 'cp @DIR@/reports/* \"$PLANGATE_FINDINGS\"'}";
    let configuration = "resource \"terraform_data\" \"x\" { input = sensitive(\"never-shown\") }";
    let case = Case::with("reports", &applying(keys), configuration);
    let many = (0..30).map(|number| {
        (
            "style",
            format!("<b>number {number}</b> quotes never-shown"),
        )
    });
    case.write(
        "reports/lint.sarif",
        &format!("\u{feff}{}", sarif("Lint", many)),
    );
    case.write(
        "reports/other.sarif",
        &sarif("other", [("for-the-policy", "look".to_owned())]),
    );
    case.write(
        "reports/chatty.sarif",
        &sarif("chatty", [("noise", "unwanted".to_owned())]),
    );
    let cost =
        json!({"currency": "EUR", "totalMonthlyCost": "420.004", "diffTotalMonthlyCost": "120.5"});
    case.write("reports/cost.infracost.json", &cost.to_string());

    let run = case.run("awaiting_approval", &[]);
    assert_eq!(
        run.view["approvals"][0]["gates"][0]["groups"],
        json!(["security"])
    );
    let found = &run.show()["plans"][0]["summary"]["findings"];
    assert_eq!(
        (items(found).len(), &found[29]["file"], &found[29]["line"]),
        (31, &json!("main.tf"), &json!(30))
    );
    let [terminal, markdown] = [&[][..], &["--format", "markdown"]].map(|format| {
        case.plangate(&[&["show", &run.id], format].concat())
            .exits(0)
            .stdout
    });
    let [page, file] = case.pages(&run.id, "main.tf:30");
    for form in [terminal, markdown, page, file] {
        for wanted in [
            "main.tf:1",
            "<b>number 29</b> quotes (sensitive)",
            "420.00 EUR a month (+120.50)",
        ] {
            assert_has(&form, wanted);
        }
        assert!(
            !form.contains("never-shown") && !form.contains("unwanted"),
            "{form}"
        );
    }
    case.json(&["cancel", &run.id]);

    case.write(
        "reports/lint.sarif",
        &sarif("Strict-Errors", [("open", "it is open".to_owned())]),
    );
    let run = case.run("failed", &["--preview"]);
    assert_has(run.message(), "strict-errors: main.tf:1: it is open (open)");
    assert_has(
        run.view["plans"][0]["findings"].to_string(),
        "other objects at line 1",
    );
    case.write("reports/lint.sarif", "Scanning...\n{}");
    assert_has(
        case.run("failed", &["--preview"]).message(),
        "the report lint.sarif cannot be used: it is not SARIF",
    );
}
