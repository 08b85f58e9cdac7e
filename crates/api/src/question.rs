//! What a run asks of people now, with one question for each group of like plans.

use plangate_base::{Code, Digest, Failure, text::list};

use crate::{
    approval::ApprovalView,
    group::{GroupView, GroupedPlan},
    messages::Decide,
    plan::PlanView,
    run::RunView,
};

/// What one decision is for.
#[derive(Clone, Copy)]
pub enum Question<'a> {
    Approval(&'a ApprovalView),
    Group {
        group: &'a GroupView,
        /// The first of its approvals that wait, and how many more do. Its other plans may be of an earlier phase.
        first: &'a ApprovalView,
        more: usize,
    },
}

impl RunView {
    /// The plans that the digest of a group stands for. Any that have joined that group since are not among them.
    pub fn plans_of_group(&self, digest: Digest) -> Result<&[GroupedPlan], Failure> {
        let found = self.groups.iter().find_map(|group| group.as_of(digest));
        found.ok_or_else(|| {
            Failure::new(
                Code::DigestMismatch,
                format!("{digest} is no group of this run, or its plans are no longer the same"),
                format!(
                    "review the groups with `plangate show {}`",
                    self.line.id.short()
                ),
            )
        })
    }

    /// The waiting approvals that would let these plans through, and no other change.
    pub fn approvals_of(&self, plans: &[GroupedPlan]) -> Vec<&ApprovalView> {
        let is_covered = |approval: &&ApprovalView| {
            let mut changing = (self.plans.iter())
                .filter(|plan| plan.has_changes && approval.is_for(plan))
                .peekable();
            changing.peek().is_some()
                && changing.all(|plan| plans.iter().any(|member| member.is(plan)))
        };
        let waiting = self.approvals.iter().filter(|approval| approval.waiting);
        waiting.filter(is_covered).collect()
    }

    /// Those that stand alone come first, and then the groups from the smallest on.
    pub fn questions(&self) -> Vec<Question<'_>> {
        let mut alone: Vec<&ApprovalView> = self.approvals.iter().collect();
        alone.retain(|approval| approval.waiting);
        let mut of_groups = Vec::new();
        for group in self.groups.iter().filter(|group| group.plans.len() > 1) {
            let mut covered = self.approvals_of(&group.plans);
            covered.retain(|approval| approval.asks_for.is_empty());
            // One that says something of its own is asked by itself.
            let message = covered.first().map(|approval| approval.message_for_any());
            if covered
                .iter()
                .any(|approval| Some(approval.message_for_any()) != message)
            {
                continue;
            }
            if covered.len() > 1 {
                alone.retain(|approval| covered.iter().all(|other| other.stage != approval.stage));
                of_groups.push(Question::Group {
                    group,
                    first: covered[0],
                    more: covered.len() - 1,
                });
            }
        }
        let alone = alone.into_iter().map(Question::Approval);
        alone.chain(of_groups).collect()
    }

    /// The approvals that still wait, of those that a question's `request` is for.
    pub fn left_of(&self, request: &Decide) -> Vec<&ApprovalView> {
        if let Some(group) = request.group {
            return self.approvals_of(self.plans_of_group(group).unwrap_or_default());
        }
        let is_its = |approval: &&ApprovalView| {
            approval.waiting
                && Some(approval.name()) == request.step
                && approval.digest == request.digest
        };
        self.approvals.iter().filter(is_its).collect()
    }
}

impl Question<'_> {
    /// A decision that is for what was shown, and for nothing else.
    pub fn request(self) -> Decide {
        match self {
            Self::Approval(approval) => Decide {
                step: Some(approval.name()),
                digest: approval.digest,
                ..Decide::default()
            },
            Self::Group { group, .. } => Decide {
                group: Some(group.digest),
                ..Decide::default()
            },
        }
    }

    pub fn is_about(self, plan: &PlanView) -> bool {
        match self {
            Self::Approval(approval) => approval.is_for(plan),
            Self::Group { group, .. } => group.plans.iter().any(|member| member.is(plan)),
        }
    }

    /// Of its plan or its group.
    pub fn digest(self) -> Option<Digest> {
        match self {
            Self::Approval(approval) => approval.digest,
            Self::Group { group, .. } => Some(group.digest),
        }
    }

    pub fn message(self) -> String {
        match self {
            Self::Approval(approval) => approval.message.clone(),
            Self::Group { first, more, .. } => format!(
                "Apply the change to {} and {more} more alike?",
                list(&first.provisioners)
            ),
        }
    }
}
