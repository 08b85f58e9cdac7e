//! What went wrong in a run, step by step.

use std::fmt;

use plangate_base::Failure;

use crate::run::RunView;

pub struct RunError {
    /// As `STAGE/STEP`. `None` for the run as a whole.
    pub step: Option<String>,
    pub failure: Failure,
}

impl fmt::Display for RunError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.step {
            Some(step) => write!(formatter, "{step}: {}", self.failure),
            None => self.failure.fmt(formatter),
        }
    }
}

impl RunView {
    /// Each step's own error, and then the run's if that says more. It points to a step's error, and does not repeat it.
    pub fn errors(&self) -> Vec<RunError> {
        let failed = self
            .steps
            .iter()
            .filter_map(|step| Some((format!("{}/{}", step.stage, step.id), step.error.clone()?)));
        let failed: Vec<(String, Failure)> = failed.collect();
        let mut own = self.line.error.clone().filter(|error| {
            failed
                .iter()
                .all(|(_, of_step)| of_step.message != error.message)
        });
        if let Some(own) = &mut own {
            for (step, of_step) in failed
                .iter()
                .filter(|(_, of_step)| !of_step.message.is_empty())
            {
                own.message = own
                    .message
                    .replace(&of_step.message, &format!("see the error of {step}"));
            }
        }
        let of_steps = failed.into_iter().map(|(step, failure)| RunError {
            step: Some(step),
            failure,
        });
        of_steps
            .chain(own.map(|failure| RunError {
                step: None,
                failure,
            }))
            .collect()
    }
}
