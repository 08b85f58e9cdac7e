//! What the HTTP API takes and returns, and a run in words. Nothing here does I/O.

mod errors;
mod messages;
pub mod review;
mod run;
mod variables;

pub use self::{
    errors::RunError,
    messages::{
        AdoptRequest, Decide, Diagnosis, ErrorBody, Health, HoldRequest, Link, LockEntry, LockView,
        LogView, OutputView, OutputsView, Page, PipelineView, ProvisionerView, PullRequestHoldView,
        PushRequest, Remark, RemedyRequest, RenameRequest, RestoreRequest, RevisionView,
        RollbackRequest, SecretRequest, SecretView, StartRun, StateVersion, SummaryPage,
        SurgeryRequest, UploadKind, UploadRequest, UploadView, VariablesRequest,
    },
    run::{
        ApprovalView, OwedView, PlanView, PreviewedView, RunLine, RunView, StepView, UnknownView,
        UnrecordedView,
    },
};
