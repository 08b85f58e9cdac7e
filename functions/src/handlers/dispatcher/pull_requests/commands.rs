//! Carries out the commands in a pull request's comments.

use anyhow::Result;
use plangate_base::{Code, Failure};
use plangate_fleet::pull_request::{PullRequestState, remember};
use plangate_pipeline::comment_command::{CommentCommand, Verb};
use plangate_run::records::outbox::{Message, MessageKind};

use super::{
    applies, holds,
    hosted::{HostedPullRequest, with_state},
    previews,
};
use crate::{
    access::caller::Caller,
    control::{Control, errors::refusal},
};

const HELP: &str = "\
plangate plan [ID...]    Preview the last commit again: these provisioners, or all that it touches
plangate apply [ID...]   Apply what was previewed, before the merge, where that is allowed
plangate unlock          Let go of the provisioners that this pull request holds, and change nothing
plangate help            Show this";

/// An outsider gets no answer, so that nobody can have plangate write for them. `id` is the message's.
pub async fn carry_out(
    control: &'static Control,
    id: &str,
    command: &CommentCommand,
) -> Result<Vec<Message>> {
    let caller = Caller::automatic(control, "plangate:preview").await?;
    let Some(identity) = caller
        .project()
        .identify_commenter(&command.by, &control.settings.admins)
    else {
        tracing::warn!(
            "{} is in no group and not among `people`, so their command starts nothing",
            command.by
        );
        return Ok(Vec::new());
    };
    let commenter = Caller {
        identity,
        ..caller.clone()
    };
    with_state(control, &command.pull_request, async |state| {
        let mut work = vec![MessageKind::Report(state.key.clone())];
        if !state.answered.iter().any(|answered| answered == id) {
            let answer = match refusal(answer(&caller, &commenter, state, id, command).await)? {
                Ok(answer) => answer,
                Err(failure) => {
                    commenter
                        .audit_refusal(&format!("a command in {}", state.key), &failure)
                        .await;
                    Some(format!("Refused: {failure}\nhint: {}", failure.hint))
                }
            };
            remember(&mut state.answered, id.to_owned());
            work.extend(answer.map(|text| MessageKind::Reply {
                pull_request: state.key.clone(),
                text,
            }));
        }
        let messages = work
            .into_iter()
            .map(|work| Message::new(id, control.now(), work));
        Ok(messages
            .chain(holds::next_look(state, control.now()))
            .collect())
    })
    .await
}

/// `None` if the pull request's own comment says it all.
async fn answer(
    caller: &Caller,
    commenter: &Caller,
    state: &mut PullRequestState,
    id: &str,
    command: &CommentCommand,
) -> Result<Option<String>> {
    let refuse = |message: &str, hint: &str| Failure::new(Code::Conflict, message, hint);
    let key = state.key.clone();
    let hosted = async |must_be_open: bool| -> Result<HostedPullRequest<'_>> {
        let hosted = HostedPullRequest::at(caller, &key).await?;
        let hosted = hosted.ok_or_else(|| {
            refuse(
                "the host keeps a fork's commits out of the repository",
                "push its branch there",
            )
        })?;
        if must_be_open && !hosted.request.open {
            return Err(refuse("the pull request is no longer open", "open another").into());
        }
        Ok(hosted)
    };
    match &command.verb {
        Verb::Help => Ok(Some(HELP.to_owned())),
        Verb::Unknown => Ok(Some(format!("That is not a command. These are:\n{HELP}"))),
        Verb::Plan(named) => previews::asked_for(&hosted(true).await?, state, commenter, named, id)
            .await
            .map(|()| None),
        Verb::Apply(named) => {
            let asked = applies::Asked {
                commenter,
                named,
                at: command.at,
                once: id,
            };
            applies::start(&hosted(true).await?, state, &asked)
                .await
                .map(Some)
        }
        Verb::Unlock => holds::unlock(&hosted(false).await?, state, commenter)
            .await
            .map(Some),
    }
}
