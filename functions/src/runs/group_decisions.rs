//! One person's decision on all the plans of a group. Each approval takes it as if it were for its own plan alone.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use plangate_api::ApprovalView;
use plangate_base::{Code, Digest, Failure, RunId, Span, StageKey, text::shorten};
use plangate_pipeline::project::Right;
use plangate_run::records::{
    decision::{Decision, GroupDecision, SeenApproval, Submission},
    outbox::{Message, MessageKind},
};
use plangate_spec::ticket::Verdict;

use super::views::view_for;
use crate::{
    access::caller::Caller,
    control::{Control, errors::refusal},
};

/// The request records the decision in each stage at once. The dispatcher makes sure of that after this long.
const TIME_FOR_THE_REST: Span = Span::seconds(30);
const AT_ONCE: usize = 16;
const APPROVALS_IN_A_MESSAGE: usize = 250;
/// The API has 30 seconds, so the request leaves to the dispatcher what it has not done by then.
const TIME_TO_RECORD: Duration = Duration::from_secs(15);

/// It is for those of the group's waiting approvals that would take it from the caller, and is refused if none would.
pub async fn decide(
    caller: &Caller,
    id: &RunId,
    group: Digest,
    verdict: Verdict,
    comment: Option<String>,
) -> Result<()> {
    let (control, run) = (caller.control, caller.run(id, Right::View).await?);
    let view = view_for(caller, id).await?;
    let waiting = view.approvals_of(view.plans_of_group(group)?);
    let (open, closed): (Vec<&ApprovalView>, Vec<&ApprovalView>) = waiting
        .into_iter()
        .partition(|approval| approval.why_not_with_its_group(verdict).is_none());
    if open.is_empty() {
        return Err(refusal_of(&closed, verdict).into());
    }
    let gates: Vec<_> = open
        .iter()
        .flat_map(|approval| approval.gates.clone())
        .collect();
    let decision = GroupDecision {
        run: id.clone(),
        decision: Decision {
            comment,
            ..caller.decision(&run, &gates, verdict)?
        },
        approvals: open.iter().filter_map(|approval| seen(approval)).collect(),
    };

    // From this commit on the decision stands, whatever becomes of the request.
    let message = |approvals: &[SeenApproval]| {
        let part = GroupDecision {
            approvals: approvals.to_vec(),
            run: id.clone(),
            decision: decision.decision.clone(),
        };
        Message::new(
            &group.hex(),
            control.now() + TIME_FOR_THE_REST,
            MessageKind::DecideGroup(part),
        )
    };
    let messages: Vec<Message> = decision
        .approvals
        .chunks(APPROVALS_IN_A_MESSAGE)
        .map(message)
        .collect();
    let action = match verdict {
        Verdict::Approve => "approve_group",
        Verdict::Reject => "reject_group",
    };
    let detail = format!("{group}, for {} approvals", open.len());
    control
        .write(|transaction| {
            transaction.send(messages.clone());
            transaction.audit(&caller.identity.name, action, id, &detail)
        })
        .await?;
    if let Ok(Err(error)) = tokio::time::timeout(TIME_TO_RECORD, record(control, &decision)).await {
        tracing::warn!("leaving the rest of a group's decision for the dispatcher: {error:#}");
    }
    Ok(())
}

fn seen(approval: &ApprovalView) -> Option<SeenApproval> {
    Some(SeenApproval {
        stage: approval.stage.clone(),
        step: approval.step.clone(),
        digest: approval.digest?,
    })
}

fn refusal_of(closed: &[&ApprovalView], verdict: Verdict) -> Failure {
    let reasons: BTreeSet<String> = closed
        .iter()
        .filter_map(|approval| approval.why_not_with_its_group(verdict))
        .collect();
    if reasons.is_empty() {
        return Failure::new(
            Code::NotAwaitingApproval,
            "no approval waits for this group's plans alone",
            "`plangate show` says what waits",
        );
    }
    Failure::new(
        Code::Forbidden,
        shorten(&Vec::from_iter(reasons).join("; "), 1000),
        "`plangate show` says whose approval is needed",
    )
}

/// It is safe to repeat. An approval that has closed since, or has another plan, does not take the decision.
pub async fn record(control: &Control, group: &GroupDecision) -> Result<()> {
    let one = async |approval: &SeenApproval| {
        let key = StageKey {
            run: group.run.clone(),
            stage: approval.stage.clone(),
        };
        let submission = Submission {
            step: approval.step.clone(),
            decision: group.decision.clone(),
            seen: Some(approval.digest),
            inputs: BTreeMap::new(),
        };
        refusal(control.decide(&key, submission).await).map(drop)
    };
    let all: Vec<_> = group.approvals.iter().map(one).collect();
    stream::iter(all)
        .buffer_unordered(AT_ONCE)
        .try_collect()
        .await
}
