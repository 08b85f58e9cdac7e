//! A runner's calls to the broker.

use plangate_base::{Span, Time};
use plangate_spec::{StageSpec, placement::RunnerKind};

use super::Limits;
use crate::{
    machine::{event::RunnerCall, stage::Stage},
    steps::{apply::authorize, jobs::Lease},
};

/// Allows for the clocks of two machines.
const SKEW: Span = Span::seconds(2);
/// A call to the broker lasts less than this.
const LONGEST_CALL: Span = Span::minutes(1);

pub(super) fn take(
    stage: &mut Stage,
    spec: &StageSpec,
    call: &RunnerCall,
    limits: &Limits,
    now: Time,
) -> Option<()> {
    let until = now + limits.intervals.lease;
    let credentials_expire = now + limits.session + LONGEST_CALL;
    match call {
        RunnerCall::Poll { pool, token } => stage
            .current_mut()?
            .offer(pool, *token, now, until)
            .then_some(()),
        RunnerCall::Claim {
            caller,
            deadline,
            is_the_build,
        } => {
            let id = &caller.launch.step.step;
            if stage.step(id)?.job()?.placement.runner_kind == RunnerKind::CodeBuild
                && !is_the_build
            {
                return None;
            }
            let may_begin = spec.step(id)?.action.applies().is_none()
                || authorize(&stage.steps, spec, id).is_ok();
            let fence = (now + limits.runner_timeout).min(*deadline) + SKEW;
            stage
                .step_mut(id)?
                .claim(
                    caller,
                    may_begin,
                    &Lease {
                        until,
                        fence,
                        credentials_expire,
                    },
                    now,
                )
                .ok()
        }
        RunnerCall::Heartbeat {
            caller,
            renews_credentials,
        } => {
            let step = stage.step_mut(&caller.launch.step.step)?;
            step.heartbeat(
                caller,
                until,
                renews_credentials.then_some(credentials_expire),
            )
            .ok()
        }
        RunnerCall::Finish { caller, report } => stage
            .step_mut(&caller.launch.step.step)?
            .finish(caller, report)
            .ok(),
    }
}
