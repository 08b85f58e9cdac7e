//! The review page, in a real browser.

use crate::support::*;

const ROOT: &str = r#"
variable "value" {}
locals { new = var.value != "v1" }
module "database" {
  source = "./database"
  new    = local.new
}
resource "terraform_data" "api" {
  input = { image = "shop:${var.value}", replicas = local.new ? 4 : 2 }
}
resource "terraform_data" "queue" {
  for_each = toset(local.new ? ["orders", "refunds"] : ["orders"])
  input    = { name = each.key, password = sensitive("never-shown") }
}
output "release" { value = var.value }
"#;

const DATABASE: &str = r#"
variable "new" {}
resource "random_id" "primary" {
  byte_length = 4
  keepers     = { engine = var.new ? "postgres17" : "postgres15" }
}
resource "terraform_data" "replica" { count = var.new ? 1 : 2 }
"#;

#[test]
fn an_approver_follows_a_notices_link_signs_in_reviews_and_approves_by_keyboard() {
    let pipeline = format!(
        "{PIPELINE}team: @ID@\nsteps: [{{plan: @ID@}}, {{approval: Upgrade the database?, groups: [platform, reviewers]}}, {{apply: @ID@}}]"
    );
    let case = Case::with("shop", &pipeline, ROOT);
    case.write("tf/database/main.tf", DATABASE);
    case.open_channels();
    let first = case.run("awaiting_approval", &[]);
    case.json_as(&stack().exports_of("alice"), &["approve", &first.id])
        .exits(0);
    first.ends("succeeded");
    case.write(
        "tf/notify.tf",
        "resource \"terraform_data\" \"notify\" {\n  provisioner \"local-exec\" { command = \"true\" }\n}\n",
    );
    let run = case.run("awaiting_approval", &["--var", "value=v2"]);

    let browser = Browser::open(text(&case.notices("Approval Requested", 2)[1]["url"]));
    let shown = browser.sees("forced by keepers");
    let order = [
        "DESTROYS",
        "module.database",
        "terraform_data.replica[1]",
        "forced by keepers",
        "CHANGES",
        "\"shop:v1\" → \"shop:v2\"",
    ]
    .map(|part| {
        shown
            .find(part)
            .unwrap_or_else(|| panic!("no {part} in {shown}"))
    });
    assert!(
        order.is_sorted() && !shown.contains("never-shown"),
        "{shown}"
    );
    assert_has(&shown, "provisioner_blocks");
    let background = || browser.evaluate("getComputedStyle(document.body).backgroundColor");
    let light = background();
    browser.inspect("run");
    let is_dark = browser.look(390, "dark");
    assert_eq!(background() != light, is_dark);

    browser.look(1280, "dark");
    browser.choose("plangate");
    browser.sees("Waiting for you");
    browser.sees("Upgrade the database?");
    browser.choose(&run.id[..12]);
    browser.sees("forced by keepers");
    browser.press("a");
    browser.await_armed(&case.fill("Approve @ID@"));
    browser.press("\n");
    let run = run.ends("succeeded");
    assert_eq!(
        column(&run.view["approvals"][0]["decisions"], "by"),
        ["oidc:reviewer@example.com"]
    );
    browser.sees("reviewer@example.com (you)");

    let rollback = case.expect("awaiting_approval", &["rollback", "@ID@"]);
    browser.evaluate(&format!("location.hash = '#/runs/{}'", rollback.id));
    assert_has(
        browser.sees("undoes revision"),
        &format!("undoes revision 2, of run {}", &run.id[..12]),
    );
    browser.await_armed(&case.fill("Reject @ID@"));
    browser.choose("Reject");
    rollback.ends("rejected");
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn ten_thousand_changes_are_drawn_a_batch_at_a_time_and_can_be_searched() {
    let case = Case::with(
        "many",
        PIPELINE,
        "variable \"value\" {}\nresource \"terraform_data\" \"node\" { count = 10000 }",
    );
    let (run, (url, _server)) = (case.run("succeeded", &["--preview"]), case.ui());
    let browser = Browser::open(&url);
    browser.sees("Fleet");
    browser.evaluate(&format!("location.hash = '#/runs/{}'", run.id));
    browser.sees("9,800 left");
    let rows = || browser.evaluate("document.querySelectorAll('.resource').length");
    assert_eq!(rows(), 200);
    browser.press("/[9876]");
    browser.sees("1 of 10,000");
    assert_eq!(rows(), 1);
}
