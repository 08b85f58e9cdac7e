//! Running a fleet from the page, in a real browser.

use serde_json::json;

use crate::{fixtures::health::FRAGILE, support::*};

const TWO_ROOTS: &str = "
name: @ID@
variables: {value: {default: v1, description: The release to ship.}}
provisioners:
  @ID@-net: {source: {path: ./net}}
  @ID@-app:
    source: {path: ./tf}
    depends_on: [@ID@-net]
    vars: {value: <+pipeline.variables.value>}
stages:
  - {id: net, steps: [{apply: @ID@-net}]}
  - {id: app, steps: [{apply: @ID@-app}]}
";

const NET: &str = r#"
output "account" { value = 1234567890123456789 }
output "long" { value = "${join("", [for n in range(200) : "abcdefghij"])}-the-end" }
"#;

/// The run whose page the browser comes to.
fn shown_run<'a>(case: &'a Case, browser: &Browser) -> Run<'a> {
    case.found(case.json(&["show", &browser.shown_run()]).json())
}

/// Waits for a whole refresh of a view that calls `path`.
fn await_refresh(browser: &Browser, path: &str) {
    let calls = format!(
        "performance.getEntriesByType('resource').filter((one) => one.name.includes('{path}')).length"
    );
    browser.evaluate("performance.clearResourceTimings()");
    for count in 1..=2 {
        browser.evaluate("dispatchEvent(new Event('refresh'))");
        browser.until(&format!("{calls} >= {count}"));
    }
}

#[test]
fn an_operator_finds_what_is_broken_and_mends_it_from_the_page() {
    let case = Case::with("operate", TWO_ROOTS, FRAGILE);
    case.write("net/main.tf", NET);
    let good = case.run("succeeded", &[]);
    let (browser, _server) = case.browse("provisioners/@ID@-net");
    assert_has(browser.sees("-the-end"), "1234567890123456789");
    browser.inspect("outputs");

    browser.go(&case.fill("provisioners/@ID@-app"));
    browser.sees("terraform_data.third");
    // The stage before it may be its guard, so it is run only with its pipeline.
    browser.sees("Not offered now: Start a run");
    browser.click(&case.id);
    browser.click(&case.fill("Start a run of @ID@"));
    browser.sees("The release to ship.");
    browser.fill("dialog [name=value]", "half");
    browser.inspect("start-pipeline");
    browser.click_times("Start the run", 2);
    let half = shown_run(&case, &browser).ends("failed");
    browser.sees("“Retry” makes a new plan");
    let shown = browser.sees("What became of it");
    for part in [
        "destroyed not recreated",
        "partly applied",
        "not begun",
        "“Retry” makes a new plan",
        "Log of app/apply",
    ] {
        assert_has(&shown, part);
    }
    assert_eq!(case.runs_of("@ID@").len(), 2);
    browser.inspect("partial");
    browser.click("1 not begun");
    browser.sees("1 of 3 shown");
    assert_eq!(
        browser.texts(".resource .address"),
        ["terraform_data.third"]
    );

    browser.click("Fleet");
    browser.sees("Roots by environment");
    browser.fill("[name=search]", &case.id);
    let node = |id: &str, status: &str| {
        case.fill(&format!(
            "document.querySelector('.cell.{status}[data-key={id}]') !== null"
        ))
    };
    browser.until(&format!(
        "{} && {}",
        node("@ID@-net", "well"),
        node("@ID@-app", "half_applied")
    ));
    browser.until("document.querySelectorAll('#all .cell').length === 2");
    browser.evaluate("scrollTo(0, 0)");
    browser.inspect("fleet");
    browser.evaluate("(window.link = document.querySelector('#all .cell')).focus()");
    case.json(&["hold", "@ID@-net", "--comment", "an audit"])
        .exits(0);
    await_refresh(&browser, "/fleet");
    browser.until(&node("@ID@-net", "held"));
    let kept = "[document.activeElement === window.link, document.querySelector('[name=search]').value, link.getBoundingClientRect().top < innerHeight]";
    assert_eq!(browser.evaluate(kept), json!([true, case.id, true]));
    browser.fill("[name=search]", &case.fill("@ID@ half applied"));
    browser.until("document.querySelectorAll('#all .cell').length === 1");
    browser.fill("[name=search]", &case.fill("@ID@ undefined"));
    browser.sees("No provisioner fits");

    browser.go(&case.fill("provisioners/@ID@-net"));
    browser.click("Release");
    browser.click("Release it");
    browser.until("document.querySelector('h1 .well') !== null");
    browser.click("Hold");
    browser.click("Put on hold");
    assert!(!browser.sees("needs a comment").contains("--comment"));
    browser.press("\u{e00c}");
    browser.click("Check for drift");
    browser.click("Start the check");
    browser.sees("no drift");

    browser.go(&case.fill("provisioners/@ID@-app"));
    browser.sees("half applied");
    browser.sees("terraform_data.third");
    browser.inspect("provisioner");
    browser.click("Roll back");
    browser.click("Roll back to revision 1");
    let rollback = shown_run(&case, &browser).approve_all();
    browser.sees(&case.fill("Revision 1 of @ID@-app is live again"));

    browser.click("Runs");
    browser.sees("Id starts with");
    browser.fill("[name=provisioner]", &case.fill("@ID@-app"));
    let rows = |runs: &[&Run<'_>]| {
        let ids = json!(Vec::from_iter(runs.iter().map(|run| run.id.as_str())).join(","));
        browser.until(&format!("[...document.querySelectorAll('tbody tr')].map((row) => row.dataset.key).join() === {ids}"));
    };
    rows(&[&rollback, &half, &good]);
    browser.inspect("runs");
    browser.fill("[name=kind]", "rollb");
    rows(&[&rollback]);
    let link = browser.evaluate("location.href");
    browser.back();
    rows(&[&rollback, &half, &good]);
    assert_eq!(
        browser.evaluate("document.querySelector('[name=kind]').value"),
        ""
    );
    browser.visit_in_new_tab(text(&link));
    rows(&[&rollback]);
    browser.go(&case.fill(&format!("runs?provisioner=@ID@-app&cursor={}", half.id)));
    rows(&[&good]);
    browser.click("Newest");
    rows(&[&rollback, &half, &good]);
    browser.go(&format!("runs/{}", &half.id[..12]));
    browser.sees("partly applied");

    browser.go(&case.fill("provisioners/@ID@-net"));
    browser.click("Preview");
    browser.click("Start the preview");
    assert_eq!(
        shown_run(&case, &browser).ends("succeeded").planned(),
        ["@ID@-net"]
    );
    browser.sees("previewed");
}

#[test]
fn a_queued_run_links_to_its_holder_and_is_cancelled_and_retried_and_a_long_log_is_whole() {
    let script = r#"printf '\033[31mthe first line\033[0m\n'; for n in $(seq 6000); do echo "line $n of a log that is far longer than a screen"; done; echo the last line"#;
    let pipeline = format!(
        "{PIPELINE}steps: [{{plan: @ID@}}, {{id: talk, script: {}}}, {{approval: Go}}, {{apply: @ID@}}]",
        json!(script)
    );
    let case = Case::with("queue", &pipeline, RECORDER);
    let (holder, queued) = (case.run("awaiting_approval", &[]), case.detach(&[]));
    let (url, _server) = case.ui();
    let browser = Browser::open(&url);
    browser.sees("Waiting for you");
    browser.go(&case.fill("provisioners/@ID@"));
    assert_has(
        browser.sees("Queue"),
        &case.fill(&format!("{}, stage main, waiting for", &queued.id[..12])),
    );
    browser.go(&format!("runs/{}", queued.id));
    browser.sees(&case.fill("waits for the lock of @ID@"));
    browser.click("Cancel");
    browser.click("Cancel the run");
    browser.click("Retry");
    browser.click("Start the run");
    browser.sees("a retry of");
    let again = shown_run(&case, &browser);
    assert_eq!(again.view["retry_of"], queued.id);
    browser.click(&holder.id[..12]);
    browser.sees("Needs 1");
    case.json(&["cancel", &again.id]).exits(0);

    browser.click("Log");
    browser.sees("the last line");
    let log = "document.querySelector('.log')";
    assert_eq!(browser.evaluate(&format!("[{log}.textContent.includes('\\nthe first line\\nline 1 ') || {log}.textContent.startsWith('the first line\\nline 1 '), {log}.clientWidth > 800]")), json!([true, true]));
    browser.evaluate(&format!("{log}.scrollTop = 0"));
    await_refresh(&browser, "outline");
    assert_eq!(browser.evaluate(&format!("{log}.scrollTop")), 0);
    browser.fill("[name=search]", "LINE 4321");
    assert_has(browser.sees("1 of 6,00"), "line 4321 of a log");
    browser.inspect("log");
    case.json(&["cancel", &holder.id]).exits(0);

    let (origin, key) = url.split_once("/#key=").unwrap();
    let bearer = format!("Bearer {key}");
    let status = |method: &str, path: &str| {
        Aws::new(origin, Keys(None))
            .api(method, path, &[("authorization", &bearer)], json!({}))
            .0
    };
    let approve = format!("/api/runs/{}/approve", queued.id);
    assert_eq!(
        [
            status("GET", "/api/runs/none"),
            status("GET", "/api/runs?status=odd"),
            status("POST", &approve)
        ],
        [404, 400, 409]
    );
}
