//! What is live where: each root module by environment.

use std::collections::{BTreeMap, BTreeSet};

use plangate_api::{BehindView, ProvisionerView};
use plangate_base::{PipelineName, ProvisionerId};
use serde::Serialize;

use super::age;
use crate::render::{grid, table};

/// With more environments, a pipeline has a row for each provisioner.
const MOST_COLUMNS: usize = 5;
/// Environments that start so are shown in this order, and before any others.
const USUAL_ORDER: [&str; 7] = ["dev", "test", "qa", "uat", "stag", "pre", "prod"];

#[derive(Serialize)]
pub struct Root {
    pipeline: PipelineName,
    root: String,
    environments: Vec<Deployment>,
}

#[derive(Serialize)]
struct Deployment {
    environment: String,
    provisioner: ProvisionerId,
    revision: Option<u32>,
    commit: Option<String>,
    behind: Option<BehindView>,
}

fn order(environment: &str) -> (usize, &str) {
    let usual = USUAL_ORDER
        .iter()
        .position(|start| environment.starts_with(start));
    (usual.unwrap_or(USUAL_ORDER.len()), environment)
}

/// Of the provisioners that have an environment.
pub fn roots(provisioners: &[ProvisionerView]) -> Vec<Root> {
    let mut all: BTreeMap<(PipelineName, String), Vec<Deployment>> = BTreeMap::new();
    for view in provisioners {
        let (Some(pipeline), Some(environment)) = (&view.pipeline, &view.environment) else {
            continue;
        };
        // Each environment may have a folder of its own.
        let names = view.root.as_deref().unwrap_or(view.id.as_str()).split('/');
        let root = Vec::from_iter(names.map(|name| if name == environment { "*" } else { name }))
            .join("/");
        all.entry((pipeline.clone(), root))
            .or_default()
            .push(Deployment {
                environment: environment.clone(),
                provisioner: view.id.clone(),
                revision: view.revision,
                commit: view.commit.clone(),
                behind: view.behind.clone(),
            });
    }
    let root = |((pipeline, root), mut environments): (_, Vec<Deployment>)| {
        environments.sort_by(|one, other| order(&one.environment).cmp(&order(&other.environment)));
        Root {
            pipeline,
            root,
            environments,
        }
    };
    all.into_iter().map(root).collect()
}

impl Deployment {
    fn in_words(&self) -> String {
        let live = match (&self.commit, self.revision) {
            (Some(commit), _) => format!("{commit:.8}"),
            (None, Some(number)) => format!("revision {number}"),
            (None, None) => return "not applied".to_owned(),
        };
        let Some(behind) = &self.behind else {
            return live;
        };
        let how_far = match (behind.commits.filter(|count| *count > 0), &behind.commit) {
            (Some(1), _) => "1 commit behind".to_owned(),
            (Some(count), _) => format!("{count} commits behind"),
            (None, Some(_)) => "behind".to_owned(),
            (None, None) => "behind an output".to_owned(),
        };
        format!("{live} ({how_far}, {})", age(Some(behind.since)))
    }
}

/// One for each pipeline.
pub fn tables(roots: &[Root]) -> Vec<String> {
    let by_pipeline = roots.chunk_by(|one, other| one.pipeline == other.pipeline);
    by_pipeline
        .map(|roots| format!("Live in {}:\n{}", roots[0].pipeline, of_pipeline(roots)))
        .collect()
}

fn of_pipeline(roots: &[Root]) -> String {
    let all = || {
        roots
            .iter()
            .flat_map(|root| root.environments.iter().map(move |one| (root, one)))
    };
    let columns = BTreeSet::from_iter(all().map(|(_, one)| order(&one.environment)));
    let cells = BTreeSet::from_iter(all().map(|(root, one)| (&root.root, &one.environment)));
    if columns.len() > MOST_COLUMNS || cells.len() < all().count() {
        let row = |(root, one): (&Root, &Deployment)| {
            [
                root.root.clone(),
                one.environment.clone(),
                one.provisioner.to_string(),
                one.in_words(),
            ]
        };
        return table(
            ["ROOT", "ENVIRONMENT", "PROVISIONER", "LIVE"],
            all().map(row),
        );
    }
    let row = |root: &Root| {
        let cell = |(_, name): &(usize, &str)| {
            let own = root
                .environments
                .iter()
                .find(|one| one.environment == *name);
            own.map(Deployment::in_words).unwrap_or_default()
        };
        Vec::from_iter(
            [root.root.clone()]
                .into_iter()
                .chain(columns.iter().map(cell)),
        )
    };
    let header = ["ROOT"]
        .into_iter()
        .chain(columns.iter().map(|(_, name)| *name));
    grid(
        [Vec::from_iter(header.map(str::to_owned))]
            .into_iter()
            .chain(roots.iter().map(row)),
    )
}
