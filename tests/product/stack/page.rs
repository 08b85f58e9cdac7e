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
    let shown = browser.sees("When the change may begin.");
    for part in [
        "Ship it?",
        "0 of 2 Needs 2 from platform or reviewers",
        "When the change may begin.",
        "not yet applied",
    ] {
        assert_has(&shown, part);
    }
    browser.fill("[name=replicas]", "many");
    browser.fill("textarea", "Looks right to me");
    browser.fill("[name=ticket]", "   ");
    let approve = case.fill("Approve @ID@");
    browser.evaluate("document.querySelector('.first-rows').scrollIntoView()");
    browser.decide(&approve);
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
    browser.evaluate("scrollTo(0, 4000)");
    browser.has_in_view(".decision");
    let expired = outside().token(json!({"aud": "plangate-review", "exp": 1}));
    browser.evaluate(&format!("sessionStorage.setItem('token', '{expired}')"));
    browser.sees("Your sign-in has expired");
    browser.has_in_view(".trouble button");
    assert_eq!(browser.evaluate("scrollY > 3000"), true);
    browser.click("Sign in again");
    browser.until("!document.querySelector('.trouble button') && document.querySelector('textarea').value === 'Looks right to me'");
    for (name, keys) in [("window", "ton"), ("replicas", "3"), ("ticket", "CHG-7")] {
        browser.fill(&format!("[name={name}]"), keys);
    }
    browser.evaluate("[window.posts = 0, window.fetch = ((send) => (url, how) => (window.posts += how.method === 'POST', send(url, how)))(fetch.bind(window))]");
    browser.evaluate("document.querySelector('.first-rows').scrollIntoView()");
    browser.await_armed(&approve);
    browser.click_times(&approve, 2);
    let shown = browser.sees("Your approval counted");
    assert_has(&shown, "1 of 2 Needs 1 more from platform or reviewers");
    assert!(!shown.contains("You cannot approve"), "{shown}");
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
    browser.sees("Approval prod/approval");
    browser.click_on(".subjects li button");
    browser.sees("You cannot approve this: this approval is for: security");
    assert_eq!(
        browser.evaluate("document.querySelectorAll('.approve, .reject').length"),
        0
    );
    case.json(&["cancel", &run.id]).exits(0);

    browser.click("Sign out");
    assert!(!browser.sees("You are signed out").contains(&case.id));
    assert_eq!(browser.evaluate("sessionStorage.length"), 0);
    browser.click("Sign in");
    browser.sees("Approval prod/approval");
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

fn log_in_next_as(agent: &str, claims: Value) {
    outside().inbox(agent, |inbox| inbox.next_login = Some(claims));
}

fn expire(browser: &Browser) {
    let expired = outside().token(json!({"aud": "plangate-review", "exp": 1}));
    browser.evaluate(&format!("sessionStorage.setItem('token', '{expired}')"));
}

#[test]
fn a_sign_out_reaches_a_tab_that_was_away_and_a_draft_is_only_its_writers() {
    let pipeline = "name: @ID@\nsteps: [{approval: Go, groups: [reviewers]}]";
    let case = Case::with("sessions", pipeline, "");
    let run = case.run("awaiting_approval", &[]);
    let link = format!("{}#/runs/{}", stack().output("ReviewUrl"), run.id);
    let browser = Browser::open_as("sessions", &link);
    let comment = || {
        browser.sees("Approve stage main");
        browser.evaluate("document.querySelector('textarea').value")
    };
    browser.fill("textarea", "mine alone");
    expire(&browser);
    log_in_next_as("sessions", json!({"sub": "another"}));
    browser.click("Sign in again");
    browser.until("!document.querySelector('.trouble button')");
    assert_eq!(comment(), "");

    browser.fill("textarea", "left behind");
    browser.visit(&format!("{}/elsewhere", outside().url));
    let away = browser.visit_in_new_tab(&link);
    browser.click("Sign out");
    // A new sign-in in this tab must not revive the other's.
    browser.click("Sign in");
    assert_eq!(comment(), "");
    browser.switch_to(&away);
    browser.back();
    assert!(!browser.sees("You are signed out").contains(&case.id));
    assert_eq!(browser.evaluate("sessionStorage.length"), 0);
    case.json(&["cancel", &run.id]).exits(0);
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn an_answer_that_comes_after_a_sign_out_does_not_stop_the_next_sign_in() {
    let browser = Browser::open_as("late", &stack().output("ReviewUrl"));
    browser.sees("Waiting for you");
    // A refused token has the page ask again who is signed in, and the answer to that is held back.
    let good = browser.evaluate("sessionStorage.token");
    let refused = outside().token(json!({"aud": "another"}));
    browser.evaluate(&format!(
        "[sessionStorage.token = '{refused}', location.reload()]"
    ));
    browser.sees("Your sign-in has expired");
    browser.evaluate(&format!(
        "[sessionStorage.token = {good}, window.fetch = ((send) => async (url, how) => {{
            const response = await send(url, how), body = await response.text();
            await new Promise((release) => window.release = release);
            return Object.assign(response, {{text: async () => body}});
        }})(fetch.bind(window)), dispatchEvent(new Event('refresh'))]"
    ));
    browser.until("Boolean(window.release)");
    browser.click("Sign out");
    browser.sees("You are signed out");
    browser.evaluate("window.release()");

    browser.click("Sign in");
    browser.sees("Waiting for you");
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_dialog_is_open_again_with_its_comment_after_an_expiry() {
    let case = Case::with(
        "dialog",
        &format!("{}team: staffed", unattended()),
        RECORDER,
    );
    case.run("succeeded", &[]);
    let link = format!("{}#/provisioners/{}", stack().output("ReviewUrl"), case.id);
    let browser = Browser::open_as("dialog", &link);
    browser.click("Hold");
    browser.fill("dialog input", "until the audit is over");
    expire(&browser);
    browser.click_on("dialog .callout button");
    browser.until("!document.querySelector('dialog .callout') && document.querySelector('dialog input').value === 'until the audit is over'");
    browser.click("Put on hold");
    assert_has(
        browser.sees("Held by reviewer@example.com"),
        "until the audit is over",
    );
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_wrong_issuer_is_named_and_someone_in_no_group_can_choose_another_account() {
    let page = stack().output("ReviewUrl");
    log_in_next_as("strangers", json!({"iss": "https://other.example.com"}));
    let browser = Browser::open_as("strangers", &page);
    let shown = browser.sees("from the issuer https://other.example.com");
    assert!(!shown.contains("expired"), "{shown}");

    log_in_next_as(
        "strangers",
        json!({"sub": "visitor", "email": "visitor@example.org"}),
    );
    browser.click("Try again");
    assert_has(
        browser.sees("You are signed in as visitor@example.org"),
        "in no group",
    );
    browser.inspect("outsider");
    browser.click("Use another account");
    browser.sees("Waiting for you");
    let last = outside().inbox("strangers", |inbox| {
        inbox.posts.last().unwrap().headers.clone()
    });
    assert_eq!(last["prompt"], "login");
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn twenty_people_can_open_a_link_at_once() {
    let anyone = Aws::new(&stack().output("ReviewUrl"), Keys(None));
    // A sign-in loads the page twice.
    let statuses = std::thread::scope(|scope| {
        let people = [(); 20]
            .map(|()| scope.spawn(|| [(); 2].map(|()| anyone.api("GET", "", &[], Value::Null).0)));
        people.map(|person| person.join().unwrap())
    });
    assert_eq!(statuses, [[200; 2]; 20]);
}
