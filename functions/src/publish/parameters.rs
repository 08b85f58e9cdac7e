//! Makes a provisioner's SSM parameters match its outputs.

use std::collections::BTreeMap;

use anyhow::Result;
use aws_sdk_ssm::types::{ParameterTier, ParameterType};
use plangate_model::{layout, outputs::Publication};

use crate::control::Control;

/// Writes only what differs, since Parameter Store takes three writes a second.
pub async fn mirror(control: &Control, publication: &Publication<'_>) -> Result<()> {
    let request = control
        .ssm
        .get_parameters_by_path()
        .path(layout::parameters(publication.stack, publication.provisioner));
    let pages = request.with_decryption(true).into_paginator().send().try_collect().await?;
    let found = pages.into_iter().flat_map(|page| page.parameters.unwrap_or_default());
    let present: BTreeMap<String, (String, bool)> = found
        .filter_map(|found| {
            Some((found.name?, (found.value?, found.r#type == Some(ParameterType::SecureString))))
        })
        .collect();
    let wanted = publication.parameters();

    // A parameter cannot change its type, and its history would keep what was once plain.
    let stale = present
        .iter()
        .filter(|(name, (_, secure))| wanted.get(*name).is_none_or(|parameter| parameter.secure != *secure));
    for names in stale.map(|(name, _)| name.clone()).collect::<Vec<_>>().chunks(10) {
        // The names that it calls invalid are those already gone.
        control.ssm.delete_parameters().set_names(Some(names.to_vec())).send().await?;
    }
    for (name, parameter) in wanted {
        if present
            .get(&name)
            .is_some_and(|(value, secure)| *value == parameter.value && *secure == parameter.secure)
        {
            continue;
        }
        let request = control
            .ssm
            .put_parameter()
            .name(name)
            .value(parameter.value)
            .tier(ParameterTier::Standard)
            .overwrite(true);
        let request = match parameter.secure {
            true => request.r#type(ParameterType::SecureString).key_id(&control.settings.key),
            false => request.r#type(ParameterType::String),
        };
        request.send().await?;
    }
    Ok(())
}
