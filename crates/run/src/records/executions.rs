//! The executions that drive a run. One history has room for only so many stages, so a large run comes in parts, each with
//! an execution of its own. They share the run's record.

use plangate_base::{Code, Failure, StageId};
use plangate_spec::MOST_STAGES;

use super::{
    run::{Run, StageLine, Turn},
    status::{Phase, Status},
};

/// The largest part fills two histories. One that has lost this many executions is going round in circles.
const MOST_EXECUTIONS: u32 = 40;

impl Run {
    /// How many executions have driven this part.
    pub(super) fn executions_of(&self, part: usize) -> u32 {
        match part.checked_sub(1) {
            None => self.execution,
            Some(later) => self.later_executions.get(later).copied().unwrap_or(0),
        }
    }

    fn add_execution(&mut self, part: usize) {
        if self.later_executions.len() < part {
            self.later_executions.resize(part, 0);
        }
        match part.checked_sub(1) {
            None => self.execution += 1,
            Some(later) => self.later_executions[later] += 1,
        }
    }

    pub(crate) fn parts_begun(&self) -> usize {
        1 + self
            .later_executions
            .iter()
            .filter(|count| **count > 0)
            .count()
    }

    /// The name of the execution that drives this part. The first of all has the run's.
    pub fn execution_name(&self, part: usize) -> String {
        let name = match part {
            0 => self.id.to_string(),
            _ => format!("{}-part{}", self.id, part + 1),
        };
        match self.executions_of(part) {
            1 => name,
            number => format!("{name}-{number}"),
        }
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = &[StageLine]> {
        self.stages.chunk_by(|one, other| one.part == other.part)
    }

    /// The parts whose executions must be running. If no stage is left, the first has to end the run.
    pub fn parts_under_way(&self) -> Vec<usize> {
        let open = self
            .parts()
            .filter(|lines| !lines.iter().all(StageLine::has_ended));
        let mut parts: Vec<usize> = open.map(|lines| lines[0].part).collect();
        parts.retain(|part| self.executions_of(*part) > 0);
        if parts.is_empty() && self.ended_at.is_none() {
            parts.push(0);
        }
        parts
    }

    /// The stages that this part has in each wave, in order.
    pub fn waves(&self, part: usize) -> Vec<Vec<&StageId>> {
        let own = self.parts().filter(|lines| lines[0].part == part);
        let waves = own.flat_map(|lines| lines.chunk_by(|one, other| one.wave == other.wave));
        waves
            .map(|wave| wave.iter().map(|line| &line.id).collect())
            .collect()
    }

    /// Whether `execution` may drive the stage.
    pub fn lets(&self, execution: &str, stage: &StageId) -> bool {
        self.line(stage)
            .is_some_and(|line| execution == self.execution_name(line.part))
    }

    /// What an execution is to end as. While other parts go on, it speaks only for its own stages.
    pub fn status_of(&self, execution: &str) -> Status {
        let own = self
            .parts()
            .find(|lines| execution == self.execution_name(lines[0].part));
        match own.filter(|lines| self.ended_at.is_none() && lines.iter().all(StageLine::has_ended))
        {
            Some(lines) if lines.iter().any(StageLine::went_wrong) => Status::Failed,
            Some(_) => Status::Succeeded,
            None => self.status(),
        }
    }

    /// Begins each part that has a stage whose turn has come, unless that stage's wave has a whole part's worth at work.
    /// So a run of thousands does not call thousands of functions at once.
    pub(super) fn begin_parts(&mut self) {
        let is_ready = |line: &StageLine| line.phase == Phase::Pending && line.turn != Turn::Wait;
        let waiting = self
            .parts()
            .filter(|lines| self.executions_of(lines[0].part) == 0);
        let ready = waiting.filter_map(|lines| lines.iter().find(|line| is_ready(line)));
        for (part, wave) in Vec::from_iter(ready.map(|line| (line.part, line.wave))) {
            let begun = (self.stages.iter())
                .filter(|line| line.wave == wave && self.executions_of(line.part) > 0);
            let at_work = begun.filter(|line| line.phase == Phase::Running || is_ready(line));
            if at_work.count() < MOST_STAGES {
                self.add_execution(part);
            }
        }
    }

    /// Hands the part of an execution that has ended too soon to a new one, and returns that part. The new one goes on where
    /// the old one stopped, but winds the run down if a person stopped the old one. `status` is Step Functions'.
    pub(crate) fn take_over(&mut self, execution: &str, status: &str) -> Option<usize> {
        let mut parts = self.parts_under_way().into_iter();
        let part = parts.find(|part| self.execution_name(*part) == execution)?;
        let ended = self.executions_of(part);
        self.add_execution(part);
        if status == "ABORTED" {
            self.cancel(&Failure::new(
                Code::Cancelled,
                "the run's execution was stopped in Step Functions",
                "start a new run",
            ));
        } else if ended >= MOST_EXECUTIONS {
            let message =
                format!("{ended} executions ended before the run did, the last as {status}");
            self.cancel(&Failure::new(
                Code::ExecutionLost,
                message,
                "read the stack's log group, then start a new run",
            ));
        }
        Some(part)
    }

    /// The stages that have been given a turn or a batch since `before`, and whose executions may be waiting for that.
    pub(crate) fn stages_to_wake<'a>(
        &'a self,
        before: &'a Run,
    ) -> impl Iterator<Item = &'a StageId> {
        // An execution does not come to a wave until its own stages of the earlier ones have ended.
        let reached = |lines: &[StageLine]| {
            let open = lines.iter().find(|line| !line.has_ended());
            open.filter(|line| before.executions_of(line.part) > 0)
                .map(|line| line.wave)
        };
        let waves: Vec<Option<usize>> = before.parts().map(reached).collect();
        let is_due = move |(now, then): &(&StageLine, &StageLine)| {
            (now.turn, now.batch) != (then.turn, then.batch)
                && !now.has_ended()
                && waves[now.part] == Some(now.wave)
        };
        self.stages
            .iter()
            .zip(&before.stages)
            .filter(is_due)
            .map(|(line, _)| &line.id)
    }
}
