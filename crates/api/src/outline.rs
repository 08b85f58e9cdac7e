//! What a review makes of a run, for a client that draws its own.

use plangate_base::{Digest, StageId};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{question::Question, run::RunView};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Outline {
    /// In the run's order, less those downstream of a preview.
    pub stages: Vec<StageView>,
    /// The groups whose waiting approvals are one question. Any other approval is asked by itself.
    pub asked_together: Vec<Digest>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct StageView {
    pub id: StageId,
    /// In words that may change, such as "awaiting its batch". Null before it begins, and between two steps.
    pub result: Option<String>,
}

impl Outline {
    pub fn of(run: &RunView) -> Self {
        let stages = run.stage_rows().into_iter().map(|row| StageView {
            id: row.stage.clone(),
            result: row.result.map(|result| result.to_string()),
        });
        let questions = run.questions().into_iter();
        let groups = questions.filter_map(|question| match question {
            Question::Group { group, .. } => Some(group.digest),
            Question::Approval(_) => None,
        });
        Self {
            stages: stages.collect(),
            asked_together: groups.collect(),
        }
    }
}
