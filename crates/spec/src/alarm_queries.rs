//! Works out which alarms a watch reads for a provisioner, in which region and with which role.

use plangate_base::ProvisionerId;
use plangate_expression::{Expression, as_text};

use crate::{
    inputs::Inputs,
    run_spec::RunSpec,
    watch::{AlarmQuery, PerProvisioner, Piece, WatchSpec},
};

const REGION_VARIABLES: [&str; 2] = ["AWS_REGION", "AWS_DEFAULT_REGION"];

impl PerProvisioner {
    fn text(&self, spec: &RunSpec, id: &ProvisionerId) -> Result<String, String> {
        let text = |piece: &Piece| match piece {
            Piece::Text(text) => Ok(text.clone()),
            Piece::Fact(name) => (spec.fact(id, name).map(str::to_owned))
                .ok_or_else(|| format!("`{id}` has no <+discover.{name}>")),
        };
        self.0.iter().map(text).collect()
    }
}

impl WatchSpec {
    /// What to ask CloudWatch for one provisioner, or why nothing can be asked.
    pub fn queries(
        &self,
        spec: &RunSpec,
        id: &ProvisionerId,
        inputs: &Inputs,
    ) -> Result<Vec<AlarmQuery>, String> {
        let region = match &self.region {
            Some(region) => Some(region.text(spec, id)?),
            None => region_of(inputs).or(spec.fact(id, "region").map(str::to_owned)),
        };
        let query = |pattern: &PerProvisioner| {
            let role = inputs.plan.role.clone();
            // It becomes part of a host's name.
            if let Some(region) = region.as_ref().filter(|region| !is_region(region)) {
                return Err(format!("{region:?}, of `{id}`, is not a region of AWS"));
            }
            Ok(AlarmQuery {
                role: role.ok_or_else(|| format!("`{id}` has no plan role to read alarms with"))?,
                region: region.clone(),
                pattern: pattern.text(spec, id)?,
            })
        };
        self.alarms.iter().map(query).collect()
    }
}

/// The one that its plan's environment names.
fn region_of(inputs: &Inputs) -> Option<String> {
    let value = |name: &str| inputs.plan.env.get(name).or(inputs.env.get(name));
    match REGION_VARIABLES.into_iter().find_map(value)? {
        Expression::Value(value) => Some(as_text(value)),
        _ => None,
    }
}

/// Such as `eu-west-1` or `us-gov-east-1`.
fn is_region(text: &str) -> bool {
    let words: Vec<&str> = text.split('-').collect();
    let is_letters =
        |word: &&str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase());
    match words.split_last() {
        Some((number, names @ [_, _, ..])) => {
            number.parse::<u8>().is_ok() && names.iter().all(is_letters)
        }
        _ => false,
    }
}
