//! Rollback plans an older revision against today's state. Pushing an old state
//! file instead would orphan whatever was created since.

mod footprint;
#[cfg(test)]
mod tests;
mod trail;

use serde::{Deserialize, Serialize};

pub use self::{
    footprint::{Creation, Declaration, Footprint, Inventory, Progress, Touch, Unrecorded},
    trail::Trail,
};
use crate::{
    Code, Failure, RunId,
    job::PlanOrder,
    provisioner::{Provisioner, Revision},
    spec::Origin,
    toolchain::Package,
};

/// What a plan must make up for when its configuration is older than the state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Since {
    /// `moved` and `removed` blocks.
    pub hints: String,
    /// Newest first.
    pub declarations: Vec<Declaration>,
    pub lock_files: Vec<String>,
}

/// What a plan is held to, if it is to be applied unattended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Guard {
    pub trail: Trail,
    /// Reasons to ask, whatever the plan turns out to be.
    pub doubts: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Undone {
    pub revision: u32,
    pub run: RunId,
    pub commit: Option<String>,
}

/// A revision with what it sealed.
pub struct Opened {
    pub revision: Revision,
    pub order: PlanOrder,
    pub footprint: Footprint,
}

fn no_revision(message: String, hint: String) -> Failure {
    Failure::new(Code::NoRevision, message, hint)
}

/// The revision to plan, given the provisioner's `history`, oldest first. `None` if there was nothing before the run.
pub fn target(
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
        Origin::BeforeRun | Origin::Inputs(_) => {
            match history.iter().find(|revision| revision.run() == run && revision.changed) {
                Some(first) => Ok(first.previous),
                None => Err(no_revision(
                    format!("this run's apply of `{id}` is not on record"),
                    format!("see what stands with `plangate state pull {id}`"),
                )),
            }
        }
        Origin::Live(_) => provisioner.live_revision().map(Some),
        Origin::Latest if latest.complete => Ok(Some(latest.number)),
        Origin::Latest => Ok(Some(provisioner.live.unwrap_or(latest.number))),
        Origin::Revision(number) => match find(*number) {
            Some(revision) if revision.complete && !revision.destroyed => Ok(Some(*number)),
            Some(_) => {
                Err(no_revision(format!("revision {number} of `{id}` failed, or was a destroy"), list))
            }
            None => Err(no_revision(format!("`{id}` has no revision {number}"), list)),
        },
        Origin::Previous => {
            // Going back by a revision that changed nothing would do nothing.
            let change = history.iter().rfind(|revision| revision.changed && !revision.remedy);
            change.and_then(|change| change.previous).map(Some).ok_or_else(|| {
                no_revision(
                    format!("`{id}` has no revision before its last change"),
                    format!("`plangate destroy {id}` removes what it made"),
                )
            })
        }
    }
}

impl Guard {
    /// For undoing `later`, the revisions since the target. Within `run`, only that run's own changes count as undone.
    pub fn new(later: &[Opened], run: Option<&RunId>) -> Self {
        let own = |opened: &&Opened| run.is_none_or(|run| opened.revision.run() == run);
        let others = later
            .iter()
            .skip_while(|opened| !own(opened))
            .filter(|opened| !own(opened) && opened.revision.changed);
        let doubts =
            others.map(|opened| format!("run {} has applied since", opened.revision.run())).collect();
        Self { trail: Trail::of(later.iter().filter(own).map(|opened| &opened.footprint)), doubts }
    }

    pub fn hazards(&self, plan: &Footprint) -> Vec<String> {
        [self.doubts.clone(), self.trail.hazards(plan)].concat()
    }
}

/// The order that plans `base` again, now that `later` have been applied.
pub fn replan(base: &Opened, later: &[Opened], destroy: bool, mut guard: Option<Guard>) -> PlanOrder {
    let mut order =
        PlanOrder { destroy, errand: None, commit: base.revision.commit.clone(), ..base.order.clone() };
    let mut since = Since::default();
    order.inputs.replace.clear();
    // The lock file that is put together for it must stand, and may need more checksums.
    order.inputs.flags.init.retain(|flag| !flag.starts_with("-upgrade") && !flag.starts_with("-lockfile"));
    if !destroy {
        let trail = Trail::of(later.iter().map(|opened| &opened.footprint));
        since.hints = match later.last().unwrap_or(base).order.tools.release().has_removed_blocks() {
            true => trail.hints(&base.footprint.resources),
            false => trail.moves(),
        };
    }
    for opened in later.iter().rev() {
        let Footprint { declarations, lock_file, .. } = &opened.footprint;
        for declaration in declarations {
            if !since.declarations.iter().any(|known| known.name == declaration.name) {
                since.declarations.push(declaration.clone());
            }
        }
        since.lock_files.extend((!since.lock_files.contains(lock_file)).then(|| lock_file.clone()));
    }
    // A provider that was added since needs its settings, and the state may need the newer engine.
    if let Some(newest) = later.last().map(|opened| &opened.order) {
        let own = std::mem::replace(&mut order.tools, newest.tools.clone()).packages;
        let dropped = |old: &Package| !newest.tools.packages.iter().any(|new| new.name == old.name);
        order.tools.packages.extend(own.into_iter().filter(dropped));
        // The roles of then may be gone, or unable to undo what came since.
        (order.inputs.plan, order.inputs.apply) = (newest.inputs.plan.clone(), newest.inputs.apply.clone());
        order.inputs.runner = newest.inputs.runner.clone();
        order.later_vars = newest.later_vars.clone().into_iter().chain(newest.inputs.vars.clone()).collect();
        for (name, value) in &newest.inputs.env {
            order.inputs.env.entry(name.clone()).or_insert_with(|| value.clone());
        }
    }
    let targeted_alike = later.iter().all(|opened| opened.order.inputs.targets == order.inputs.targets);
    if destroy {
        order.inputs.targets.clear();
    } else if !order.inputs.targets.is_empty() && !targeted_alike {
        // Outside its targets, that revision's configuration was never applied, and perhaps never approved.
        order.inputs.targets.clear();
        guard.iter_mut().for_each(|guard| {
            guard.doubts.push(format!("revision {} was applied to some targets only", base.revision.number))
        });
    }
    let undone = |Opened { revision, .. }: &Opened| Undone {
        revision: revision.number,
        run: revision.run().clone(),
        commit: revision.commit.clone(),
    };
    let undoes = later.iter().rev().filter(|_| guard.is_some()).take(10).map(undone).collect();
    PlanOrder { since: Some(since), guard, undoes, ..order }
}
