//! The page with many provisioners, in a real browser.

use serde_json::json;

use crate::{fixtures::rollouts::*, support::*};

#[test]
fn no_arrow_of_the_graph_passes_behind_a_box_and_each_is_a_real_dependency() {
    let links = [
        ("b", "a"),
        ("c", "a b"),
        ("d", "a c"),
        ("e", "a b d"),
        ("f", "a"),
        ("g", "f b"),
        ("h", "a e g"),
    ];
    let provisioner = |(name, needs): (&str, &str)| {
        let needs = Vec::from_iter(
            needs
                .split_whitespace()
                .map(|other| format!("@ID@-{other}")),
        );
        format!(
            "  @ID@-{name}: {{source: {{path: ./tf}}, environment: one, depends_on: [{}]}}\n",
            needs.join(", ")
        )
    };
    let all: String = [("a", "")]
        .into_iter()
        .chain(links)
        .map(provisioner)
        .collect();
    let pipeline = format!(
        "name: @ID@\nrollout: [{{environments: [one], approval: none}}]\nprovisioners:\n{all}"
    );
    let case = Case::with("graph", &pipeline, RECORDER);
    case.run("succeeded", &[]);

    // Those that it depends on are drawn too, though they do not fit the search.
    let (browser, _server) = case.browse("dependencies?search=@ID@-h");
    browser.until("document.querySelectorAll('.node').length === 8");
    let arrows = browser.evaluate(
        "[...document.querySelectorAll('.graph path')].map((one) => one.dataset.key).sort()",
    );
    let mut expected: Vec<String> = (links.iter())
        .flat_map(|(name, needs)| {
            needs
                .split(' ')
                .map(move |other| format!("@ID@-{other} @ID@-{name}"))
        })
        .map(|arrow| case.fill(&arrow))
        .collect();
    expected.sort();
    assert_eq!(arrows, json!(expected));
    let faults = "[...document.querySelectorAll('.graph path')].filter((path) => {
        const boxOf = (id) => document.querySelector(`.node[data-key=${id}] rect`).getBBox();
        const has = (box, {x, y}, margin) => x > box.x - margin && x < box.x + box.width + margin && y > box.y - margin && y < box.y + box.height + margin;
        const points = Array.from({length: path.getTotalLength()}, (_, length) => path.getPointAtLength(length));
        const ends = path.dataset.key.split(' ');
        const others = [...document.querySelectorAll('.node')].map((one) => one.dataset.key).filter((id) => !ends.includes(id)).map(boxOf);
        const isCutOff = points.some((point) => !has(path.ownerSVGElement.viewBox.baseVal, point, 0));
        return isCutOff || !has(boxOf(ends[0]), points[0], 3) || !has(boxOf(ends[1]), points.at(-1), 3) || points.some((point) => others.some((box) => has(box, point, 3)));
    }).map((path) => path.dataset.key)";
    assert_eq!(browser.evaluate(faults), json!([]));
    browser.inspect("graph");
}

/// A change to `count` provisioners, two of which differ, with a bake after each batch.
fn a_rollout_shows_its_bake_and_its_alarm(count: usize) {
    let case = Case::in_process("bake");
    case.write("tf/main.tf", RECORDER);
    let roles = roles(&case);
    let tenants = Vec::from_iter((3..=count).map(|number| format!("prod-{number:03}")));
    let write = |value: &str, own: &str, production: &str| {
        let pipeline = format!(
            "
name: @ID@
team: trusted
discover:
  - source: {{path: ./tf}}
    matrix: {{tenant: [dev, staging, {}]}}
    with: {{{roles}, recheck_after: 1d, vars: {{value: {value}}}}}
provisioners: {{{own}}}
rollout: [{{environments: [dev, staging], approval: none}}, {{environments: ['prod-*'], {production}}}]",
            tenants.join(", ")
        );
        case.write("pipeline.yaml", &pipeline);
    };
    write("v1", "", "approval: none");
    case.detach(&[]).ends("succeeded");
    let own = "@ID@-prod-007: {vars: {value: odd}}, @ID@-prod-009: {vars: {value: odder}}";
    write(
        "v2",
        own,
        "batches: [1, 25%], then: [{watch: {alarms: ['@ID@-*'], for: 30m}}]",
    );
    set_alarm(&case, "OK");
    let run = case.detach(&[]).reaches("awaiting_approval");

    let (browser, _server) = case.browse(&format!("runs/{}", run.id));
    let alike = count - 4;
    browser.sees(&format!("3 decisions, on {} plans", count - 2));
    assert_eq!(browser.texts(".tile").len(), count);
    browser.inspect(&format!("asking-{count}"));
    browser.press("jja");
    browser.decide(&format!("Approve {alike} plans"));
    browser.sees(&case.fill("OK: @ID@-errors"));
    assert_has(
        &browser.texts(".test")[0],
        &case.fill("of 30 min watching alarms @ID@-*"),
    );
    assert_eq!(
        browser
            .texts(".batch:first-child:has(.test) .tile.applied")
            .len(),
        1
    );
    browser.evaluate("scrollTo(0, 0)");
    browser.inspect(&format!("baking-{count}"));

    set_alarm(&case, "ALARM");
    run.ends("rolled_back");
    browser.sees(&case.fill("Revision 1 of @ID@-prod-003 is live again"));
    assert_has(
        &browser.texts(".test")[0],
        &case.fill("alarm `@ID@-errors` is ALARM"),
    );
    assert_eq!(browser.texts(".tile.undone").len(), 1);
    browser.inspect(&format!("undone-{count}"));

    browser.go("runs?status=failed");
    browser.sees_in("tbody .badge", &["failed, rolled back"]);
    browser.click("Fleet");
    browser.until(&format!(
        "document.querySelectorAll('.cell').length === {count}"
    ));
    browser.inspect(&format!("fleet-{count}"));
}

#[test]
fn a_rollout_of_12_shows_its_bake_and_its_alarm() {
    a_rollout_shows_its_bake_and_its_alarm(12);
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_rollout_of_200_shows_its_bake_and_its_alarm() {
    a_rollout_shows_its_bake_and_its_alarm(200);
}
