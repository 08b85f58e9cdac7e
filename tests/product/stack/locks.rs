use std::thread;

use crate::support::*;

#[test]
#[ignore = "slow: .ci/release runs it"]
fn ten_runs_started_at_once_apply_one_at_a_time_in_the_order_of_the_queue() {
    let configuration = RECORDER.replace(
        "sleep 0.1; done",
        "sleep 0.1; done; sleep 0.2; echo end >> '@DIR@/applied'",
    );
    let case = Case::with(
        "queue",
        &unattended().replace("<+pipeline.variables.value>", "<+run.id>"),
        &configuration,
    );
    case.write("hold", "");
    case.json(&["register", "pipeline.yaml"]).exits(0);
    let start = || case.found(case.json(&["run", "@ID@", "--detach"]).exits(0).json());
    let mut runs: Vec<Run<'_>> = thread::scope(|scope| {
        [(); 10]
            .map(|()| scope.spawn(start))
            .map(|starter| starter.join().unwrap())
            .into()
    });
    runs.push(start());

    let lock = case.locks().remove(0);
    let order = [
        vec![text(&lock["holder"]["run"])],
        column(&lock["queue"], "run"),
    ]
    .concat();
    assert_eq!(order.len(), 11);
    assert_eq!(
        order[10], runs[10].id,
        "the run started last is last in line"
    );
    assert_eq!(runs[10].view["status"], "queued");
    case.remove("hold");
    for id in &order {
        case.expect("succeeded", &["wait", id]);
    }
    assert_eq!(
        case.read("applied"),
        order
            .iter()
            .map(|id| format!("{id}\nend\n"))
            .collect::<String>()
    );
    assert!(case.locks().is_empty());
}
