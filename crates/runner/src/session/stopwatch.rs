//! Times a job's phases.

use std::{
    sync::{Mutex, PoisonError},
    time::Instant,
};

use plangate_spec::phases::{JobPhase, JobPhases};

pub struct Stopwatch(Mutex<Laps>);

struct Laps {
    current: JobPhase,
    since: Instant,
    spent: JobPhases,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self(Mutex::new(Laps {
            current: JobPhase::Tools,
            since: Instant::now(),
            spent: JobPhases::new(),
        }))
    }

    /// The time from now on counts for `phase`. Returns the one that it ends.
    pub fn enter(&self, phase: JobPhase) -> JobPhase {
        let mut laps = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let lap = std::mem::replace(&mut laps.since, Instant::now()).elapsed();
        let ended = std::mem::replace(&mut laps.current, phase);
        *laps.spent.entry(ended).or_default() += lap.as_millis() as u64;
        ended
    }

    pub fn stop(self) -> JobPhases {
        self.enter(JobPhase::Save);
        self.0
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner)
            .spent
    }
}
