//! Where a job runs, and why.

use std::fmt;

use plangate_base::{Span, pattern::fits};
use plangate_plan::{address::without_keys, changes::PlannedChanges, summary::Effect};
use serde::{Deserialize, Serialize};

/// Resource types whose changes often take over ten minutes.
const SLOW_TYPES: [&str; 27] = [
    "aws_cloudfront_distribution",
    "aws_db_instance",
    "aws_directory_service_directory",
    "aws_dms_replication_instance",
    "aws_docdb_cluster*",
    "aws_eks_cluster",
    "aws_eks_node_group",
    "aws_elasticache_cluster",
    "aws_elasticache_replication_group",
    "aws_elasticsearch_domain",
    "aws_emr_cluster",
    "aws_fsx_*_file_system",
    "aws_memorydb_cluster",
    "aws_mq_broker",
    "aws_msk_cluster",
    "aws_mwaa_environment",
    "aws_neptune_cluster",
    "aws_opensearch_domain",
    "aws_rds_cluster",
    "aws_rds_cluster_instance",
    "aws_redshift_cluster",
    "azurerm_api_management",
    "azurerm_kubernetes_cluster",
    "azurerm_virtual_network_gateway",
    "google_composer_environment",
    "google_container_cluster",
    "google_sql_database_instance",
];
/// These call no service, so any number of them is quick.
const INSTANT_TYPES: [&str; 5] = ["terraform_data", "null_*", "random_*", "local_*", "tls_*"];
/// At ten at a time and ten seconds each, this many take over half of Lambda's time.
const MANY: usize = 500;
const REMEMBERED: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunnerKind {
    #[default]
    Lambda,
    CodeBuild,
    Pool(String),
}

impl fmt::Display for RunnerKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Lambda => "lambda",
            Self::CodeBuild => "codebuild",
            Self::Pool(name) => name,
        })
    }
}

impl RunnerKind {
    /// What `runner` names. `None` is `auto`.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "auto" => None,
            "lambda" => Some(Self::Lambda),
            "codebuild" => Some(Self::CodeBuild),
            pool => Some(Self::Pool(pool.to_owned())),
        }
    }

    pub fn pool(&self) -> Option<&str> {
        if let Self::Pool(name) = self {
            Some(name)
        } else {
            None
        }
    }
}

/// What a pipeline asks for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunnerChoice {
    /// `None` leaves it to plangate.
    #[serde(rename = "venue")]
    pub runner_kind: Option<RunnerKind>,
    /// For CodeBuild.
    pub image: Option<String>,
}

/// Where one job goes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    #[serde(rename = "wish")]
    pub runner_choice: RunnerChoice,
    #[serde(rename = "venue")]
    pub runner_kind: RunnerKind,
    /// Why plangate chose CodeBuild, if it did.
    pub why: Option<String>,
    /// Why it will for the apply, whatever the plan holds.
    pub slow_before: Option<String>,
}

/// How long a provisioner's last few plans and applies took, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Durations {
    plans: Vec<Span>,
    applies: Vec<Span>,
}

impl Durations {
    pub fn record(&mut self, plan: Option<Span>, apply: Option<Span>) {
        for (list, took) in [(&mut self.plans, plan), (&mut self.applies, apply)] {
            list.extend(took);
            list.drain(..list.len().saturating_sub(REMEMBERED));
        }
    }
}

impl Placement {
    pub fn new(runner_choice: RunnerChoice) -> Self {
        Self {
            runner_kind: runner_choice.runner_kind.clone().unwrap_or_default(),
            runner_choice,
            why: None,
            slow_before: None,
        }
    }

    /// `limit` is Lambda's. A job that has taken half of it is too near.
    pub fn for_plan(runner_choice: RunnerChoice, durations: &Durations, limit: Span) -> Self {
        let slow = |what: &str, list: &[Span]| {
            let longest = list
                .iter()
                .max()
                .filter(|took| took.duration() * 2 >= limit.duration())?;
            Some(format!("a recent {what} took {longest}"))
        };
        Self {
            slow_before: slow("apply", &durations.applies),
            ..Self::new(runner_choice)
        }
        .moved(slow("plan", &durations.plans))
    }

    /// For the apply of a plan that was made here. `slow` is why that plan may take long.
    pub fn for_apply(&self, slow: Option<String>) -> Self {
        self.clone().moved(slow.or(self.slow_before.clone()))
    }

    /// Without tenant isolation Lambda would let one job's code meet the next job's credentials, whatever was asked for.
    pub fn without_lambda(self) -> Self {
        match self.runner_kind {
            RunnerKind::Lambda => {
                let why = Some("the deployment has no tenant isolation".to_owned());
                Self {
                    runner_kind: RunnerKind::CodeBuild,
                    why,
                    ..self
                }
            }
            _ => self,
        }
    }

    /// To CodeBuild, if there is a reason and the choice is plangate's.
    pub fn moved(self, why: Option<String>) -> Self {
        if why.is_some() && self.runner_choice.runner_kind.is_none() {
            Self {
                runner_kind: RunnerKind::CodeBuild,
                why,
                ..self
            }
        } else {
            self
        }
    }
}

/// Why the apply of this plan may take long, if it may. `more` are the project's own slow types.
pub fn slowness(plan: &PlannedChanges, more: &[String]) -> Option<String> {
    let changed = plan.changes.iter().filter(|change| {
        !matches!(
            change.effect,
            Effect::Forget | Effect::Import | Effect::Move
        )
    });
    let types: Vec<String> = changed
        .filter_map(|change| Some(without_keys(&change.address).rsplit('.').nth(1)?.to_owned()))
        .collect();
    let is_slow = |kind: &&String| {
        SLOW_TYPES
            .into_iter()
            .chain(more.iter().map(String::as_str))
            .any(|pattern| fits(pattern, kind))
    };
    let remote = types
        .iter()
        .filter(|kind| !INSTANT_TYPES.iter().any(|pattern| fits(pattern, kind)))
        .count();
    let slow = types
        .iter()
        .find(is_slow)
        .map(|kind| format!("the plan changes {kind}, which is slow"));
    slow.or((remote >= MANY).then(|| format!("the plan changes {remote} resources")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn slowness_of(address: &str, action: &str, count: usize) -> Option<String> {
        let changes = vec![json!({"address": address, "change": {"actions": [action]}}); count];
        let plan = serde_json::from_value(json!({"resource_changes": changes})).unwrap();
        slowness(&PlannedChanges::of(&plan), &[])
    }

    #[test]
    fn only_changes_to_slow_types_or_to_very_many_resources_are_slow() {
        assert_eq!(
            slowness_of("module.a[\"x.y\"].aws_eks_cluster.main[0]", "delete", 1).unwrap(),
            "the plan changes aws_eks_cluster, which is slow"
        );
        assert!(slowness_of("aws_iam_role.x", "create", MANY).is_some());
        for (address, action, count) in [
            ("aws_eks_cluster.x", "no-op", 1),
            ("aws_iam_role.aws_eks_cluster", "create", 1),
            ("terraform_data.x", "create", MANY),
        ] {
            assert_eq!(slowness_of(address, action, count), None, "{address}");
        }
    }

    #[test]
    fn a_slow_job_is_remembered_for_five_runs_and_never_overrules_the_pipeline() {
        let venues = |runner_kind, durations: &Durations| {
            let plan = Placement::for_plan(
                RunnerChoice {
                    runner_kind,
                    image: None,
                },
                durations,
                Span::minutes(15),
            );
            [
                plan.runner_kind.to_string(),
                plan.for_apply(None).runner_kind.to_string(),
            ]
        };
        let (mut durations, quick) = (Durations::default(), Some(Span::seconds(5)));
        durations.record(quick, Some(Span::minutes(8)));
        (1..REMEMBERED).for_each(|_| durations.record(quick, quick));
        assert_eq!(venues(None, &durations), ["lambda", "codebuild"]);
        assert_eq!(
            venues(Some(RunnerKind::Lambda), &durations),
            ["lambda", "lambda"]
        );
        durations.record(quick, quick);
        assert_eq!(venues(None, &durations), ["lambda", "lambda"]);
    }
}
