/// What is added to the template must be added to the boundary too.
#[test]
fn the_boundary_of_jobs_names_every_role_policy_rule_and_alarm_of_the_template() {
    let template = include_str!("../../../infra/template.yaml");
    let (_, boundary) = template.split_once("\n  JobBoundary:").unwrap();
    let (boundary, _) = boundary.split_once("\n  # ----").unwrap();
    let kinds = [
        "IAM::Role",
        "IAM::ManagedPolicy",
        "Events::Rule",
        "CloudWatch::Alarm",
    ];
    let lines: Vec<&str> = template.lines().collect();
    let declarations = lines.windows(2).filter(|pair| {
        kinds
            .iter()
            .any(|kind| pair[1] == format!("    Type: AWS::{kind}"))
    });
    let names: Vec<&str> = declarations
        .map(|pair| pair[0].trim().trim_end_matches(':'))
        .collect();
    assert!(names.contains(&"BrokerRole"));
    for name in names.into_iter().filter(|name| !name.ends_with("Boundary")) {
        assert!(
            [".Arn", "\n", ","]
                .iter()
                .any(|end| boundary.contains(&format!(" {name}{end}"))),
            "{name}"
        );
    }
}
