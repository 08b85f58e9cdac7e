//! An approval is for a plan that its giver has seen.

use crate::support::*;

const PROVISIONERS: &str = "
name: @ID@
provisioners:
  @ID@-dev: {source: {path: ./tf}, vars: {value: dev}}
  @ID@-prod: {source: {path: ./tf}, vars: {value: prod}}
";

/// The provisioner of the last plan above each question on the screen, with the question's own.
fn asked_under(screen: &str) -> Vec<(&str, &str)> {
    let word_after = |text: &'_ str, start: &str| {
        let at = text.rfind(start).unwrap() + start.len();
        at..at + text[at..].find([':', '?']).unwrap()
    };
    let questions = screen
        .match_indices("Type yes to approve")
        .map(|(at, _)| &screen[..at]);
    questions
        .map(|above| {
            (
                &above[word_after(above, "Plan for ")],
                &above[word_after(above, "Apply the changes to ")],
            )
        })
        .collect()
}

#[test]
fn a_bare_approve_after_a_colleagues_does_not_land_on_the_next_plan() {
    let case = Case::with("bare", PROVISIONERS, RECORDER);
    let run = case.run("awaiting_approval", &[]);
    case.json_as(&stack().exports_of("bob"), &["approve", &run.id])
        .exits(0);
    let run = run.reaches("awaiting_approval");

    for more in [&[][..], &["--step", "approval"]] {
        let refused = case.plangate(&[&["approve", &run.id], more].concat());
        assert_has(refused.exits(1).stderr, "--digest");
    }
    let screen = case
        .at_terminal(&[""], &["approve", &run.id])
        .exits(3)
        .stdout;
    let prod = case.fill("@ID@-prod");
    assert_eq!(asked_under(&screen), [(prod.as_str(), prod.as_str())]);
    assert_eq!(case.read("applied"), "dev\n");

    case.at_terminal(&["yes"], &["approve", &run.id]).exits(0);
    run.ends("succeeded");
    assert_eq!(case.read("applied"), "dev\nprod\n");
}

#[test]
fn each_question_stands_under_its_own_plan_and_a_destroy_asks_too() {
    let stages = "stages: [{id: dev, steps: STEPS}, {id: prod, needs: [], steps: STEPS}]";
    let steps = |name: &str| {
        format!(
            "[{{plan: @ID@-{name}}}, {{approval: 'Apply the changes to @ID@-{name}?'}}, {{apply: @ID@-{name}}}]"
        )
    };
    let stages = stages
        .replacen("STEPS", &steps("dev"), 1)
        .replacen("STEPS", &steps("prod"), 1);
    let case = Case::with("under", &format!("{PROVISIONERS}{stages}"), RECORDER);
    let screen = case
        .at_terminal(&["yes", "yes"], &["run", "pipeline.yaml"])
        .exits(0)
        .stdout;
    let asked = asked_under(&screen);
    assert_eq!(asked.len(), 2, "{screen}");
    assert!(
        asked.iter().all(|(plan, question)| plan == question),
        "{screen}"
    );

    let ungated = Case::with("ungated", &unattended(), RECORDER);
    ungated.run("succeeded", &[]);
    let screen = ungated
        .at_terminal(&["no"], &["destroy", "@ID@"])
        .exits(1)
        .stdout;
    assert_has(screen, "- delete  terraform_data.recorder");
    assert_eq!(column(&ungated.state()["resources"], "name"), ["recorder"]);
    ungated
        .at_terminal(&[], &["destroy", "@ID@", "--yes"])
        .exits(0);
    assert!(items(&ungated.state()["resources"]).is_empty());
}
