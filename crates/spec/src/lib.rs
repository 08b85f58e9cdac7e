//! What a run and each of its jobs are told to do. Nothing here does I/O.

pub mod adjust;
mod alarm_queries;
mod classify;
pub mod credentials;
pub mod drift;
pub mod engine;
pub mod export;
pub mod failure_policy;
pub mod federation;
pub mod flags;
mod gates;
pub mod hooks;
mod inputs;
pub mod job;
pub mod layout;
pub mod network;
pub mod notify;
mod only;
pub mod order;
pub mod phases;
pub mod placement;
pub mod planned_state;
pub mod platform;
pub mod protocol;
pub mod report;
pub mod rollout;
mod rollout_stages;
mod run_spec;
mod select;
pub mod selftest;
pub mod source_scan;
mod step;
pub mod surgery;
pub mod terragrunt;
pub mod ticket;
pub mod toolchain;
pub mod variables;
pub mod version_range;
pub mod watch;

pub use self::{
    inputs::{Access, Archive, GitReference, Inputs, Links, Source, ValuesFile},
    run_spec::{OwnerName, Previewed, ProvisionerSettings, RunSpec, Shape, StageSpec},
    select::MOST_STAGES,
    step::{
        APPROVAL_TIMEOUT, Action, ApprovalSpec, DeployTarget, JOB_TIMEOUT, Kind, Origin, PlanSpec,
        Reader, ScriptSpec, StateSource, StepSpec,
    },
};
