//! Differences that a person has said are no drift, until a date.

use plangate_base::{Code, Failure, Span, Time};
use plangate_plan::drift::{DriftClass, Ignored};
use plangate_run::records::{
    drift::DriftStatus,
    outbox::{Message, MessageKind},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::Provisioner;

/// Of all of one provisioner's.
pub(super) const WAIVERS_BYTES: usize = 8_000;
const LONGEST: Span = Span::days(366);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Waiver {
    /// `ADDRESS` or `ADDRESS.PATH`, in which `*` matches any text.
    pub address: String,
    pub until: Time,
    pub by: String,
    pub comment: String,
}

impl Waiver {
    fn check(&self, now: Time) -> Result<(), Failure> {
        let hint = "write one such as aws_autoscaling_group.web.desired_capacity";
        Ignored::check(&self.address)
            .map_err(|cause| Failure::new(Code::InvalidRequest, cause, hint))?;
        if !(1..=1000).contains(&self.comment.len()) {
            return Err(Failure::new(
                Code::InvalidRequest,
                "a waiver needs a comment of 1 to 1,000 characters",
                "say why, with --comment",
            ));
        }
        if self.until <= now || self.until > now + LONGEST {
            let hint = "for good, put it under `drift.ignore` in the pipeline";
            return Err(Failure::new(
                Code::InvalidRequest,
                "a waiver must end within the next year",
                hint,
            ));
        }
        Ok(())
    }
}

impl Provisioner {
    /// Its waivers that have not ended, and then its `drift.ignore`.
    pub fn ignored(&self, now: Time) -> Vec<Ignored> {
        let waived = self.waivers.iter().filter(|waiver| waiver.until > now);
        let waived = waived.map(|waiver| Ignored::new(&waiver.address, DriftClass::Waived));
        let written = self.watch().into_iter().flat_map(|watch| &watch.ignore);
        let written = written.map(|pattern| Ignored::new(pattern, DriftClass::Ignored));
        waived.chain(written).collect()
    }

    /// It takes the place of one for the same address. Returns the messages to write with the record.
    pub fn waive(&mut self, waiver: Waiver, now: Time) -> Result<Vec<Message>, Failure> {
        waiver.check(now)?;
        let mut messages = vec![self.check_at(waiver.until)];
        if let Some(last) = self
            .current_drift()
            .filter(|last| last.status == DriftStatus::Drifted)
        {
            match last.findings.after_waiving(&waiver.address) {
                Some(findings) => {
                    messages.extend(self.record_check(last.with_findings(findings), now))
                }
                None => messages.push(self.check_at(now)),
            }
        }
        self.waivers
            .retain(|other| other.until > now && other.address != waiver.address);
        self.waivers.push(waiver);
        if json!(self.waivers).to_string().len() > WAIVERS_BYTES {
            let hint = "end some, or cover several addresses with one that has a `*`";
            return Err(Failure::new(
                Code::InvalidRequest,
                format!("the waivers of `{}` would take more than 8 KB", self.id),
                hint,
            ));
        }
        Ok(messages)
    }

    /// Returns the message to write with the record.
    pub fn end_waiver(&mut self, address: &str, now: Time) -> Result<Message, Failure> {
        self.waivers.retain(|waiver| waiver.until > now);
        let Some(index) = self
            .waivers
            .iter()
            .position(|waiver| waiver.address == address)
        else {
            let message = format!("`{}` has no waiver for `{address}`", self.id);
            return Err(Failure::new(
                Code::NotFound,
                message,
                format!("`plangate drift show {}` lists them", self.id),
            ));
        };
        self.waivers.remove(index);
        Ok(self.check_at(now))
    }

    /// One drift check, outside its schedule.
    pub fn check_at(&self, due: Time) -> Message {
        let check = MessageKind::Check {
            provisioner: self.id.clone(),
            generation: None,
            due,
        };
        Message::new("check", due, check)
    }
}
