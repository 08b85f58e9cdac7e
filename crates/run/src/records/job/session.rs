//! What sets one job apart from another in AWS: the tags of its session, and the tenant of its sandbox.

use plangate_base::{Digest, PipelineName};
use plangate_spec::job::Purpose;

use super::Job;

impl Job {
    /// The template's job role puts these into its resources, and so narrows itself to this job.
    ///
    /// STS has a small limit, which it does not state, on a session's policy and tags together. So a session carries
    /// only the names, and the statements stay in the role.
    pub fn session_tags(&self) -> Vec<(String, String)> {
        let (grant, scope) = (&self.grant, &self.grant.key.scope);
        let writes = match self.purpose {
            Purpose::Plan => Some("plan"),
            Purpose::Preview => Some("preview"),
            Purpose::Apply | Purpose::Recover => Some("state"),
            Purpose::CreateWorkspace | Purpose::Script => None,
        };
        // Half a digest names a source just as surely.
        let mut sources = grant
            .upload
            .iter()
            .chain(&grant.more_uploads)
            .map(|digest| digest.hex()[..32].to_owned());
        // The order of any other job is in its own step's folder.
        let applies = self.purpose.is_of_apply();
        let tags = [
            ("step", Some(scope.step.to_string())),
            (
                "provisioner",
                scope.provisioner.as_ref().map(ToString::to_string),
            ),
            ("writes", writes.map(str::to_owned)),
            ("order", applies.then(|| grant.job_spec.object.clone())),
            (
                "input",
                grant.input.as_ref().map(|sealed| sealed.object.clone()),
            ),
            ("source", sources.next()),
            ("source2", sources.next()),
            (
                "exports",
                grant.reads_exports.then(|| scope.step.run.to_string()),
            ),
        ];
        // A tag of the role counts where the session has none of that name, and the role has all the stack's tags.
        tags.into_iter()
            .filter_map(|(name, value)| Some((format!("plangate-{name}"), value?)))
            .collect()
    }

    /// Jobs with different tenants never share a sandbox on Lambda. Tenants are capped and charged for, so a pipeline's
    /// scripts are one tenant from run to run, as far as they have the same role and secrets.
    pub fn tenant(&self, pipeline: &PipelineName, team: Option<&str>) -> String {
        match &self.grant.key.scope.provisioner {
            Some(provisioner) => provisioner.to_string(),
            None => {
                let permissions = &self.grant.permissions;
                let trust = Digest::of(
                    serde_json::json!([team, permissions.role, permissions.secrets]).to_string(),
                );
                format!("{}/{}", pipeline, &trust.hex()[..32])
            }
        }
    }
}
