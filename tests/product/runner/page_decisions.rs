//! Reading and deciding a run of several plans on the page, in a real browser.

use serde_json::{Value, json};

use crate::support::*;

/// The account `odd` has a queue that `v2` deletes.
const SERVICE: &str = r#"
variable "value" {}
variable "account" {}
resource "terraform_data" "service" { input = "shop:${var.value}" }
resource "terraform_data" "queue" {
  count = var.account == "odd" && var.value == "v1" ? 1 : 0
  input = "orders"
}
"#;

/// A provisioner for each of `accounts`, all at `v1`. The plan of each waits while a file has its name.
fn fleet(name: &str, accounts: &str, more: &str) -> Case {
    let pipeline = |rest: &str| {
        format!(
            "
name: @ID@
variables: {{value: v1}}
discover:
  - source: {{path: ./tf}}
    matrix: {{account: [{accounts}]}}
    with:
      vars: {{value: <+pipeline.variables.value>, account: <+discover.account>}}
      hooks: {{before_plan: 'while [ -e @DIR@/$PLANGATE_PROVISIONER ]; do sleep 0.1; done'}}
{rest}"
        )
    };
    let first = pipeline("rollout: [{environments: ['*'], approval: none}]");
    let case = Case::with(name, &first, SERVICE);
    case.run("succeeded", &[]);
    case.write("pipeline.yaml", &pipeline(more));
    case
}

/// The stages whose approvals have a decision, less the test's identifier.
fn decided(case: &Case, run: &Run<'_>) -> Vec<String> {
    let view = run.view_now();
    let approvals = items(&view["approvals"]).iter();
    let decided = approvals.filter(|approval| !items(&approval["decisions"]).is_empty());
    decided
        .map(|approval| text(&approval["stage"]).replace(&case.fill("@ID@-"), ""))
        .collect()
}

fn place_of_approve(browser: &Browser) -> Value {
    browser.evaluate("[document.querySelector('.approve').getBoundingClientRect()].flatMap((box) => [Math.round(box.x + box.width / 2), Math.round(box.y + box.height / 2)])")
}

#[test]
fn twelve_plans_are_two_decisions_and_the_one_that_deletes_comes_first() {
    let rollout = "rollout: [{environments: ['*'], batches: [2, 5], then: [{script: 'echo tested $PLANGATE_BATCH'}]}]";
    let case = fleet("twelve", "a, b, c, d, e, f, g, h, i, j, k, odd", rollout);
    let run = case.run("awaiting_approval", &["--var", "value=v2"]);
    let (browser, _server) = case.browse(&format!("runs/{}", run.id));
    let odd = case.fill("@ID@-odd");
    browser.sees("terraform_data.queue[0]");
    assert_has(
        &browser.texts(".overview")[0],
        &format!(
            "12 awaiting approval Asks of you 2 decisions, on 12 plans. {odd} would delete 1 object"
        ),
    );
    assert_eq!(browser.texts(".subjects li b"), [&odd, "11 plans alike"]);
    assert_eq!(browser.texts(".approve"), [format!("Approve {odd}")]);
    assert_eq!(browser.texts(".tile").len(), 12);
    assert_eq!(browser.texts(".tile.destroys"), ["? odd"]);
    browser.inspect("twelve");

    browser.press("/orders");
    browser.sees("Found in 1 of 12 plans and 12 logs");
    browser.sees("A search or a filter hides 1 row of this plan");
    browser.press("\u{e003}".repeat(6).as_str());
    browser.until("!location.hash.includes('search')");
    browser.evaluate("document.activeElement.blur()");

    browser.press("ja");
    browser.await_armed("Approve 11 plans");
    browser.inspect("group");
    browser.press("a\n");
    browser.sees("Your approval counted");
    assert_eq!(decided(&case, &run).len(), 11);
    browser.press("nr");
    browser.await_armed(&format!("Reject {odd}"));
    browser.press("r\n");
    run.ends("rejected");
    browser.sees("Retry");
    assert!(!browser.sees("rejected by admin").contains("arn:"));
    browser.sees_in(".overview dd .badge", &["11 applied", "1 rejected"]);
    let batches = browser.evaluate("[...document.querySelectorAll('.batch')].map((one) => one.querySelectorAll('.tile').length)");
    assert_eq!(batches, json!([2, 5, 4, 1]));
    assert_eq!(browser.texts(".test .badge"), ["script: succeeded"; 3]);
    browser.inspect("rollout");
}

#[test]
fn a_plan_that_arrives_late_takes_neither_the_place_nor_the_click_of_the_one_being_read() {
    let case = fleet("late", "a, b, odd", "");
    let name = |account: &str| case.fill(&format!("@ID@-{account}"));
    for account in ["b", "odd"] {
        case.write(&name(account), "");
    }
    let run = case.detach(&["--var", "value=v2"]);
    let (browser, _server) = case.browse(&format!("runs/{}", run.id));
    let label = format!("Approve {}", name("a"));
    browser.await_armed(&label);
    let place = place_of_approve(&browser);

    // One goes first in the list, and the other joins the plan that is being read.
    for account in ["b", "odd"] {
        case.remove(&name(account));
    }
    browser.sees_in(".subjects li b", &[&name("odd"), "2 plans alike"]);
    browser.sees("1 more plan goes with this now");
    assert_eq!(browser.texts(".plan h2 a"), [name("a")]);
    assert_eq!(browser.texts(".approve"), [label]);
    assert_eq!(place_of_approve(&browser), place);
    browser.click_at(&place, 3);
    browser.sees("Your approval counted");
    browser.click_at(&place, 1);
    assert_eq!(decided(&case, &run), ["a"]);

    // The next question is in the same place, and takes no click that comes with it.
    let early = "(async () => {
        document.body.dispatchEvent(new KeyboardEvent('keydown', {key: 'n', bubbles: true}));
        while (!document.querySelector('.approve')) await new Promise(requestAnimationFrame);
        document.querySelector('.approve').click();
    })()";
    browser.evaluate(early);
    let next = text(&browser.evaluate("document.querySelector('.approve').textContent")).to_owned();
    browser.await_armed(&next);
    assert_eq!(decided(&case, &run), ["a"]);
    case.json(&["cancel", &run.id]).exits(0);
}

#[test]
fn a_plan_that_is_made_again_is_shown_only_when_asked_for_and_a_hold_shows_before_the_click() {
    let configuration = r#"
        variable "value" {}
        data "local_file" "image" { filename = "@DIR@/image" }
        resource "terraform_data" "service" { input = data.local_file.image.content }"#;
    let pipeline = format!("{PIPELINE}    recheck_after: 1s\n");
    let case = Case::with("remade", &pipeline, configuration);
    case.write("image", "first-image");
    let run = case.run("awaiting_approval", &[]);
    case.json(&["hold", "@ID@", "--comment", "an audit"])
        .exits(0);
    let (browser, _server) = case.browse(&format!("runs/{}", run.id));
    browser.sees("first-image");
    assert_has(
        &browser.texts(".decision")[0],
        &case.fill("@ID@ is held by admin: an audit. Its apply waits for the release."),
    );
    case.json(&["release", "@ID@"]).exits(0);

    case.write("image", "second-image");
    let label = case.fill("Approve @ID@");
    browser.decide(&label);
    let shown = browser.sees("Show the new plan");
    assert!(
        shown.contains("first-image") && !shown.contains("second-image"),
        "{shown}"
    );
    assert_eq!(browser.texts(".verdicts button"), [""; 0]);
    browser.click("Show the new plan");
    browser.sees("second-image");
    browser.decide(&label);
    run.ends("succeeded");
    browser.sees("admin (you)");
}

#[test]
fn a_diff_marks_what_changes_in_a_long_line_and_shows_spaces() {
    let configuration = r#"
        variable "value" {}
        locals { new = var.value != "v1" }
        resource "terraform_data" "service" {
          input = {
            image  = "registry.example.com/shop/storefront@sha256:0f1e2d3c4b5a6978${local.new ? "8" : "7"}796a5b4c3d2e1f0"
            name   = local.new ? "a\u202eb" : "c"
            motd   = local.new ? "hello  there" : "hello there"
            policy = jsonencode({ Resource = "arn:aws:s3:::reports/${local.new ? "*" : "2026"}" })
            script = join("\n", concat([for n in range(100) : "line ${n}"], ["serve --workers ${local.new ? 16 : 8} --log json", "${local.new ? "\t" : ""}umask 022"]))
          }
        }
        resource "terraform_data" "copy" { input = terraform_data.service.output.script }"#;
    let case = Case::with("marks", &unattended(), configuration);
    case.run("succeeded", &[]);
    let run = case.run("succeeded", &["--preview", "--var", "value=v2"]);
    let (browser, _server) = case.browse(&format!("runs/{}", run.id));
    let shown = browser.sees("only spaces change");
    let marks =
        browser.evaluate("[...document.querySelectorAll('mark')].map((one) => one.textContent)");
    assert_eq!(marks, json!(["7", "8", " ", "2026", "*", "8", "16", "\t"]));
    let inked = "[...document.querySelectorAll('mark span')].map((one) => getComputedStyle(one, '::before').content)";
    assert_eq!(browser.evaluate(inked), json!(["\"·\"", "\"→\""]));
    assert_has(&shown, r#""a\u{202e}b""#);
    assert!(!shown.contains("line 50"), "{shown}");
    browser.inspect("marks");
    browser.click("…");
    browser.sees("line 50");
}

#[test]
fn the_log_that_opens_is_of_the_step_that_failed_and_then_stays_in_view() {
    let pipeline = "
name: @ID@
stages:
  - {id: slow, needs: [], steps: [{script: 'echo still at it; while [ -e @DIR@/hold ]; do sleep 0.1; done'}]}
  - {id: doomed, needs: [], steps: [{script: 'while [ -e @DIR@/wait ]; do sleep 0.1; done; seq 3000; echo the real cause >&2; false'}]}";
    let case = Case::with("matters", pipeline, "");
    case.write("hold", "");
    case.write("wait", "");
    let run = case.detach(&[]);
    let (browser, _server) = case.browse(&format!("runs/{}", run.id));
    browser.sees("Close the log");
    case.remove("wait");
    browser.sees("Log of doomed/script");
    browser.has_in_view(".log");
    browser.until("[document.querySelector('.log')].every((log) => log.textContent.endsWith('3000\\nthe real cause\\n') && log.scrollTop + log.clientHeight >= log.scrollHeight - 8)");
    case.remove("hold");
    run.ends("failed");
}
