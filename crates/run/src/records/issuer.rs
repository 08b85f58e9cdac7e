//! The stack as an OIDC issuer: the keys that it publishes, and what a job's token says.

use plangate_base::{Code, Failure, PipelineName, ProvisionerId, RunId, Span, Time};
use plangate_spec::{federation::Gcp, job::Purpose};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const DISCOVERY_PATH: &str = ".well-known/openid-configuration";
pub const KEYS_PATH: &str = ".well-known/jwks.json";

/// How long a key stays published once the stack has let go of it. No token lives longer.
const GRACE: Span = Span::minutes(60);
/// For a verifier whose clock is behind.
const CLOCK_SKEW_SECONDS: i64 = 30;
const LONGEST_SUBJECT_AT_GCP: usize = 127;

/// The public half of an RSA key in KMS.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PublicKey {
    pub arn: String,
    /// A token's `kid`.
    pub id: String,
    /// These two are in base64url.
    pub modulus: String,
    pub exponent: String,
    pub retired_at: Option<Time>,
}

/// What has been published.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Published {
    pub url: String,
    pub keys: Vec<PublicKey>,
}

impl Published {
    pub fn key(&self, arn: &str) -> Option<&PublicKey> {
        self.keys.iter().find(|key| key.arn == arn)
    }

    /// Retires the keys that are not `in_use`, and drops those whose last tokens have expired.
    pub fn retire(&mut self, in_use: &[String], now: Time) {
        for key in &mut self.keys {
            key.retired_at = match in_use.contains(&key.arn) {
                true => None,
                false => key.retired_at.or(Some(now)),
            };
        }
        self.keys
            .retain(|key| key.retired_at.is_none_or(|at| now < at + GRACE));
    }

    /// The first of `in_use` that a verifier can already find.
    pub fn signer(&self, in_use: &[String]) -> Option<&PublicKey> {
        in_use.iter().find_map(|arn| self.key(arn))
    }

    pub fn discovery(&self) -> Value {
        json!({
            "issuer": self.url,
            "jwks_uri": format!("{}/{KEYS_PATH}", self.url),
            "response_types_supported": ["id_token"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": ["RS256"],
        })
    }

    pub fn key_set(&self) -> Value {
        let as_jwk = |key: &PublicKey| json!({"kty": "RSA", "use": "sig", "alg": "RS256", "kid": key.id, "n": key.modulus, "e": key.exponent});
        json!({"keys": self.keys.iter().map(as_jwk).collect::<Vec<_>>()})
    }
}

/// The job that a token is for.
pub struct Bearer<'a> {
    pub team: Option<&'a str>,
    pub pipeline: &'a PipelineName,
    pub provisioner: &'a ProvisionerId,
    pub run: &'a RunId,
    pub purpose: Purpose,
}

impl Bearer<'_> {
    fn subject(&self, phase: &str) -> String {
        let team = self.team.unwrap_or_default();
        format!("team:{team}:provisioner:{}:phase:{phase}", self.provisioner)
    }

    /// All but `iss` and `jti`.
    pub fn claims(&self, audience: &str, now: Time, life: Span) -> Result<Value, Failure> {
        // The apply's is the longer, and should not be the first to fail.
        let longest = self.subject("apply");
        if audience.starts_with(Gcp::AUDIENCE_PREFIX) && longest.len() > LONGEST_SUBJECT_AT_GCP {
            return Err(Failure::new(
                Code::RoleUnavailable,
                format!(
                    "Google Cloud takes a subject of at most {LONGEST_SUBJECT_AT_GCP} characters, and not `{longest}`"
                ),
                "shorten the team's name or the provisioner's identifier",
            ));
        }
        let phase = if self.purpose.is_of_apply() {
            "apply"
        } else {
            "plan"
        };
        let issued = now.0.as_second() - CLOCK_SKEW_SECONDS;
        Ok(json!({
            "aud": audience,
            "sub": self.subject(phase),
            "iat": issued,
            "nbf": issued,
            "exp": (now + life).0.as_second(),
            "team": self.team.unwrap_or_default(),
            "pipeline": self.pipeline,
            "provisioner": self.provisioner,
            "run": self.run,
            "phase": phase,
            "preview": self.purpose == Purpose::Preview,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minute(number: u64) -> Time {
        Time(Default::default()) + Span::minutes(number)
    }

    fn claims(team: &str, purpose: Purpose, audience: &str) -> Result<Value, Failure> {
        let bearer = Bearer {
            team: Some(team),
            pipeline: &"web".parse().unwrap(),
            provisioner: &"app".parse().unwrap(),
            run: &"r1".parse().unwrap(),
            purpose,
        };
        bearer.claims(audience, minute(1), Span::minutes(10))
    }

    #[test]
    fn only_an_apply_and_its_recovery_have_the_applys_subject() {
        for (purpose, phase) in [
            (Purpose::Plan, "plan"),
            (Purpose::Preview, "plan"),
            (Purpose::CreateWorkspace, "plan"),
            (Purpose::Apply, "apply"),
            (Purpose::Recover, "apply"),
        ] {
            let claims = claims("ops", purpose, "any").unwrap();
            assert_eq!(
                claims["sub"],
                format!("team:ops:provisioner:app:phase:{phase}")
            );
            assert_eq!(claims["exp"], 660);
        }
    }

    #[test]
    fn a_plan_is_refused_if_its_applys_subject_would_be_too_long_for_google() {
        let google = "//iam.googleapis.com/projects/1";
        let longest = claims(&"t".repeat(94), Purpose::Apply, google).unwrap();
        assert_eq!(longest["sub"].as_str().unwrap().len(), 127);
        assert!(claims(&"t".repeat(95), Purpose::Plan, google).is_err());
        assert!(claims(&"t".repeat(95), Purpose::Plan, "https://vault.example.com").is_ok());
    }

    #[test]
    fn a_key_signs_only_once_it_is_published_and_stays_for_an_hour_after_its_last_use() {
        let key = |arn: &str| PublicKey {
            arn: arn.to_owned(),
            id: arn.to_uppercase(),
            modulus: String::new(),
            exponent: String::new(),
            retired_at: None,
        };
        let mut published = Published::default();
        published.keys.push(key("a"));
        let both = ["b", "a"].map(str::to_owned);
        assert_eq!(published.signer(&both).unwrap().id, "A");
        assert_eq!(published.signer(&both[..1]), None);
        published.keys.push(key("b"));
        assert_eq!(published.signer(&both).unwrap().id, "B");

        let mut count_at = |in_use: &[String], time| {
            published.retire(in_use, minute(time));
            published.keys.len()
        };
        assert_eq!(count_at(&both[..1], 0), 2);
        assert_eq!(count_at(&both, 30), 2);
        assert_eq!(count_at(&both[..1], 40), 2);
        assert_eq!(count_at(&both[..1], 99), 2);
        assert_eq!(count_at(&both[..1], 100), 1);
    }
}
