use plangate_base::{Span, Time};

use super::{HealthStatus::*, *};
use crate::provisioner::{
    Hold,
    history::{RunVerdict, RunVerdictKind as Kind},
};

fn minute(number: u32) -> Time {
    Time(Default::default()) + Span::minutes(number.into())
}

/// Run `rN` gives its verdict at minute N.
fn after(verdicts: &[(Kind, u32)]) -> Provisioner {
    let mut record = Provisioner::new("app".parse().unwrap());
    record.live = Some(1);
    for (kind, number) in verdicts {
        let mark = Mark {
            run: format!("r{number}").parse().unwrap(),
            at: minute(*number),
            reason: None,
        };
        record.history.take(&RunVerdict {
            provisioner: record.id.clone(),
            kind: *kind,
            mark,
        });
    }
    record
}

fn brief(record: &Provisioner) -> (HealthStatus, String) {
    let health = record.health();
    (
        health.status,
        health.run.map(|run| run.to_string()).unwrap_or_default(),
    )
}

#[test]
fn verdicts_give_the_same_health_in_any_order_and_however_often_they_come() {
    for (verdicts, status, run) in [
        (
            &[(Kind::Applied, 1), (Kind::Failed, 2), (Kind::Failed, 3)],
            Failing,
            "r3",
        ),
        (
            &[
                (Kind::Applied, 1),
                (Kind::HalfApplied, 2),
                (Kind::Failed, 3),
            ],
            HalfApplied,
            "r2",
        ),
        (
            &[
                (Kind::Applied, 1),
                (Kind::HalfApplied, 2),
                (Kind::RolledBack, 3),
            ],
            RolledBack,
            "r3",
        ),
        (
            &[(Kind::Failed, 1), (Kind::RolledBack, 2), (Kind::Applied, 3)],
            Well,
            "r3",
        ),
    ] {
        for order in [
            [0, 1, 2],
            [0, 2, 1],
            [1, 0, 2],
            [1, 2, 0],
            [2, 0, 1],
            [2, 1, 0],
        ] {
            let twice = [order, order]
                .concat()
                .into_iter()
                .map(|index| verdicts[index]);
            let record = after(&Vec::from_iter(twice));
            assert_eq!(
                brief(&record),
                (status, run.to_owned()),
                "{verdicts:?} {order:?}"
            );
        }
    }
}

#[test]
fn a_series_dates_from_its_first_run() {
    let mut verdicts = vec![(Kind::Failed, 1), (Kind::Applied, 2), (Kind::Applied, 3)];
    assert_eq!(after(&verdicts).health().since, Some(minute(2)));
    verdicts.extend([(Kind::Failed, 4), (Kind::Failed, 5)]);
    assert_eq!(after(&verdicts).health().since, Some(minute(4)));
}

#[test]
fn drift_lasts_from_its_first_check_until_a_later_run_mends_it() {
    let check = |number| {
        let findings = plangate_plan::drift::DriftFindings {
            drifted: plangate_plan::drift::Drifted::of(["a.b".to_owned()].iter()),
            ..Default::default()
        };
        DriftCheck::clean(Some("check".parse().unwrap()), minute(number)).with_findings(findings)
    };
    for (mended_at, status) in [(1, Drifted), (4, Well)] {
        let mut record = after(&[(Kind::DriftMended, mended_at)]);
        record.record_check(check(2), minute(2));
        record.record_check(check(3), minute(3));
        assert_eq!(record.health().status, status);
        record.record_check(check(5), minute(5));
        let since = if status == Well { 5 } else { 2 };
        assert_eq!(
            (record.health().status, record.health().since),
            (Drifted, Some(minute(since)))
        );
    }
}

#[test]
fn a_release_ends_a_hold_and_the_next_a_rollback_but_no_failure() {
    let mut record = after(&[(Kind::RolledBack, 1)]);
    record.hold = Some(Hold {
        by: "ada".to_owned(),
        at: minute(2),
        comment: "wait".to_owned(),
    });
    assert_eq!(record.health().status, RolledBack);
    record.release(minute(3));
    assert_eq!((record.health().status, &record.hold), (RolledBack, &None));
    let before = record.clone();
    record.release(minute(4));
    record.follow_change(&before, minute(4));
    assert_eq!(
        (record.health().status, record.health().since),
        (Well, Some(minute(4)))
    );
    let mut record = after(&[(Kind::Failed, 1)]);
    record.release(minute(2));
    assert_eq!(record.health().status, Failing);
}
