//! Makes a provisioner's SSM parameters match its outputs, as far as Parameter Store and the stack's settings allow.

use backon::{ExponentialBuilder, Retryable};
use plangate_store::ServiceResult;
use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::Result;
use aws_sdk_ssm::{
    error::ProvideErrorMetadata,
    types::{ParameterTier, ParameterType},
};
use plangate_run::{
    parameters::Parameters,
    provisioner::Provisioner,
    publication::{Parameter, Publication},
};
use plangate_runner::now;
use plangate_spec::layout;

use crate::services::control::Control;

/// Writes only what differs, since Parameter Store takes three writes a second. Returns the names that are there.
pub async fn mirror(
    control: &Control,
    provisioner: &Provisioner,
    publication: &Publication<'_>,
) -> Result<BTreeSet<String>> {
    let is_on = control.settings.has_parameters(&provisioner.id);
    let wanted = if is_on {
        publication.parameters()
    } else {
        BTreeMap::new()
    };
    let mut known = provisioner.parameters.clone();
    if known.none && wanted.is_empty() {
        return Ok(BTreeSet::new());
    }
    if known.none {
        known = remember(control, provisioner, |known| known.none = false).await?;
    }
    let mut present = read(control, publication).await?;

    // A parameter cannot change its type, and its history would keep what was once plain.
    let is_stale = |name: &String, old: &mut Parameter| {
        wanted.get(name).is_none_or(|new| new.secure != old.secure)
    };
    let stale: Vec<String> = present
        .extract_if(.., is_stale)
        .map(|(name, _)| name)
        .collect();
    for names in stale.chunks(10) {
        // Before, in case this function dies, and after, in case the call was slow.
        remember(control, provisioner, |known| {
            known.note_deletion(names, now())
        })
        .await?;
        // The names that it calls invalid are those already gone.
        patiently(|| {
            control
                .ssm
                .delete_parameters()
                .set_names(Some(names.to_vec()))
                .send()
        })
        .await
        .blame("Parameter Store")?;
        known = remember(control, provisioner, |known| {
            known.note_deletion(names, now())
        })
        .await?;
    }
    if wanted.is_empty() {
        remember(control, provisioner, |known| known.none = true).await?;
    }

    let mut changed = Vec::from_iter(
        wanted
            .into_iter()
            .filter(|(name, new)| present.get(name) != Some(new)),
    );
    changed.sort_by_key(|(name, _)| known.free_at(name));
    let mut has_room = true;
    for (name, parameter) in changed {
        if !present.contains_key(&name) {
            if !has_room {
                continue;
            }
            tokio::time::sleep(
                known
                    .free_at(&name)
                    .map_or(Duration::ZERO, |free| now().until(free)),
            )
            .await;
        }
        match write(control, &name, &parameter).await? {
            true => _ = present.insert(name, parameter),
            false => has_room = false,
        }
    }
    Ok(present.into_keys().collect())
}

async fn remember(
    control: &Control,
    provisioner: &Provisioner,
    change: impl Fn(&mut Parameters),
) -> Result<Parameters> {
    let change = |record: &mut Provisioner| {
        change(&mut record.parameters);
        Ok(())
    };
    Ok(control
        .records
        .change(provisioner.clone(), change)
        .await?
        .0
        .parameters)
}

async fn read(
    control: &Control,
    publication: &Publication<'_>,
) -> Result<BTreeMap<String, Parameter>> {
    let path = layout::parameters(publication.stack, publication.provisioner);
    let (mut present, mut token) = (BTreeMap::new(), None);
    loop {
        let request = control
            .ssm
            .get_parameters_by_path()
            .path(&path)
            .with_decryption(true)
            .set_next_token(token);
        let page = patiently(|| request.clone().send())
            .await
            .blame("Parameter Store")?;
        present.extend(page.parameters.into_iter().flatten().filter_map(|found| {
            let secure = found.r#type == Some(ParameterType::SecureString);
            Some((
                found.name?,
                Parameter {
                    value: found.value?,
                    secure,
                },
            ))
        }));
        token = page.next_token;
        if token.is_none() {
            return Ok(present);
        }
    }
}

/// Returns false if the account has no room for another parameter.
async fn write(control: &Control, name: &str, parameter: &Parameter) -> Result<bool> {
    let request = control
        .ssm
        .put_parameter()
        .name(name)
        .value(&parameter.value);
    let request = match parameter.secure {
        true => request
            .r#type(ParameterType::SecureString)
            .key_id(&control.settings.key),
        false => request.r#type(ParameterType::String),
    };
    let request = request.tier(ParameterTier::Standard).overwrite(true);
    match patiently(|| request.clone().send()).await {
        Err(error) if error.code() == Some("ParameterLimitExceeded") => Ok(false),
        written => Ok(written.map(|_| true).blame("Parameter Store")?),
    }
}

/// The whole account shares Parameter Store's rate, so a throttle can outlast the SDK's own retries.
async fn patiently<T, E: ProvideErrorMetadata, Call: Future<Output = Result<T, E>>>(
    call: impl FnMut() -> Call,
) -> Result<T, E> {
    let pauses = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(250))
        .with_max_delay(Duration::from_millis(500))
        .with_max_times(40)
        .with_jitter();
    call.retry(pauses)
        .when(|error| matches!(error.code(), Some("ThrottlingException" | "TooManyUpdates")))
        .await
}
