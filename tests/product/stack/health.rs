//! Each provisioner's health and each run's row, in the terminal.

use serde_json::{Value, json};

use crate::{fixtures::health::FRAGILE, support::*};

/// Copies the one provisioner's item under each of `names`.
fn copy_item(case: &Case, item: &Value, names: &[String]) {
    for batch in names.chunks(25) {
        let puts = batch.iter().map(|name| {
            let copy: Value =
                serde_json::from_str(&item.to_string().replace(&case.id, name)).unwrap();
            json!({"PutRequest": {"Item": copy}})
        });
        let items = json!({"RequestItems": {&case.stack().table: Value::from_iter(puts)}});
        case.stack()
            .aws
            .call("DynamoDB_20120810.BatchWriteItem", items);
    }
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn the_page_of_five_thousand_opens_without_reading_them_all_and_an_upgrade_reads_the_earlier_runs()
{
    let case = Case::with("zfleet", &unattended(), FRAGILE).on_own_stack(&[]);
    let (aws, table) = (&case.stack().aws, &case.stack().table);
    let key = |partition: &str, sort: &str| json!({"TableName": table, "Key": {"pk": {"S": partition}, "sk": {"S": sort}}});
    case.json(&["register", "pipeline.yaml"]).exits(0);
    let untouched =
        aws.call("DynamoDB_20120810.GetItem", key("provisioner", &case.id))["Item"].clone();
    let failed = case.run("failed", &["--var", "value=broken"]);
    eventually("the outbox to empty", || {
        case.stack().outbox().is_empty().then_some(())
    });

    // As an earlier release would have left it: no health, no list of its runs, and a tick that has not asked for them.
    copy_item(&case, &untouched, std::slice::from_ref(&case.id));
    aws.call(
        "DynamoDB_20120810.DeleteItem",
        key(&case.fill("runs#@ID@"), &failed.id),
    );
    // The newest run is one whose spec is gone. It must not keep the others unread.
    let newest = aws.call("DynamoDB_20120810.GetItem", key("run", &failed.id))["Item"].to_string();
    let newest: Value = serde_json::from_str(&newest.replace(&failed.id, &"7".repeat(26))).unwrap();
    aws.call(
        "DynamoDB_20120810.PutItem",
        json!({"TableName": table, "Item": newest}),
    );
    case.json(&["status"]).exits(0);
    aws.call("DynamoDB_20120810.DeleteItem", key("tick", "last"));
    eventually("the earlier run to be read", || {
        (case.json(&["status"]).json()["unwell"] == 1).then_some(())
    });
    assert_eq!(
        column(&case.json(&["runs", "--provisioner", "@ID@"]).json(), "id"),
        [&failed.id]
    );

    copy_item(
        &case,
        &untouched,
        &Vec::from_iter((0..5000).map(|number| format!("root-{number:04}"))),
    );
    // Whatever came to read this one would fail.
    let mut unreadable = untouched.clone();
    unreadable["body"] = json!({"S": "{}"});
    copy_item(&case, &unreadable, &["root-1000".to_owned()]);
    case.json(&["status"]).refusal();
    let (url, _server) = case.ui();
    let browser = Browser::open(&url);
    browser.sees("Next page");
    assert_has(browser.sees("1 failing"), &case.id);

    copy_item(&case, &untouched, &["root-1000".to_owned()]);
    browser.click("Next page");
    browser.sees("root-0799");
    browser.fill("[name=search]", "4999");
    browser.sees("root-4999");
    assert_eq!(
        items(&case.json(&["status"]).exits(1).json()["provisioners"]).len(),
        5001
    );
}
