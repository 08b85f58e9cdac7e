//! Scanners' and Infracost's reports, from hooks.

use crate::{fixtures::findings::provide, support::*};

#[test]
#[ignore = "slow: .ci/release runs it"]
fn tflint_trivy_and_checkov_give_findings_with_their_files_and_lines() {
    let keys = r#"
source: {path: ./tf, folder: app}
env: {CHECKOV_PARALLELIZATION_TYPE: none}
hooks:
  before_plan:
    - '@DIR@/tflint/bin/tflint --format sarif > "$PLANGATE_FINDINGS/tflint.sarif"'
    - '@DIR@/trivy/bin/trivy config --skip-check-update --skip-version-check --disable-telemetry --format sarif --output "$PLANGATE_FINDINGS/trivy.sarif" ../unused'
    - '@DIR@/checkov/bin/python -m checkov.main --directory ../unused --framework terraform --skip-download --quiet --output sarif --output-file-path "$PLANGATE_FINDINGS"'
"#;
    let case = Case::with("scanners", &applying(keys), "");
    for (name, version) in [
        ("tflint", "0.62.1"),
        ("trivy", "0.70.0"),
        ("checkov", "3.2.489"),
    ] {
        provide(&case, name, version);
    }
    case.write(
        "tf/app/my file.tf",
        "\n\nvariable \"unused\" { default = 1 }\n",
    );
    case.write(
        "tf/unused/main.tf",
        "\nresource \"aws_sqs_queue\" \"plain\" {}\n",
    );
    let run = case.run("succeeded", &["--preview"]);
    let shown = case.plangate(&["show", &run.id]).stdout;
    for wanted in [
        "WARN tflint: app/my file.tf:3: variable \"unused\" is declared but not used (terraform_unused_declarations)",
        "main.tf:2: Queue is not encrypted (AWS-0096)",
        "WARN checkov: unused/main.tf:2: Ensure all data stored in the SQS queue is encrypted (CKV_AWS_27)",
    ] {
        assert_has(&shown, wanted);
    }
}
