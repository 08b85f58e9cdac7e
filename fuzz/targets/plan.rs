//! No plan panics its reader, and the pages of its summary add up to the whole.

#![no_main]

use plangate_plan::{redact::mask_plan, summary::PlanJson};
use serde_json::{Value, json};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (Ok(mut plan), Ok(mut export)) = (
        serde_json::from_str::<PlanJson>(input),
        serde_json::from_str::<Value>(input),
    ) else {
        return;
    };
    plan.mask_copies();
    let mut sensitive = plan.sensitive();
    sensitive.mark_rotated(plan.values());
    mask_plan(&mut export, &sensitive);
    _ = (
        plan.changes(),
        plan.effect(),
        plan.drifted(),
        plan.null_outputs(),
    );

    let summary = plan.summary(&sensitive);
    let (mut joined, mut next) = summary.page(0, 100);
    while let Some(start) = next {
        let (page, after) = summary.page(start, 100);
        joined.append(page);
        next = after;
    }
    assert_eq!(json!(joined), json!(summary));
});
