//! What the HTTP API takes and returns, and a run in words. Nothing here does I/O.

mod approval;
pub mod audit;
mod errors;
mod fields;
mod fleet;
mod group;
mod kinds;
mod messages;
mod outline;
mod phases;
mod plan;
mod provisioner;
mod question;
pub mod review;
mod rollout;
mod run;
mod run_status;
mod search;
mod stage_result;
mod typed;
mod variables;
mod watch;

pub use self::{
    approval::{ApprovalView, Refusals},
    errors::RunError,
    fields::Field,
    fleet::{
        Actions, CallerView, FleetView, HealthGroup, ProvisionerDetail, StageOutline, StartForm,
    },
    group::{GroupView, GroupedPlan},
    kinds::{RunKind, title},
    messages::{
        AdoptRequest, BranchView, Decide, DestroyRequest, Diagnosis, ErrorBody, ExtendRequest,
        Health, HoldRequest, Link, LockEntry, LockView, LogView, OutputView, OutputsView, Page,
        PipelineView, PushAllRequest, PushRequest, Remark, RenameRequest, RestoreRequest,
        RollbackRequest, ScanRequested, SecretRequest, SecretView, StartRun, StateVersion,
        SummaryPage, SurgeryRequest, UploadKind, UploadRequest, UploadView, VariablesRequest,
    },
    outline::{Outline, StageView},
    phases::PhaseView,
    plan::{PlanView, PreviewedView},
    provisioner::{
        BehindView, FreezeView, ProvisionerView, PullRequestHoldView, PullRequestView, ReleaseView,
        RemedyRequest, RevisionView, WaiverRequest,
    },
    question::Question,
    rollout::{RolloutMemberView, RolloutPhaseView},
    run::{OwedView, RunLine, RunView, StepView, UnknownView, UnrecordedView},
    run_status::{LiveView, PlanOutcome, QueuedView, RestoredView},
    search::{FindEntry, FindPage, HistoryEntry, NAMED_CHANGES, ResourceChangeView},
    stage_result::{StageResult, tally},
    typed::as_typed,
    variables::VariablesView,
    watch::WatchView,
};
