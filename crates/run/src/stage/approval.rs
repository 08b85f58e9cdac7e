//! Approvals. One names the digests of the plans that it lets through.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{
    Code, Digest, Failure, StepId, Time,
    person::{Person, name_in},
    text::{list, shorten},
};
use plangate_expression::Known;
use plangate_plan::gate::{self, Gate};
use plangate_spec::{Action, ApprovalSpec, Previewed, StageSpec, ticket::Verdict, variables::Variables};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Stage,
    people::{Channel, Decision, approvers, is_met, objection},
    step::StepStatus,
};

/// Decisions and their inputs are kept in the stage's record.
const MOST_DECISIONS: usize = 50;
const MOST_INPUT_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub plans: BTreeMap<StepId, Digest>,
    /// The step's own, and those that policies demand.
    pub gates: Vec<Gate>,
    pub decisions: Vec<Decision>,
    /// As the first approver gave them.
    pub inputs: Option<BTreeMap<String, Value>>,
    /// When its ticket may next be read.
    pub poll_after: Option<Time>,
    /// With the outputs that it reads, if it reads any.
    #[serde(default)]
    pub message: Option<String>,
}

/// A decision, with what goes with it.
#[derive(Clone)]
pub struct Submission {
    pub step: StepId,
    pub decision: Decision,
    /// The digest that the person was shown, if they say.
    pub seen: Option<Digest>,
    pub inputs: BTreeMap<String, Value>,
}

impl Submission {
    /// One that no person signed.
    pub fn unsigned(step: &StepId, verdict: Verdict, channel: Channel, by: &str, at: Time) -> Self {
        let decision = Decision {
            verdict,
            channel,
            by: by.to_owned(),
            person: format!("({by})"),
            listed: BTreeSet::new(),
            groups: BTreeSet::new(),
            at,
            comment: None,
        };
        Self { step: step.clone(), decision, seen: None, inputs: BTreeMap::new() }
    }
}

impl Approval {
    /// The plan's own digest, or one over all of them. A plain gate has none.
    pub fn digest(&self) -> Option<Digest> {
        match self.plans.values().collect::<Vec<_>>().as_slice() {
            [] => None,
            [only] => Some(**only),
            several => Some(Digest::of(several.iter().flat_map(|digest| digest.0).collect::<Vec<u8>>())),
        }
    }

    /// Whether the decision may be recorded. An approval must count towards some gate.
    fn admit(&self, decision: &Decision, spec: &ApprovalSpec, starter: &Person) -> Result<(), Failure> {
        let forbidden = |reason: String| {
            Err(Failure::new(Code::Forbidden, reason, "`plangate show` says whose approval is needed"))
        };
        let objections: Option<Vec<String>> =
            self.gates.iter().map(|gate| objection(gate, decision, starter)).collect();
        match (decision.verdict, decision.channel) {
            (Verdict::Reject, Channel::Api)
                if decision.person != starter.name
                    && !self.gates.iter().any(|gate| gate.admits(&decision.groups)) =>
            {
                forbidden("only its approvers, or the starter, may reject it".to_owned())
            }
            (Verdict::Reject, _) => Ok(()),
            (_, Channel::Automatic) if spec.is_automatic() => Ok(()),
            _ if spec.ticket.is_some() => forbidden("this approval is given in its ticket".to_owned()),
            _ if let Some(objections) = objections => forbidden(objections.join("; ")),
            _ if self.decisions.len() >= MOST_DECISIONS
                || self.decisions.iter().any(|earlier| earlier.person == decision.person) =>
            {
                Err(Failure::new(
                    Code::Conflict,
                    format!("{} has already approved", decision.person),
                    "the step needs other people too",
                ))
            }
            _ => self.require_another_person(decision, starter),
        }
    }

    /// Refuses an approval that adds to no gate, because it may be from someone who has already approved.
    fn require_another_person(&self, decision: &Decision, starter: &Person) -> Result<(), Failure> {
        let mut doubts = Vec::new();
        for gate in self.gates.iter().filter(|gate| objection(gate, decision, starter).is_none()) {
            match approvers(gate, &self.decisions, starter)
                .into_iter()
                .find(|one| !one.is_apart_from(&decision.who()))
            {
                Some(earlier) => doubts.push(earlier.account),
                None => return Ok(()),
            }
        }
        doubts.dedup();
        let message = format!("{} may be the same person as {}, who has approved", decision.by, list(doubts));
        Err(Failure::new(
            Code::Conflict,
            message,
            "if they are two, an admin lists both under `people` in the project file",
        ))
    }

    /// Later approvers may repeat the inputs, but not change what an earlier one approved.
    fn take_inputs(
        &self,
        given: &BTreeMap<String, Value>,
        declared: &Variables,
    ) -> Result<BTreeMap<String, Value>, Failure> {
        let all = self.inputs.clone().into_iter().flatten().chain(given.clone()).collect();
        let values = declared.values(&all, "input", "--input")?;
        if self.inputs.as_ref().is_some_and(|earlier| *earlier != values) {
            return Err(Failure::new(
                Code::Conflict,
                "an earlier approver gave other inputs",
                "approve with theirs, or reject",
            ));
        }
        if Value::from_iter(values.clone()).to_string().len() > MOST_INPUT_BYTES {
            return Err(Failure::new(
                Code::InvalidVariable,
                "the inputs are over 4 KiB",
                "give shorter values",
            ));
        }
        Ok(values)
    }
}

impl Stage {
    /// The approval in progress, if it is open to decisions.
    pub fn awaited<'a>(&self, spec: &'a StageSpec) -> Option<(&'a StepId, &'a ApprovalSpec)> {
        let step = spec.step(&self.current().filter(|step| step.awaits_approval())?.id)?;
        if let Action::Approval(approval) = &step.action { Some((&step.id, approval)) } else { None }
    }

    /// What the approval step would ask for now. A ticket or a set time cannot meet a policy's demand, so they are left to another step.
    pub(super) fn request(&self, spec: &ApprovalSpec) -> Approval {
        let planned = || spec.plans.iter().filter_map(|id| Some((id, self.step(id)?.planned.as_ref()?)));
        let demanded = planned()
            .filter(|_| spec.takes_demands)
            .flat_map(|(_, plan)| &plan.facts.findings)
            .filter_map(|finding| finding.gate.as_ref());
        let gates = gate::combined(spec.gates.iter().chain(demanded).cloned());
        Approval {
            plans: planned().map(|(id, plan)| (id.clone(), plan.digest)).collect(),
            gates,
            decisions: Vec::new(),
            inputs: None,
            poll_after: None,
            message: None,
        }
    }

    /// Opens the approval in progress to decisions.
    pub fn ask(&mut self, spec: &StageSpec, known: &Known) {
        let Some((_, Action::Approval(asked))) = self.action(spec) else { return };
        let message = asked.text.as_ref().map(|text| shorten(&text.shown(known), 2000));
        let request = Approval { message, ..self.request(asked) };
        if let Some(step) = self.current_mut().filter(|step| step.approval.is_none()) {
            (step.approval, step.status) = (Some(request), StepStatus::AwaitingApproval);
        }
    }

    /// Counts the pull request's reviews, if every plan of the approval in progress is the one that was previewed.
    pub fn count_reviews(&mut self, spec: &StageSpec, previewed: &Previewed, starter: &Person, now: Time) {
        let Some((id, asked)) =
            self.awaited(spec).filter(|(id, _)| spec.step(id).is_some_and(|step| !step.undoes))
        else {
            return;
        };
        let same = |plan: &StepId| {
            self.step(plan).is_some_and(|step| {
                step.is_as(previewed) == Some(true)
                    && step.planned.as_ref().is_some_and(|plan| {
                        plan.facts
                            .commit
                            .iter()
                            .chain(plan.facts.commits.values())
                            .any(|commit| *commit == previewed.commit)
                    })
                    || !self.has_changes(plan)
            })
        };
        if asked.plans.is_empty() || !asked.plans.iter().all(same) {
            return;
        }
        for (name, groups) in &previewed.reviewers {
            let comment = Some(format!("reviewed pull request {}", previewed.number));
            let listed = previewed.people.get(name);
            let decision = Decision {
                verdict: Verdict::Approve,
                channel: Channel::Review,
                by: name.clone(),
                person: listed.map_or_else(|| name_in(name), |person| person.name.clone()),
                listed: listed.map(|person| person.listed.clone()).unwrap_or_default(),
                groups: groups.clone(),
                at: now,
                comment,
            };
            // One that meets no gate is left out, and the step waits for people as usual.
            _ = self.decide(
                &Submission { step: id.clone(), decision, seen: None, inputs: BTreeMap::new() },
                spec,
                starter,
            );
        }
    }

    /// When the approval in progress approves itself, if it does. That is never before it began.
    pub(super) fn set_time(&self, spec: &StageSpec) -> Option<Time> {
        let (_, Action::Approval(approval)) = self.action(spec)? else { return None };
        Some(approval.approve_at?.max(self.current()?.started_at?))
    }

    pub(super) fn approve_if_due(&mut self, spec: &StageSpec, starter: &Person, now: Time) {
        if let Some(((step, _), at)) = self.awaited(spec).zip(self.set_time(spec).filter(|at| now >= *at)) {
            // If the step expired before that time, it is refused, and the expiry stands.
            _ = self.decide(
                &Submission::unsigned(step, Verdict::Approve, Channel::Automatic, "approve_at", at),
                spec,
                starter,
            );
        }
    }

    /// Says what the ticket still lacks, and when to look again.
    pub fn await_ticket(&mut self, id: &StepId, note: &str, poll_after: Option<Time>) {
        if let Some(step) = self.current_mut().filter(|step| step.id == *id)
            && let Some(approval) = &mut step.approval
        {
            (step.note, approval.poll_after) = (Some(note.to_owned()), poll_after);
        }
    }

    pub fn decide(
        &mut self,
        submission: &Submission,
        spec: &StageSpec,
        starter: &Person,
    ) -> Result<(), Failure> {
        let Submission { step: id, decision, seen, inputs } = submission;
        let closed = || {
            Failure::new(
                Code::NotAwaitingApproval,
                format!("step `{id}` is not awaiting approval"),
                "`plangate show` gives the run's status",
            )
        };
        // The same write, repeated because its answer was lost.
        if self
            .step(id)
            .and_then(|step| step.approval.as_ref())
            .is_some_and(|approval| approval.decisions.contains(decision))
        {
            return Ok(());
        }
        let (_, asked) = self.awaited(spec).filter(|(awaited, _)| *awaited == id).ok_or_else(closed)?;
        let step = self.current_mut().filter(|step| !step.is_overdue(decision.at)).ok_or_else(closed)?;
        let approval = step.approval.as_mut().ok_or_else(closed)?;
        if let Some(seen) = seen.filter(|seen| approval.digest() != Some(*seen)) {
            return Err(Failure::new(
                Code::DigestMismatch,
                format!("{seen} is not what awaits approval"),
                "review the waiting plan with `plangate show`",
            ));
        }
        approval.admit(decision, asked, starter)?;
        let rejection = (decision.verdict == Verdict::Reject).then(|| {
            let reason = decision.comment.as_ref().map(|comment| format!(": {comment}")).unwrap_or_default();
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
        if rejection.is_some()
            || decision.channel == Channel::Automatic
            || approval.gates.iter().all(|gate| is_met(gate, &approval.decisions, starter))
        {
            step.note = None;
            step.end(rejection, decision.at);
        }
        Ok(())
    }

    /// The decisions that `before` did not yet have.
    pub fn decisions_since<'a>(
        &'a self,
        before: &'a Stage,
    ) -> impl Iterator<Item = (&'a StepId, &'a Approval, &'a Decision)> {
        let pairs = self
            .steps
            .iter()
            .zip(&before.steps)
            .filter_map(|(step, old)| Some((&step.id, step.approval.as_ref()?, old)));
        pairs.flat_map(|(id, approval, old)| {
            approval
                .decisions
                .iter()
                .skip(old.approval.as_ref().map_or(0, |old| old.decisions.len()))
                .map(move |decision| (id, approval, decision))
        })
    }
}
