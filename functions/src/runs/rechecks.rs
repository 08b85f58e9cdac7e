//! Writes the job that makes a waiting plan again, from its sealed files and today's outputs.

use anyhow::{Context, Result};
use plangate_base::StepKey;
use plangate_fleet::provisioner::Provisioner;
use plangate_run::{records::job::Job, steps::plan::Recheck};
use plangate_spec::{
    Origin,
    job::{self, Grant, PlanJobSpec, Purpose},
    layout,
    report::Artefact,
};

use super::plans;
use crate::control::Control;

/// The job has the earlier one's data key, so that it can read that plan, and leave its source as it is.
pub async fn job(
    control: &Control,
    step: &StepKey,
    provisioner: &Provisioner,
    origin: &Origin,
    recheck: &Recheck,
) -> Result<Job> {
    let (earlier, planned) = recheck.earlier.as_deref().context("no plan is in doubt")?;
    let artefact = |artefact: Artefact| {
        (earlier.artefact(artefact)).with_context(|| format!("the plan has no {artefact}"))
    };
    let data_key = control.keys.unwrap(&earlier.grant.key).await?;
    let sealed_spec = earlier.grant.job_spec.with(data_key.clone());
    let mut job_spec: PlanJobSpec = control.objects.get_sealed(&sealed_spec).await?;

    // A revision has its inputs as they were, and stays the source.
    let mut input = earlier.grant.input.clone();
    let mut has_new_inputs = false;
    if let Origin::Inputs(inputs) = origin {
        let fresh = plans::job_spec(control, step, provisioner, inputs, job_spec.destroy).await?;
        has_new_inputs = !fresh.inputs.expressions().eq(job_spec.inputs.expressions())
            || fresh.upstream != job_spec.upstream;
        job_spec.inputs = fresh.inputs;
        job_spec.upstream = fresh.upstream;
        // The providers are those that were sealed.
        (job_spec.inputs.flags.init).retain(|flag| !flag.starts_with("-upgrade"));
        input = Some(artefact(Artefact::Source)?);
    }
    job_spec.commit = planned.facts.commit.clone();
    job_spec.recheck = Some(job::Recheck {
        plan_json: artefact(Artefact::PlanJson)?.digest,
        commits: planned.facts.commits.clone(),
        has_new_inputs,
    });
    let stem = format!("{}order", layout::step(step));
    let key = earlier.grant.key.clone();
    let grant = Grant {
        job_spec: control.seal(&stem, &data_key, key, &job_spec).await?,
        input,
        upload: None,
        more_uploads: Default::default(),
        ..earlier.grant.clone()
    };
    Ok(Job {
        round: recheck.round + 1,
        placement: earlier.placement.clone(),
        ..Job::new(Purpose::Plan, grant)
    })
}
