//! The runner protocol: a launch, then claim, heartbeat and finish.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Digest, Secret, StepKey, Time,
    expression::Secrets,
    job::{Intervals, Job, Purpose, Report},
    layout,
    network::Network,
    rollback::Progress,
    sealed::{DataKey, Sealed},
};

/// The event that starts a runner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub step: StepKey,
    pub ticket: Secret,
}

/// Who calls the broker. A launch can be delivered twice, so each runner adds a secret of its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Caller {
    pub launch: Launch,
    pub runner: Secret,
}

impl Launch {
    pub fn digest(&self) -> Digest {
        Digest::of(self.ticket.expose())
    }
}

impl Caller {
    pub fn digest(&self) -> Digest {
        Digest::of(format!("{}:{}", self.launch.digest(), self.runner.expose()))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Call {
    pub caller: Caller,
    pub request: Request,
}

/// A pool's runner asks for work.
#[derive(Debug, Serialize, Deserialize)]
pub struct Poll {
    pub pool: String,
    pub token: Secret,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// `deadline` is when the platform kills the runner.
    Claim {
        deadline: Time,
    },
    Heartbeat {
        renew_credentials: bool,
    },
    Finish(Box<Report>),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Assignment(Box<Assignment>),
    /// Even a runner that must stop needs credentials, to save state.
    Beat {
        stop: bool,
        sessions: Option<Box<Sessions>>,
    },
    Recorded,
    /// What a pool has waiting, if anything.
    Offer(Option<Launch>),
    /// Those of the roles asked about that the broker may not assume.
    Untrusting(Vec<String>),
    Refused,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub purpose: Purpose,
    pub bucket: String,
    pub order: Sealed<DataKey>,
    pub input: Option<Sealed<DataKey>>,
    pub key: DataKey,
    pub secrets: Secrets,
    pub sessions: Sessions,
    #[serde(default)]
    pub network: Network,
    /// How many jobs of the same step came before it.
    #[serde(default)]
    pub round: u32,
    #[serde(default)]
    pub provider_downloads: bool,
    pub intervals: Intervals,
    /// When the step's timeout runs out.
    pub deadline: Time,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sessions {
    /// Reaches the job's artefacts and state.
    pub job: Credentials,
    /// Of the role that the pipeline names.
    pub cloud: Option<Credentials>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Credentials {
    pub access_key_id: String,
    pub secret_access_key: Secret,
    pub session_token: Secret,
    pub expires: Time,
}

/// A numbered piece of a job's log, already redacted.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Chunk {
    pub text: String,
    pub progress: Vec<Progress>,
}

/// The session policy that narrows the job role to one job. STS takes at most 2,048 characters.
pub fn session_policy(job: &Job, bucket_arn: &str, key_arn: &str) -> Value {
    let scope = &job.grant.key.scope;
    let under = |prefix: &str| format!("{bucket_arn}/{prefix}*");
    let states = scope.provisioner.as_ref().map(layout::states);
    let mut read = vec![under(layout::TOOLCHAIN)];
    let mut write = vec![under(&layout::step(&scope.step))];
    // A preview's code may be anyone's, so it leaves nothing there for a later job.
    let providers = scope.provisioner.as_ref().map(|id| under(&layout::providers(id)));
    if job.purpose == Purpose::Plan { &mut write } else { &mut read }.extend(providers);
    // A plan's order is in its own step's folder, and there is no room to name it twice.
    let order = Some(&job.grant.order).filter(|_| job.purpose.writes());
    let objects = order.into_iter().chain(&job.grant.input).map(|sealed| sealed.object.clone());
    read.extend(objects.map(|object| format!("{bucket_arn}/{object}")));
    // Half a digest names a source just as surely, and leaves room for two.
    let uploads = job.grant.upload.iter().chain(&job.grant.more_uploads).map(layout::source);
    read.extend(uploads.map(|object| under(&object[..40])));
    match job.purpose {
        Purpose::Plan | Purpose::Preview => {
            read.extend(states.as_deref().map(under));
            write.push(under(&layout::plan(&scope.step)));
        }
        Purpose::Apply | Purpose::Recover => write.extend(states.as_deref().map(under)),
        Purpose::Script => {
            read.extend(job.grant.reads_exports.then(|| under(&layout::exports(&scope.step.run))))
        }
        Purpose::CreateWorkspace => {}
    }
    let mut statements = vec![
        json!({"Effect": "Allow", "Action": "s3:GetObject", "Resource": read}),
        json!({"Effect": "Allow", "Action": ["s3:GetObject", "s3:PutObject"], "Resource": write}),
        json!({"Effect": "Allow", "Action": ["kms:Decrypt", "kms:GenerateDataKey"], "Resource": key_arn}),
    ];
    statements.extend(states.map(|prefix| {
        let condition = json!({"StringLike": {"s3:prefix": [format!("{prefix}*"), format!("{}*", layout::step(&scope.step))]}});
        json!({"Effect": "Allow", "Action": "s3:ListBucket", "Resource": bucket_arn, "Condition": condition})
    }));
    json!({"Version": "2012-10-17", "Statement": statements})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        ProvisionerId, StageId, StepId,
        job::{Artefact, Grant},
        sealed::{Protects, Scope, WrappedKey},
    };

    #[test]
    fn the_longest_names_still_fit_in_a_session_policy() {
        let name = |length: usize| "x".repeat(length);
        let step = StepKey {
            run: name(26).parse().unwrap(),
            stage: name(StageId::LIMIT).parse().unwrap(),
            step: name(StepId::LIMIT).parse().unwrap(),
        };
        let provisioner = Some(name(ProvisionerId::LIMIT).parse().unwrap());
        let key = WrappedKey {
            wrapped: String::new(),
            scope: Scope { protects: Protects::Job, step: step.clone(), provisioner },
        };
        let sealed = |object| Sealed { object, digest: Digest::of(""), key: key.clone() };
        let (order, input) = (
            sealed(format!("{}order-12345678", layout::step(&step))),
            sealed(layout::artefact(&step, Artefact::Plan)),
        );
        let apply = Grant {
            order,
            input: Some(input),
            upload: None,
            more_uploads: Default::default(),
            reads_exports: false,
            key,
            powers: Default::default(),
            apply_powers: Default::default(),
        };
        let plan = Grant {
            input: None,
            upload: Some(Digest::of("")),
            more_uploads: [Digest::of("files")].into(),
            ..apply.clone()
        };
        for job in [Job::new(Purpose::Apply, apply), Job::new(Purpose::Plan, plan)] {
            let policy =
                session_policy(&job, &format!("arn:aws-us-gov:s3:::{}", name(63)), &name(90)).to_string();
            assert!(policy.len() <= 2048, "{}", policy.len());
        }
    }
}
