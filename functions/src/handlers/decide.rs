//! Takes a decision from the Step Functions console, which passes on no caller.

use std::collections::BTreeMap;

use anyhow::Result;
use plangate_base::{Code, Digest, Failure, RunId, StageId, StageKey, StepId, text::shorten};
use plangate_run::records::decision::{Channel, Submission};
use plangate_spec::ticket::Verdict;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::control::{Control, errors::refusal};

const CONSOLE: &str = "console";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pasted {
    run: RunId,
    stage: StageId,
    step: StepId,
    digest: Option<Digest>,
    decision: Verdict,
    comment: Option<String>,
    #[serde(default)]
    inputs: BTreeMap<String, Value>,
}

/// The machine fails with `refused`, if there is one, so that the console shows why.
#[derive(Serialize)]
pub struct DecisionResult {
    #[serde(skip_serializing_if = "Option::is_none")]
    refused: Option<Failure>,
}

pub async fn handle(control: &Control, input: Value) -> Result<DecisionResult> {
    let field = |name: &str| shorten(input[name].as_str().unwrap_or("?"), 70);
    let asked = format!(
        "{} of {}/{}/{}",
        field("decision"),
        field("run"),
        field("stage"),
        field("step")
    );
    let refused = refusal(decide(control, input).await)?.err();
    // Only those whom IAM lets start the machine come here, so they cannot flood the trail as strangers could.
    if let Some(failure) = &refused {
        let detail = format!("{}: {failure}", failure.code);
        control.audit(CONSOLE, "refused", asked, detail).await?;
    }
    Ok(DecisionResult { refused })
}

async fn decide(control: &Control, input: Value) -> Result<()> {
    let hint =
        "paste `review.paste_into_the_decide_machine` from the input of the waiting Approval state";
    let pasted: Pasted = serde_json::from_value(input)
        .map_err(|error| Failure::new(Code::InvalidRequest, error.to_string(), hint))?;
    if control
        .spec(&control.run(&pasted.run).await?.id)
        .await?
        .stage(&pasted.stage)
        .is_none()
    {
        return Err(Failure::new(Code::NotFound, "the run has no such stage", hint).into());
    }
    let mut submission = Submission {
        seen: pasted.digest,
        inputs: pasted.inputs,
        ..Submission::unsigned(
            &pasted.step,
            pasted.decision,
            Channel::Console,
            CONSOLE,
            control.now(),
        )
    };
    submission.decision.comment = pasted
        .comment
        .filter(|comment| !comment.is_empty())
        .map(|comment| shorten(&comment, 1000));
    control
        .decide(
            &StageKey {
                run: pasted.run,
                stage: pasted.stage,
            },
            submission,
        )
        .await
}
