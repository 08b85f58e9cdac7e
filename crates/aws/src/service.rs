//! The names and endpoints of services, as their models and endpoint rules give them.

use aws_config::SdkConfig;
use aws_types::service_config::ServiceConfigKey;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Service {
    /// For people.
    pub name: &'static str,
    /// As in `AWS_ENDPOINT_URL_SFN`.
    id: &'static str,
    /// In its host's name, and in a signature.
    pub(crate) prefix: &'static str,
    /// What `x-amz-target` has before an operation's name.
    pub(crate) target: &'static str,
    pub(crate) content_type: &'static str,
}

const JSON_1_0: &str = "application/x-amz-json-1.0";
const JSON_1_1: &str = "application/x-amz-json-1.1";

/// How the names of a partition's regions start, its domain, and its domain for IPv6 as well.
const PARTITIONS: [(&str, &str, &str); 6] = [
    ("cn-", "amazonaws.com.cn", "api.amazonwebservices.com.cn"),
    ("eusc-", "amazonaws.eu", "api.amazonwebservices.eu"),
    ("us-iso-", "c2s.ic.gov", "api.aws.ic.gov"),
    ("us-isob-", "sc2s.sgov.gov", "api.aws.scloud"),
    ("eu-isoe-", "cloud.adc-e.uk", "api.cloud-aws.adc-e.uk"),
    ("us-isof-", "csp.hci.ic.gov", "api.aws.hci.ic.gov"),
];

#[rustfmt::skip]
impl Service {
    pub const CLOUDTRAIL: Self = Self { name: "CloudTrail", id: "CloudTrail", prefix: "cloudtrail", target: "com.amazonaws.cloudtrail.v20131101.CloudTrail_20131101", content_type: JSON_1_1 };
    pub const CLOUDWATCH: Self = Self { name: "CloudWatch", id: "CloudWatch", prefix: "monitoring", target: "GraniteServiceVersion20100801", content_type: JSON_1_0 };
    pub const CODEBUILD: Self = Self { name: "CodeBuild", id: "CodeBuild", prefix: "codebuild", target: "CodeBuild_20161006", content_type: JSON_1_1 };
    pub const DYNAMODB: Self = Self { name: "DynamoDB", id: "DynamoDB", prefix: "dynamodb", target: "DynamoDB_20120810", content_type: JSON_1_0 };
    pub const EVENTBRIDGE: Self = Self { name: "EventBridge", id: "EventBridge", prefix: "events", target: "AWSEvents", content_type: JSON_1_1 };
    pub const KMS: Self = Self { name: "KMS", id: "KMS", prefix: "kms", target: "TrentService", content_type: JSON_1_1 };
    /// Its operations have paths, and no target.
    pub const LAMBDA: Self = Self { name: "Lambda", id: "Lambda", prefix: "lambda", target: "", content_type: "application/octet-stream" };
    pub const PARAMETER_STORE: Self = Self { name: "Parameter Store", id: "SSM", prefix: "ssm", target: "AmazonSSM", content_type: JSON_1_1 };
    pub const SECRETS_MANAGER: Self = Self { name: "Secrets Manager", id: "Secrets Manager", prefix: "secretsmanager", target: "secretsmanager", content_type: JSON_1_1 };
    pub const STEP_FUNCTIONS: Self = Self { name: "Step Functions", id: "SFN", prefix: "states", target: "AWSStepFunctions", content_type: JSON_1_0 };
}

impl Service {
    /// As in the SDK: the one that the code has set, then that of the environment or the profile, or else AWS's own.
    pub(crate) fn endpoint(self, config: &SdkConfig, region: &str) -> String {
        let own_setting = || {
            let key = ServiceConfigKey::builder()
                .service_id(self.id)
                .env("AWS_ENDPOINT_URL")
                .profile("endpoint_url");
            config.service_config()?.load_config(key.build().ok()?)
        };
        let for_all = config.endpoint_url().map(str::to_owned);
        let configured = match config.get_origin("endpoint_url").is_client_config() {
            true => for_all,
            false => own_setting().or(for_all),
        };
        configured.unwrap_or_else(|| {
            let is_fips = config.use_fips().unwrap_or_default();
            let is_dual_stack = config.use_dual_stack().unwrap_or_default();
            format!("https://{}", self.host(region, is_fips, is_dual_stack))
        })
    }

    fn host(self, region: &str, is_fips: bool, is_dual_stack: bool) -> String {
        let partition = PARTITIONS
            .iter()
            .find(|(start, ..)| region.starts_with(start));
        let (_, domain, dual_stack_domain) = partition.unwrap_or(&("", "amazonaws.com", "api.aws"));
        // Secrets Manager's usual hosts have IPv6 addresses already.
        let has_own_domain = is_dual_stack && self != Self::SECRETS_MANAGER;
        let domain = if has_own_domain {
            dual_stack_domain
        } else {
            domain
        };
        // In GovCloud, some usual hosts are the FIPS ones.
        let is_fips_already = match self {
            Self::CLOUDWATCH | Self::EVENTBRIDGE => region.starts_with("us-gov-"),
            Self::CLOUDTRAIL | Self::DYNAMODB | Self::PARAMETER_STORE => {
                region.starts_with("us-gov-") && !is_dual_stack
            }
            Self::STEP_FUNCTIONS => region == "us-gov-west-1" && !is_dual_stack,
            _ => false,
        };
        let fips = if is_fips && !is_fips_already {
            "-fips"
        } else {
            ""
        };
        format!("{}{fips}.{region}.{domain}", self.prefix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_follows_its_partition_and_the_fips_and_dual_stack_settings() {
        for (service, region, is_fips, is_dual_stack, host) in [
            (
                Service::STEP_FUNCTIONS,
                "eu-west-1",
                false,
                false,
                "states.eu-west-1.amazonaws.com",
            ),
            (
                Service::KMS,
                "cn-north-1",
                false,
                false,
                "kms.cn-north-1.amazonaws.com.cn",
            ),
            (
                Service::LAMBDA,
                "us-east-1",
                true,
                true,
                "lambda-fips.us-east-1.api.aws",
            ),
            (
                Service::KMS,
                "us-gov-west-1",
                true,
                false,
                "kms-fips.us-gov-west-1.amazonaws.com",
            ),
            (
                Service::CLOUDWATCH,
                "us-gov-east-1",
                true,
                true,
                "monitoring.us-gov-east-1.api.aws",
            ),
            (
                Service::PARAMETER_STORE,
                "us-gov-west-1",
                true,
                false,
                "ssm.us-gov-west-1.amazonaws.com",
            ),
            (
                Service::SECRETS_MANAGER,
                "us-east-1",
                false,
                true,
                "secretsmanager.us-east-1.amazonaws.com",
            ),
        ] {
            assert_eq!(service.host(region, is_fips, is_dual_stack), host);
        }
    }
}
