//! A step that waits for people, a ticket or a time.

use std::collections::BTreeMap;

use plangate_base::{Code, Failure, RunId, StageKey, StepId, Time, person::name_in, text::shorten};
use plangate_expression::{Output, Outputs};
use plangate_plan::gate;
use plangate_spec::{Action, ApprovalSpec, Previewed, report::PlanFacts, ticket::Verdict};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Active, Attempt, Context, Current, Next, Progress, Rules, Step};
use crate::records::{
    approval::Approval,
    decision::{Channel, Decision, Submission, is_met},
    directive::MachineState,
    status::StepStatus,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ApprovalStep {
    /// `None` until it is open to decisions.
    pub approval: Option<Approval>,
}

fn asked<'a>(context: &Context<'a>) -> Option<&'a ApprovalSpec> {
    match &context.spec.action {
        Action::Approval(asked) => Some(asked),
        _ => None,
    }
}

/// What the step would ask for now. A ticket or a set time cannot meet a policy's demand, so those are left to another step.
fn request(asked: &ApprovalSpec, context: &Context<'_>) -> Approval {
    let planned = || {
        asked
            .plans
            .iter()
            .filter_map(|id| Some((id, context.step(id)?.planned()?)))
    };
    let findings = planned()
        .filter(|_| asked.takes_demands)
        .flat_map(|(_, plan)| &plan.facts.findings);
    let demanded = findings.filter_map(|finding| finding.gate.as_ref());
    let replaced = asked
        .plans
        .iter()
        .filter_map(|id| context.step(id)?.recheck());
    Approval {
        plans: planned()
            .map(|(id, plan)| (id.clone(), plan.digest))
            .collect(),
        gates: gate::combined(asked.gates.iter().chain(demanded).cloned()),
        decisions: Vec::new(),
        inputs: None,
        poll_after: None,
        message: None,
        decided_before: replaced
            .flat_map(|recheck| recheck.replaced_for.clone())
            .collect(),
    }
}

impl Rules for ApprovalStep {
    fn reason_to_skip(&self, context: &Context<'_>) -> Result<Option<&'static str>, Failure> {
        let Some(asked) = asked(context).filter(|asked| !asked.plans.is_empty()) else {
            return Ok(None);
        };
        let plans = asked.plans.iter().filter_map(|id| context.plan(id));
        let changing: Vec<&PlanFacts> = plans
            .map(|plan| &plan.facts)
            .filter(|facts| facts.has_changes)
            .collect();
        let is_safe = |facts: &&PlanFacts| {
            facts.hazards.is_empty() && facts.findings.iter().all(|finding| finding.gate.is_none())
        };
        if changing.is_empty() {
            return Ok(Some("no changes"));
        }
        Ok((asked.only_if_unsafe && changing.iter().all(is_safe))
            .then_some("safe to do unattended"))
    }

    fn advance(&mut self, attempt: &mut Attempt, context: &Context<'_>) -> Next {
        let id = &context.spec.id;
        let failure = match (&attempt.stop, &self.approval) {
            (Some(stop), _) => stop.clone(),
            _ if !attempt.is_overdue(context.now) => return Next::Wait(MachineState::Approval),
            (None, None) => attempt.never_started(id),
            (None, Some(_)) => Failure::new(
                Code::ApprovalExpired,
                format!("nobody approved `{id}` within {}", attempt.timeout),
                "start a new run, for a fresh plan",
            ),
        };
        Next::End(Some(failure).into())
    }

    fn waits(&self, _: MachineState, attempt: &Attempt, _: bool, now: Time) -> bool {
        attempt.is_undisturbed(now)
    }

    fn can_be_given_up(&self, _: &Context<'_>) -> bool {
        false
    }
}

pub(crate) fn closed(id: &StepId) -> Failure {
    let message = format!("step `{id}` is not awaiting approval");
    Failure::new(
        Code::NotAwaitingApproval,
        message,
        "`plangate show` gives the run's status",
    )
}

impl Step {
    /// What an approval step gives later steps: its approvers' inputs, or the defaults if it was skipped.
    pub fn inputs(&self, spec: &ApprovalSpec) -> Outputs {
        let given = self
            .approval()
            .filter(|_| self.status() == StepStatus::Succeeded)
            .and_then(|approval| approval.inputs.clone());
        let values = given
            .into_iter()
            .flatten()
            .chain(spec.inputs.defaults().filter(|_| self.is_waived()));
        values
            .map(|(name, value)| (name, Output::new(value, false)))
            .collect()
    }

    fn approval_mut(&mut self) -> Option<(&mut Option<Approval>, &mut Attempt)> {
        match self.active_mut()? {
            Active {
                attempt,
                progress: Progress::Approval(step),
            } => Some((&mut step.approval, attempt)),
            _ => None,
        }
    }

    /// Says what the ticket still lacks, and when to look again.
    pub(crate) fn await_ticket(&mut self, note: &str, poll_after: Option<Time>) {
        if let Some((Some(approval), attempt)) = self.approval_mut() {
            approval.poll_after = poll_after;
            attempt.note = Some(shorten(note, 1000));
        }
    }
}

impl Current<'_> {
    /// For whoever looks at the waiting approval in the console: the change counts, and the input for the `decide` machine.
    pub fn review(&self, key: &StageKey) -> Option<Value> {
        let asked = asked(&self.context)?;
        let plans = asked.plans.iter().filter_map(|id| self.context.step(id));
        let changes = plans.filter_map(|step| {
            Some((
                step.provisioner.as_ref()?.to_string(),
                json!(step.planned()?.facts.changes),
            ))
        });
        let paste = json!({
            "run": key.run, "stage": key.stage, "step": self.step.id,
            "digest": request(asked, &self.context).digest(), "decision": "approve", "comment": "",
        });
        Some(json!({"changes": Value::from_iter(changes), "paste_into_the_decide_machine": paste}))
    }

    /// Opens the approval to decisions.
    pub fn ask(&mut self) {
        let Some(asked) = asked(&self.context) else {
            return;
        };
        let message = asked
            .text
            .as_ref()
            .map(|text| shorten(&text.shown(self.context.known), 2000));
        let request = Approval {
            message,
            ..request(asked, &self.context)
        };
        if let Some((approval, _)) = self.step.approval_mut() {
            approval.get_or_insert(request);
        }
    }

    /// Counts the pull request's reviews, if every plan of the approval is the one that was previewed.
    pub fn count_reviews(&mut self, previewed: &Previewed) {
        let context = self.context;
        let Some(asked) = asked(&context).filter(|_| !context.spec.undoes) else {
            return;
        };
        let is_same = |plan: &StepId| {
            let Some(step) = context.step(plan) else {
                return false;
            };
            let is_of_the_merge = step.planned().is_some_and(|plan| {
                plan.facts
                    .commit
                    .iter()
                    .chain(plan.facts.commits.values())
                    .any(|commit| *commit == previewed.commit)
            });
            step.is_as(previewed) == Some(true) && is_of_the_merge || !context.has_changes(plan)
        };
        if asked.plans.is_empty() || !asked.plans.iter().all(is_same) {
            return;
        }
        for (name, groups) in &previewed.reviewers {
            let listed = previewed.people.get(name);
            let decision = Decision {
                verdict: Verdict::Approve,
                channel: Channel::Review,
                by: name.clone(),
                person: listed.map_or_else(|| name_in(name), |person| person.name.clone()),
                listed: listed
                    .map(|person| person.listed.clone())
                    .unwrap_or_default(),
                groups: groups.clone(),
                at: context.now,
                comment: Some(format!("reviewed pull request {}", previewed.number)),
            };
            // One that meets no gate is left out, and the step waits for people as usual.
            _ = self.decide(&Submission {
                step: self.step.id.clone(),
                decision,
                seen: None,
                inputs: BTreeMap::new(),
            });
        }
    }

    /// When the approval approves itself, if it does. That is never before it began.
    pub fn set_time(&self) -> Option<Time> {
        Some(
            asked(&self.context)?
                .approve_at?
                .max(self.step.started_at()?),
        )
    }

    pub fn approve_if_due(&mut self) {
        if let Some(at) = self.set_time().filter(|at| self.context.now >= *at) {
            // If the step expired before that time, it is refused, and the expiry stands.
            _ = self.decide(&Submission::unsigned(
                &self.step.id,
                Verdict::Approve,
                Channel::Automatic,
                "approve_at",
                at,
            ));
        }
    }

    /// Rejects an approval that gives way to a newer run of its pipeline.
    pub fn give_way(&mut self, newer: &RunId) {
        if asked(&self.context).is_some_and(|asked| asked.supersede) && self.context.run.id < *newer
        {
            let by = format!("the newer run {newer}");
            _ = self.decide(&Submission::unsigned(
                &self.step.id,
                Verdict::Reject,
                Channel::Automatic,
                &by,
                self.context.now,
            ));
        }
    }

    pub fn decide(&mut self, submission: &Submission) -> Result<(), Failure> {
        let Submission {
            step: id,
            decision,
            seen,
            inputs,
        } = submission;
        let is_open = self.step.id == *id && self.step.awaits_approval();
        let asked = asked(&self.context)
            .filter(|_| is_open)
            .ok_or_else(|| closed(id))?;
        let starter = &self.context.run.started_by();
        let Some((Some(approval), _)) = self
            .step
            .approval_mut()
            .filter(|(_, attempt)| !attempt.is_overdue(decision.at))
        else {
            return Err(closed(id));
        };
        if let Some(seen) = seen.filter(|seen| approval.digest() != Some(*seen)) {
            return Err(Failure::new(
                Code::DigestMismatch,
                format!("{seen} is not what awaits approval"),
                "review the waiting plan with `plangate show`",
            ));
        }
        approval.admit(decision, asked, starter)?;
        let rejection = (decision.verdict == Verdict::Reject).then(|| {
            let reason = decision
                .comment
                .as_ref()
                .map(|comment| format!(": {comment}"))
                .unwrap_or_default();
            Failure::new(
                Code::Rejected,
                format!("rejected by {}{reason}", decision.by),
                "start a new run when the change is ready",
            )
        });
        if rejection.is_none() {
            approval.inputs = Some(approval.take_inputs(inputs, &asked.inputs)?);
        }
        approval.decisions.push(decision.clone());
        let is_met = approval
            .gates
            .iter()
            .all(|gate| is_met(gate, &approval.decisions, starter));
        if rejection.is_some() || decision.channel == Channel::Automatic || is_met {
            self.step.end(rejection.into(), decision.at);
        }
        Ok(())
    }
}
