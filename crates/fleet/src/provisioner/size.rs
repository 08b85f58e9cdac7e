//! However long a provisioner lives, its record fits DynamoDB's 400 KB.

use std::collections::BTreeSet;

use plangate_base::{Code, Digest, Failure, PipelineName, ProvisionerId, RunId, Time};
use plangate_pipeline::git_host::{PullRequestKey, Repository};
use plangate_plan::{drift::LISTED_BYTES, gate::Gate};
use plangate_run::records::drift::DriftCheck;
use plangate_spec::ProvisionerSettings;
use serde_json::json;

use super::{
    Hold, LIST_BYTES, Owner, Provisioner, PullRequestHold,
    baseline::Baseline,
    health::verdicts::MOST_DEPENDENCIES,
    history::Mark,
    keep_newest,
    revision::{ADDRESS_LENGTH, NAMED_RESOURCES},
    waivers::{WAIVERS_BYTES, Waiver},
    wanted::{
        Change, Consent, MERGES_BYTES, MOST_AFTER, MergeCommit, NewCommit, REASON_BYTES, Wanted,
    },
};

const NOW: Time = Time(jiff::Timestamp::UNIX_EPOCH);
/// For its ids, numbers, digests and wrapped keys, and for the item's own keys.
const ROOM: usize = 20_000;

/// JSON spells each of its characters with six.
fn text(length: usize) -> String {
    "\u{1}".repeat(length)
}

fn ids(count: usize) -> BTreeSet<ProvisionerId> {
    (0..count)
        .map(|number| format!("p{number:063}").parse().unwrap())
        .collect()
}

fn pull_request(number: u64) -> PullRequestKey {
    let repository = Repository {
        connector: "c".repeat(64),
        path: "p".repeat(255),
        default_branch: "b".repeat(255),
        ..Repository::default()
    };
    PullRequestKey { repository, number }
}

/// With the commits of 20 var files, and of 20 files for its backend.
fn baseline() -> Baseline {
    let commits = (0..40).map(|number| (format!("{number:064}"), "c".repeat(64)));
    Baseline {
        commits: commits.collect(),
        ..Baseline::default()
    }
}

fn wanted(pipeline: &PipelineName) -> Wanted {
    let merge = |number| MergeCommit {
        pull_request: pull_request(number),
        commit: "c".repeat(64),
    };
    let mut merges = (0..10).map(merge).collect();
    keep_newest(&mut merges, MERGES_BYTES);
    let commit = NewCommit {
        branch: Digest::of("").hex(),
        commit: "c".repeat(64),
        written: Some(Digest::of("")),
        by: "b".repeat(255),
        after: ids(MOST_AFTER),
        merges,
        commits_since: (0..super::wanted::MOST_COUNTS)
            .map(|number| (format!("{number:064}"), 100))
            .collect(),
    };
    Wanted {
        reason: Some(text(REASON_BYTES)),
        ..Wanted::new(pipeline, Change::Commit(commit), Consent::Given, NOW)
    }
}

#[test]
fn a_record_with_every_list_full_fits_an_item() {
    let (run, pipeline): (RunId, PipelineName) = ("r".parse().unwrap(), "p".parse().unwrap());
    let mut record = Provisioner::new("p".parse().unwrap());
    for number in 0..30 {
        record.want(wanted(&format!("p{number:099}").parse().unwrap()));
        record.note_preview(&pull_request(number));
        record
            .parameters
            .note_deletion(&[format!("{:01011}", number % 8)], NOW);
    }
    let list = "x".repeat(LIST_BYTES);
    record.sensitive_outputs = [list.clone()].into();
    record.paths = Some(vec![list.clone()]);
    record.passed = vec![Gate {
        groups: vec![list],
        ..Gate::default()
    }];
    record.resources = Some((vec![text(ADDRESS_LENGTH); NAMED_RESOURCES], usize::MAX));
    record.former_names = Vec::from_iter(ids(super::identifiers::MOST_FORMER_NAMES));
    record.reads = Some(ids(LIST_BYTES / 67));
    let settings = ProvisionerSettings {
        project: Some("x".repeat(ProvisionerSettings::MOST_BYTES)),
        ..ProvisionerSettings::default()
    };
    record.owner = Some(Owner {
        pipeline,
        created_at: NOW,
        team: None,
        settings,
    });

    let failure = Failure::new(Code::PlanFailed, text(100_000), text(100_000));
    record.drift = Some(DriftCheck {
        failed_checks: vec![text(300); 5],
        ..DriftCheck::of_error(None, failure.bounded(), NOW)
    });
    // A check that has an error lists no differences, and those take less.
    assert!(json!(record.drift).to_string().len() > 2 * LISTED_BYTES);
    record.waivers = vec![Waiver {
        address: String::new(),
        until: NOW,
        by: String::new(),
        comment: "x".repeat(WAIVERS_BYTES),
    }];
    record.hold = Some(Hold {
        by: "b".repeat(255),
        at: NOW,
        comment: text(1000),
    });
    record.baseline = Some(baseline());
    record.held_by = Some(PullRequestHold {
        pull_request: pull_request(1),
        base: "b".repeat(255),
        by: "b".repeat(255),
        at: NOW,
        live: None,
        baseline: Some(baseline()),
        first_revision: 1,
        has_changed: true,
        outputs_taken: record.wanted.last().cloned(),
    });
    let mark = Some(Mark {
        run: run.clone(),
        at: NOW,
        reason: Some(text(200)),
    });
    record.history.applied = mark.clone();
    record.history.half_applied = mark.clone();
    record.history.failed = mark;
    record.history.depends_on = Some((run, ids(MOST_DEPENDENCIES)));

    let size = json!(record).to_string().len();
    assert!(size + ROOM < 400_000, "{size} bytes");
}
