//! The outline of a run, from the same rules as the other forms of its review.

use crate::{
    outline::{Outline, StageView},
    question::Question,
    run::RunView,
};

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
