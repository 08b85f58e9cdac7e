use plangate_base::Digest;
use plangate_plan::summary::PlanJson;
use serde_json::{Value, json};

use super::*;

fn step(provisioner: &str, error: Option<&str>) -> Value {
    let status = if error.is_some() {
        "failed"
    } else {
        "succeeded"
    };
    let error = error.map(|message| json!({"code": "plan_failed", "message": message, "hint": ""}));
    json!({"stage": provisioner, "id": "plan", "kind": "plan", "status": status, "provisioner": provisioner, "error": error, "has_log": true})
}

fn plan(provisioner: &str, action: &str, count: usize) -> Value {
    let change = json!({"actions": [action], "before": {"v": "@here </details> ```"}, "after": {"v": "x".repeat(80)}});
    let resources: Value = (0..count)
        .map(|index| json!({"address": format!("a.b[{index}]"), "change": change}))
        .collect();
    let plan: PlanJson = serde_json::from_value(json!({"resource_changes": resources})).unwrap();
    json!({
        "stage": provisioner, "step": "plan", "provisioner": provisioner, "digest": Digest::of(""), "has_changes": true,
        "changes": plan.changes(), "output_changes": 0, "destroy": false, "hazards": [], "findings": [],
        "commits": {}, "exports": [], "actions": 0, "undoes": [], "summary": plan.summary(&plan.sensitive()),
    })
}

fn run(id: &str, steps: Vec<Value>, plans: Vec<Value>) -> RunView {
    let has_failed = steps.iter().any(|step| step["status"] == "failed");
    let view = json!({
        "id": id, "pipeline": "all", "status": if has_failed { "failed" } else { "succeeded" }, "starter": "someone",
        "intent": {"command": "run", "pipeline": "all", "options": {"preview": true}}, "created_at": "2030-01-01T00:00:00Z",
        "steps": steps, "plans": plans, "approvals": [], "unrecorded": [], "variables": {}, "may_start": false,
        "kind": "preview", "title": "preview", "result": "",
    });
    serde_json::from_str(&view.to_string()).unwrap()
}

fn preview(runs: Vec<RunView>) -> PreviewView {
    PreviewView::new("all".parse().unwrap(), None, runs)
}

fn markdown(preview: PreviewView, can_fold: bool, room: usize) -> String {
    let comment = Comment {
        head: "abc",
        notes: &[],
        edits: "",
        previews: &[preview],
        progress: &[],
        page_of: &|run| Some(format!("https://example.com/review#{run}")),
        can_fold,
    };
    comment.markdown(room)
}

#[test]
fn it_leads_with_a_table_and_destruction_names_what_failed_and_folds_the_diffs() {
    let steps = vec![
        step("dev", None),
        step("prod", None),
        step("test", Some("no such module")),
    ];
    let plans = vec![plan("dev", "update", 1), plan("prod", "delete", 1)];
    let text = markdown(preview(vec![run("one", steps, plans)]), true, 65_536);
    let in_order = [
        "| `prod` | ⚠️ 1 to delete |",
        "| `test` | ❌ **failed**",
        "| `dev` | 1 to update |",
        "prod: delete a.b[0]",
        "test: no such module",
        "<details><summary>⚠️ <code>prod</code>",
        "<details><summary><code>dev</code>",
    ];
    let places = in_order.map(|part| {
        text.find(part)
            .unwrap_or_else(|| panic!("{part} in {text}"))
    });
    assert!(
        places.is_sorted() && !text.contains("NOT the whole"),
        "{text}"
    );
    let mut outside_fences = text.split("````").step_by(2);
    assert!(outside_fences.all(|part| !part.contains("@here")), "{text}");
}

#[test]
fn two_hundred_provisioners_fit_every_hosts_limit_and_the_gravest_are_shown() {
    for (name_length, resources) in [(20, 1), (20, 30), (64, 30)] {
        let name = |number: usize| format!("{number:0name_length$}");
        let error = |number: usize| (number % 50 == 7).then(|| "long error\n".repeat(400));
        let action = |number| if number == 199 { "delete" } else { "update" };
        for (room, can_fold) in [(32_000, false), (65_000, true), (500_000, true)] {
            let steps = (0..200).map(|number| step(&name(number), error(number).as_deref()));
            let plans = (0..200).filter(|number| error(*number).is_none());
            let plans = plans.map(|number| plan(&name(number), action(number), resources));
            let text = markdown(
                preview(vec![run("one", steps.collect(), plans.collect())]),
                can_fold,
                room,
            );
            assert!(text.len() <= room, "{} of {room}", text.len());
            assert!(text.contains(&format!("{}: delete a.b[0]", name(199))));
            assert!(text.contains(&format!("{}: long error", name(157))));
            assert_eq!(
                text.matches("<details>").count(),
                text.matches("\n</details>").count()
            );
            assert_eq!(
                text.matches("\n| `").count() == 200,
                name_length == 20 || can_fold
            );
            let is_whole = text.matches("update  a.b[").count() == 195 * resources;
            assert!(is_whole || text.contains("NOT the whole change"));
        }
    }
}

#[test]
fn a_later_run_takes_the_place_of_only_what_it_plans() {
    let first = || {
        run(
            "one",
            vec![step("dev", Some("broken")), step("prod", Some("broken"))],
            Vec::new(),
        )
    };
    let again =
        |id: &str, name: &str| run(id, vec![step(name, None)], vec![plan(name, "create", 1)]);
    assert_eq!(
        preview(vec![first(), again("two", "dev")]).status(),
        (
            CommitState::Failure,
            "The preview of prod failed: plan_failed".to_owned()
        )
    );
    assert_eq!(
        preview(vec![first(), again("two", "dev"), again("three", "prod")]).status(),
        (
            CommitState::Success,
            "dev: 1 to create; prod: 1 to create".to_owned()
        )
    );
}

#[test]
fn plans_that_are_alike_have_one_row_and_one_diff_after_those_that_stand_alone() {
    let names = ["a", "b", "c", "d", "e", "f", "odd"];
    let steps = names.map(|name| step(name, None));
    let mut view = run(
        "one",
        steps.into(),
        names.map(|name| plan(name, "update", 1)).into(),
    );
    for plan in &mut view.plans {
        let name = plan.provisioner.to_string();
        plan.made_at = Some(view.line.created_at);
        plan.forms = vec![plangate_plan::summary::Form {
            digest: Digest::of(name.len().to_string()),
            facts: [("var.note".to_owned(), format!("@{name} ```\n"))].into(),
        }];
    }
    let text = markdown(preview(vec![view]), true, 65_536);
    let in_order = [
        "| `odd` | 1 to update |\n| `a` and 5 more alike | 1 to update |\n\n",
        "<code>odd</code>",
        "<code>a</code> and 5 more alike",
        "provisioner  var.note",
        "c            \"@c `\u{200b}`\u{200b}`\\n\"",
    ];
    let places = in_order.map(|part| text.find(part).unwrap_or_else(|| panic!("{part}\n{text}")));
    assert!(places.is_sorted(), "{text}");
    assert_eq!(text.matches("````diff").count(), 2);
}
