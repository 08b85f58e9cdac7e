//! Warns that a provisioner is about to expire, and then starts its destroy.

use anyhow::Result;
use plangate_base::{Digest, ProvisionerId, Time};
use plangate_fleet::provisioner::{
    Expiry, Provisioner,
    expiry::{EXPIRY, TRY_AGAIN_AFTER},
};
use plangate_run::records::{
    intent::Intent,
    outbox::{Message, MessageKind},
    run::Run,
};
use plangate_store::schema::{Collection, Key};

use crate::{
    access::caller::Caller,
    control::{Control, errors::refusal},
    runs::start::start_once,
};

/// A provisioner that is still due to expire.
struct Due {
    caller: Caller,
    record: Provisioner,
    expiry: Expiry,
}

async fn find(control: &'static Control, id: &ProvisionerId, at: Time) -> Result<Option<Due>> {
    let record = control.provisioner(id).await?;
    let Some(expiry) = record.expiry.clone().filter(|expiry| expiry.at == Some(at)) else {
        return Ok(None);
    };
    let mut caller = Caller::automatic(control, EXPIRY).await?;
    caller.identity.person = caller.project().person(&expiry.set_by);

    // An identifier that holds a variable learns of a change to its pipeline only when it is next run.
    let is_still_wanted = caller.ordinary_run(&record).await?.is_some_and(|spec| {
        let settings = spec.provisioners.get(id);
        settings.is_none_or(|settings| settings.expires_after.is_some())
    });
    if !is_still_wanted {
        let end =
            |record: &mut Provisioner| _ = record.expiry.take_if(|expiry| expiry.at == Some(at));
        control.update(Key::provisioner(id), end).await?;
        return Ok(None);
    }
    Ok(Some(Due {
        caller,
        record,
        expiry,
    }))
}

pub async fn warn(
    control: &'static Control,
    message: &Message,
    id: &ProvisionerId,
    at: Time,
) -> Result<Vec<Message>> {
    let Some(Due { record, expiry, .. }) = find(control, id, at).await? else {
        return Ok(Vec::new());
    };
    let destroy = MessageKind::Expire {
        provisioner: id.clone(),
        at,
        told: None,
    };
    // However late the warning is, people have their time after it.
    let due = at.max(control.now() + expiry.warning_time());
    Ok(vec![
        Message::new(
            &message.id,
            control.now(),
            MessageKind::Announce(record.expiry_notice(None)),
        ),
        Message::new(&message.id, due, destroy),
    ])
}

/// Returns the message of the next look, until the provisioner is gone or has a new time.
pub async fn destroy(
    control: &'static Control,
    message: &Message,
    id: &ProvisionerId,
    at: Time,
    told: Option<Digest>,
) -> Result<Vec<Message>> {
    let Some(due) = find(control, id, at).await? else {
        return Ok(Vec::new());
    };
    let look_again = |pause, told| {
        let provisioner = id.clone();
        Message::new(
            &message.id,
            control.now() + pause,
            MessageKind::Expire {
                provisioner,
                at,
                told,
            },
        )
    };
    if let Some(run) = &due.expiry.run
        && control.run(run).await?.ended_at.is_none()
    {
        return Ok(vec![look_again(TRY_AGAIN_AFTER, told)]);
    }
    match refusal(start(&due, &message.id).await)? {
        Ok(run) => {
            let note = |record: &mut Provisioner| {
                if let Some(expiry) = &mut record.expiry {
                    expiry.run = Some(run.id.clone());
                }
            };
            control.update(Key::provisioner(id), note).await?;
            Ok(vec![look_again(TRY_AGAIN_AFTER, None)])
        }
        Err(obstacle) => {
            let digest = Some(Digest::of(&obstacle.message));
            let mut next = vec![look_again(due.expiry.pause(), digest)];
            if digest != told {
                let notice = due.record.expiry_notice(Some(&obstacle));
                next.push(Message::new(
                    &message.id,
                    control.now(),
                    MessageKind::Announce(notice),
                ));
            }
            Ok(next)
        }
    }
}

async fn start(Due { caller, record, .. }: &Due, key: &str) -> Result<Run> {
    let fleet = caller
        .control
        .records
        .all(Collection::provisioners())
        .await?;
    record.check_dependents(&fleet)?;
    let provisioner = record.id.clone();
    start_once(caller, key, Intent::Destroy { provisioner }).await
}
