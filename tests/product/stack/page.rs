//! Running a fleet from the page, in a real browser.

use serde_json::{Value, json};

use crate::support::*;

const TWO_GATES: &str = "
name: @ID@
provisioners: {@ID@: {source: {path: ./tf}}}
stages:
  - id: dev
    steps:
      - plan: @ID@
      - approval: Ship it?
        minimum: 2
        groups: [platform, reviewers]
        inputs:
          window: {allowed: [now, tonight], description: When the change may begin.}
          replicas: {default: 2}
          ticket: {pattern: 'CHG-[0-9]+'}
      - apply: @ID@
  - {id: prod, steps: [{approval: Ship it?, groups: [security]}]}
";

#[test]
#[ignore = "slow: .ci/release runs it"]
fn an_approver_sees_each_gate_is_told_of_all_wrong_inputs_and_keeps_a_comment_through_expiry() {
    let case = Case::with(
        "gates",
        TWO_GATES,
        "resource \"terraform_data\" \"node\" { count = 60 }",
    );
    let run = case.run("awaiting_approval", &[]);
    let browser = Browser::open_as(
        "scopes",
        &format!("{}#/runs/{}", stack().output("ReviewUrl"), &run.id[..12]),
    );
    browser.sees("reviewer@example.com");
    let shown = browser.sees("Only for");
    for part in [
        "Approval for stage dev",
        "0 of 2 Needs 2 from platform or reviewers",
        "When the change may begin.",
        "not yet applied",
    ] {
        assert_has(&shown, part);
    }
    browser.fill("[name=replicas]", "many");
    browser.fill("textarea", "Looks right to me");
    browser.click("Approve");
    let shown = browser.sees("Correct the fields");
    assert_eq!(
        browser.evaluate("document.querySelectorAll('[aria-invalid=true]').length"),
        3
    );
    assert!(
        shown.contains("It must be a number") && !shown.contains("--input"),
        "{shown}"
    );
    browser.inspect("inputs");

    browser.look(390, "dark");
    let is_in_view = |what: &str| {
        format!(
            "[{what}.getBoundingClientRect()].every((box) => box.height > 0 && box.top >= 0 && box.bottom <= innerHeight)"
        )
    };
    browser.evaluate("scrollTo(0, 4000)");
    browser.until(&is_in_view("document.querySelector('.reach button')"));
    let expired = outside().token(json!({"aud": "plangate-review", "exp": 1}));
    browser.evaluate(&format!("sessionStorage.setItem('token', '{expired}')"));
    browser.sees("Your sign-in has expired");
    browser.until(&format!(
        "scrollY > 3000 && {}",
        is_in_view("document.querySelector('.trouble button')")
    ));
    browser.click("Sign in again");
    browser.until("!document.querySelector('.trouble button') && document.querySelector('textarea').value === 'Looks right to me'");
    browser.evaluate("scrollTo(0, 4000)");
    browser.until(&is_in_view("document.querySelector('.reach button')"));
    browser.click("Go to the decision");
    browser.until(&is_in_view("document.querySelector('.waiting h2')"));
    for (name, keys) in [("window", "ton"), ("replicas", "3"), ("ticket", "CHG-7")] {
        browser.fill(&format!("[name={name}]"), keys);
    }
    browser.evaluate("[window.posts = 0, window.fetch = ((send) => (url, how) => (window.posts += how.method === 'POST', send(url, how)))(fetch.bind(window))]");
    browser.click_times("Approve", 2);
    assert_has(
        browser.sees("You cannot approve this"),
        "1 of 2 Needs 1 more from platform or reviewers",
    );
    assert_eq!(browser.evaluate("window.posts"), 1);
    let approval = &run.show()["approvals"][0];
    assert_eq!(
        approval["inputs"],
        json!({"window": "tonight", "replicas": 3, "ticket": "CHG-7"})
    );
    assert_eq!(
        column(&approval["decisions"], "comment"),
        ["Looks right to me"]
    );
    assert_has(case.plangate(&["show", &run.id]).stdout, "has 1 of 2");

    case.json_as(&stack().exports_of("alice"), &["approve", &run.id])
        .exits(0);
    assert_has(
        browser.sees("You cannot approve this: this approval is for: security"),
        "Approval for stage prod",
    );
    assert_eq!(
        browser.evaluate("document.querySelectorAll('.approve, .reject').length"),
        0
    );
    case.json(&["cancel", &run.id]).exits(0);

    browser.click("Sign out");
    assert!(!browser.sees("You are signed out").contains(&case.id));
    assert_eq!(browser.evaluate("sessionStorage.length"), 0);
    browser.click("Sign in");
    browser.sees("Approval for stage dev");
    let asked = outside().inbox("scopes", |inbox| {
        Value::from_iter(inbox.posts.iter().map(|post| json!(post.headers)))
    });
    assert_eq!(
        [&asked[0]["scope"], &asked[0]["prompt"], &asked[2]["prompt"]],
        [&json!("openid email groups"), &Value::Null, &json!("login")]
    );
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_provider_that_is_down_hangs_or_refuses_gives_a_sentence() {
    for (trouble, sentence) in [
        ("down", "answered with status 503."),
        ("no-provider", "did not answer as an OIDC provider does."),
        ("hangs-up", "cannot be reached."),
        ("hangs", "has not answered in 10 seconds."),
        (
            "refuses",
            "refused the sign-in: You are not assigned to this application.",
        ),
    ] {
        let browser = Browser::open_as(trouble, &stack().output("ReviewUrl"));
        assert_has(browser.sees(sentence), "Try again");
    }
}
