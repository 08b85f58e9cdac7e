//! Rollback plans an older revision against today's state. Pushing an old state
//! file instead would orphan whatever was created since.

use plangate_base::{Code, Failure, ProvisionerId, RunId};
use plangate_plan::{
    changes::PlannedChanges,
    history::ChangeHistory,
    rollback::{Guard, Since},
};
use plangate_spec::{
    Origin,
    drift::{DriftPurpose, Remedy},
    job::PlanJobSpec,
    report::Undone,
    toolchain::Package,
};

use crate::provisioner::{Provisioner, revision::Revision};

/// A revision with what it sealed.
pub struct Opened {
    pub revision: Revision,
    pub job_spec: PlanJobSpec,
    pub planned_changes: PlannedChanges,
}

fn no_revision(message: String, hint: String) -> Failure {
    Failure::new(Code::NoRevision, message, hint)
}

/// The last change that has not been rolled back. Going back by one that changed nothing would do nothing.
fn last_change(history: &[Revision]) -> Option<&Revision> {
    let mut newest = u32::MAX;
    for revision in history.iter().rev() {
        match revision.restores.filter(|_| revision.complete) {
            _ if revision.number > newest => {}
            Some(restored) => newest = restored,
            None if revision.changed && !revision.remedy => return Some(revision),
            None => {}
        }
    }
    None
}

/// What was live before the last change, given the provisioner's `history`, oldest first.
pub fn previous(id: &ProvisionerId, history: &[Revision]) -> Result<u32, Failure> {
    let before = last_change(history).and_then(|change| change.previous);
    before.ok_or_else(|| {
        no_revision(
            format!("`{id}` has no revision before its last change"),
            format!("`plangate destroy {id}` removes what it made"),
        )
    })
}

/// The revision to plan, given the provisioner's `history`, oldest first. `None` if there was nothing before the run.
fn target(
    origin: &Origin,
    provisioner: &Provisioner,
    history: &[Revision],
    run: &RunId,
) -> Result<Option<u32>, Failure> {
    let id = &provisioner.id;
    let list = format!("`plangate revisions {id}` lists them");
    let find = |number: u32| history.iter().find(|revision| revision.number == number);
    let Some(latest) = history.last() else {
        return Err(no_revision(
            format!("`{id}` has no revision"),
            format!("a run makes one, and so does `plangate adopt {id}`"),
        ));
    };
    match origin {
        Origin::BeforeRun | Origin::BeforeOtherRun(_) | Origin::Inputs(_) => {
            match history
                .iter()
                .find(|revision| revision.run() == run && revision.changed)
            {
                Some(first) => Ok(first.previous),
                None => Err(no_revision(
                    format!("the apply of `{id}` by run {run} is not on record"),
                    format!("see what stands with `plangate state pull {id}`"),
                )),
            }
        }
        Origin::Live(_) | Origin::Downstream(_) => provisioner.live_revision().map(Some),
        Origin::BeforePullRequest => match &provisioner.held_by {
            Some(hold) => Ok(hold.live),
            None => Err(no_revision(
                format!("no pull request holds `{id}` any more"),
                list,
            )),
        },
        Origin::Latest if latest.complete => Ok(Some(latest.number)),
        Origin::Latest => Ok(Some(provisioner.live.unwrap_or(latest.number))),
        Origin::Revision(number) => match find(*number) {
            Some(revision) if revision.complete && !revision.destroyed => Ok(Some(*number)),
            Some(_) => Err(no_revision(
                format!("revision {number} of `{id}` failed, or was a destroy"),
                list,
            )),
            None => Err(no_revision(
                format!("`{id}` has no revision {number}"),
                list,
            )),
        },
        Origin::Previous => previous(id, history).map(Some),
    }
}

/// The order that plans `base` again, now that `later` have been applied.
pub fn replan(
    base: &Opened,
    later: &[Opened],
    destroy: bool,
    mut guard: Option<Guard>,
) -> PlanJobSpec {
    let mut job_spec = PlanJobSpec {
        // It may have been renamed since.
        provisioner: base.revision.provisioner.clone(),
        destroy,
        drift_purpose: None,
        drift_context: None,
        recheck: None,
        restores: None,
        earlier_states: Vec::new(),
        commit: base.revision.commit.clone(),
        ..base.job_spec.clone()
    };
    job_spec.inputs.replace.clear();
    // The lock file that is put together for it must stand, and may need more checksums.
    job_spec
        .inputs
        .flags
        .init
        .retain(|flag| !flag.starts_with("-upgrade") && !flag.starts_with("-lockfile"));
    if let Some(newest) = later.last() {
        take_newer_settings(&mut job_spec, &newest.job_spec);
    }
    let scope = |spec: &PlanJobSpec| (spec.inputs.targets.clone(), spec.inputs.flags.excludes());
    let is_partial = scope(&job_spec) != Default::default();
    let is_alike = |opened: &Opened| scope(&opened.job_spec) == scope(&job_spec);
    if destroy {
        job_spec.inputs.targets.clear();
        job_spec.inputs.flags.exclude_nothing();
    } else if is_partial && !later.iter().all(is_alike) {
        // Outside its targets, that revision's configuration was never applied, and perhaps never approved.
        job_spec.inputs.targets.clear();
        job_spec.inputs.flags.exclude_nothing();
        guard.iter_mut().for_each(|guard| {
            guard.doubts.push(format!(
                "revision {} was applied to some targets only",
                base.revision.number
            ))
        });
    }
    let undone = |Opened { revision, .. }: &Opened| Undone {
        revision: revision.number,
        run: revision.run().clone(),
        commit: revision.commit.clone(),
    };
    let undoes = later
        .iter()
        .rev()
        .filter(|_| guard.is_some())
        .take(10)
        .map(undone)
        .collect();
    PlanJobSpec {
        since: Some(since(base, later, destroy)),
        guard,
        undoes,
        ..job_spec
    }
}

/// What the revisions after `base` did that its configuration does not know of.
fn since(base: &Opened, later: &[Opened], destroy: bool) -> Since {
    let mut since = Since::default();
    if !destroy {
        let change_history = ChangeHistory::of(later.iter().map(|opened| &opened.planned_changes));
        since.hints = match later
            .last()
            .unwrap_or(base)
            .job_spec
            .tools
            .release()
            .has_removed_blocks()
        {
            true => change_history.hints(&base.planned_changes.resources),
            false => change_history.moves(),
        };
    }
    for opened in later.iter().rev() {
        let PlannedChanges {
            declarations,
            lock_file,
            ..
        } = &opened.planned_changes;
        for declaration in declarations {
            if !since
                .declarations
                .iter()
                .any(|known| known.name == declaration.name)
            {
                since.declarations.push(declaration.clone());
            }
        }
        since
            .lock_files
            .extend((!since.lock_files.contains(lock_file)).then(|| lock_file.clone()));
    }
    since
}

/// A provider that was added since needs its settings, and the state may need the newer engine.
fn take_newer_settings(job_spec: &mut PlanJobSpec, newest: &PlanJobSpec) {
    let own = std::mem::replace(&mut job_spec.tools, newest.tools.clone()).packages;
    let dropped = |old: &Package| !newest.tools.packages.iter().any(|new| new.name == old.name);
    job_spec
        .tools
        .packages
        .extend(own.into_iter().filter(dropped));
    // The roles of then may be gone, or unable to undo what came since.
    (job_spec.inputs.plan, job_spec.inputs.apply) =
        (newest.inputs.plan.clone(), newest.inputs.apply.clone());
    job_spec.inputs.runner = newest.inputs.runner.clone();
    job_spec.later_vars = newest
        .later_vars
        .clone()
        .into_iter()
        .chain(newest.inputs.vars.clone())
        .collect();
    for (name, value) in &newest.inputs.env {
        job_spec
            .inputs
            .env
            .entry(name.clone())
            .or_insert_with(|| value.clone());
    }
}

/// For undoing `later`, the revisions since the target. Within `run`, only that run's own changes count as undone.
pub fn guard(later: &[Opened], run: Option<&RunId>) -> Guard {
    let own = |opened: &&Opened| run.is_none_or(|run| opened.revision.run() == run);
    let others = later
        .iter()
        .skip_while(|opened| !own(opened))
        .filter(|opened| !own(opened) && opened.revision.changed);
    let doubts = others
        .map(|opened| format!("run {} has applied since", opened.revision.run()))
        .collect();
    Guard {
        change_history: ChangeHistory::of(
            later
                .iter()
                .filter(own)
                .map(|opened| &opened.planned_changes),
        ),
        doubts,
        only_doubts: false,
    }
}

/// The plan of the live revision, for drift. Drift can be anywhere, so a `--target` of the run that made the revision does not hold.
/// `was_targeted` is whether that run had one, which a revision of format 1 does not say itself.
pub fn for_drift(
    mut job_spec: PlanJobSpec,
    purpose: DriftPurpose,
    revision: u32,
    was_targeted: bool,
) -> PlanJobSpec {
    job_spec.drift_purpose = Some(purpose);
    let Some(own_targets) = job_spec
        .inputs
        .own_targets
        .clone()
        .or(was_targeted.then(Vec::new))
    else {
        return job_spec;
    };
    job_spec.inputs.targets = own_targets.clone();
    job_spec.inputs.own_targets = Some(own_targets);
    if purpose == DriftPurpose::Remedy(Remedy::Revert) {
        // Outside its targets, that revision's configuration was never applied, and perhaps never approved.
        let doubts = vec![format!(
            "revision {revision} was applied to some targets only"
        )];
        job_spec.guard = Some(Guard {
            doubts,
            only_doubts: true,
            ..Guard::default()
        });
        job_spec.inputs.own_targets = None;
    }
    job_spec
}

/// The revisions that a plan of an earlier one must take into account.
pub struct Undoing {
    /// The revision to plan. `None` if there was nothing before the run.
    pub target: Option<u32>,
    /// The first of those whose changes it undoes.
    pub since: u32,
    /// Whether it is held to undoing only what its own run did.
    pub within_run: bool,
    pub is_guarded: bool,
}

/// `run` is the one whose changes are meant. `on_failure` is whether the plan is to undo a failed stage. A destroy there is held to what this run did, whichever revision it plans.
pub fn choose(
    origin: &Origin,
    on_failure: bool,
    provisioner: &Provisioner,
    history: &[Revision],
    run: &RunId,
) -> Result<Undoing, Failure> {
    let target = target(origin, provisioner, history, run)?;
    let within_run = on_failure
        || matches!(
            origin,
            Origin::BeforeRun | Origin::BeforeOtherRun(_) | Origin::Inputs(_)
        );
    let first_own = history
        .iter()
        .find(|revision| within_run && revision.run() == run)
        .map(|revision| revision.number);
    let of_pull_request = provisioner
        .held_by
        .as_ref()
        .filter(|_| *origin == Origin::BeforePullRequest);
    let first_own = of_pull_request
        .map(|hold| hold.first_revision)
        .or(first_own)
        .unwrap_or(0);
    let since = target.map_or(first_own, |target| target + 1);
    Ok(Undoing {
        target,
        since: if on_failure {
            since.min(first_own)
        } else {
            since
        },
        within_run,
        is_guarded: on_failure
            || !matches!(
                origin,
                Origin::Latest | Origin::Live(_) | Origin::Downstream(_)
            ),
    })
}
