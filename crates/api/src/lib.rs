//! What the HTTP API takes and returns, and a run in words. Nothing here does I/O.

mod errors;
mod messages;
pub mod review;
mod run;
mod variables;

pub use self::{
    errors::RunError,
    messages::{
        AdoptRequest, Decide, Diagnosis, ErrorBody, Health, Link, LockEntry, LockView, LogView,
        OutputView, OutputsView, Page, PipelineView, ProvisionerView, PushRequest, Remark,
        RemedyRequest, RestoreRequest, RevisionView, RollbackRequest, SecretRequest, SecretView,
        StartRun, StateVersion, SummaryPage, UploadKind, UploadRequest, UploadView,
    },
    run::{
        ApprovalView, OwedView, PlanView, PreviewedView, RunLine, RunView, StepView, UnrecordedView,
    },
};
