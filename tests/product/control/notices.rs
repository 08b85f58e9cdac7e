//! Status events, and what people are told.

use crate::support::*;

#[test]
fn a_pipeline_has_a_channel_told_of_the_milestones_that_it_names() {
    let pipeline = "name: @ID@\nteam: @ID@\nnotify: [{channel: @ID@, on: [started, succeeded, failed]}]\nsteps: [{approval: Go?}]";
    let case = Case::with("milestones", pipeline, "");
    case.open_channels();
    case.run("awaiting_approval", &[])
        .approve()
        .ends("succeeded");
    let mut titles = Vec::from_iter(
        case.notices("Run Status Changed", 2)
            .iter()
            .map(|notice| text(&notice["title"]).to_owned()),
    );
    titles.sort();
    assert_eq!(
        titles,
        ["@ID@ has started", "@ID@ has succeeded"].map(|title| case.fill(title))
    );
}
