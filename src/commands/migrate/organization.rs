//! Reads an organisation's workspaces. Only `lock` changes anything there.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use plangate_base::{Code, Failure, ids::is_name};
use plangate_pipeline::import::hcp::{Reach, Settings, Variable, VariableSet, Workspace};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Api, Resource};

pub type Listed = Resource<Settings>;

#[derive(Clone, Deserialize)]
struct SetSettings {
    name: String,
    #[serde(default)]
    global: bool,
    #[serde(default)]
    priority: bool,
}

pub struct Organization {
    api: Api,
    name: String,
    sets: Vec<Resource<SetSettings>>,
    /// By a set's id, once a workspace has needed them.
    variables_of_sets: BTreeMap<String, Vec<Variable>>,
}

/// `None` if the set does not name the workspace or its project, and is not global.
fn reach_of(set: &Resource<SetSettings>, workspace: &Listed) -> Option<Reach> {
    let names_workspace = set.is_related_to("workspaces", &json!(workspace.id));
    let names_project = set.is_related_to("projects", &workspace.related("project")["id"]);
    let is_of_project = set.related("parent")["type"] == "projects";
    match (is_of_project, names_workspace, names_project) {
        _ if set.attributes.global => Some(Reach::Global),
        (true, true, _) => Some(Reach::WorkspaceByProject),
        (true, false, true) => Some(Reach::ProjectByProject),
        (false, true, _) => Some(Reach::WorkspaceByOrganization),
        (false, false, true) => Some(Reach::ProjectByOrganization),
        (_, false, false) => None,
    }
}

impl Organization {
    pub async fn open(api: Api, name: &str) -> Result<Self> {
        if !is_name(name) {
            let hint = "give the name that is in its URLs";
            return Err(Failure::new(
                Code::InvalidRequest,
                format!("`{name}` is not an organisation's name"),
                hint,
            )
            .into());
        }
        Ok(Self {
            sets: api.all(&format!("organizations/{name}/varsets")).await?,
            api,
            name: name.to_owned(),
            variables_of_sets: BTreeMap::new(),
        })
    }

    pub async fn workspaces(&self) -> Result<Vec<Listed>> {
        let mut all: Vec<Listed> = self
            .api
            .all(&format!("organizations/{}/workspaces", self.name))
            .await?;
        all.sort_by(|one, other| one.attributes.name.cmp(&other.attributes.name));
        Ok(all)
    }

    async fn variables(&self, path: &str) -> Result<Vec<Variable>> {
        let all = self.api.all(path).await?;
        Ok(all.into_iter().map(|one| one.attributes).collect())
    }

    pub async fn read(&mut self, listed: &Listed) -> Result<Workspace> {
        let mut sets = Vec::new();
        for set in &self.sets {
            let Some(reach) = reach_of(set, listed) else {
                continue;
            };
            if !self.variables_of_sets.contains_key(&set.id) {
                let variables = self
                    .variables(&format!("varsets/{}/relationships/vars", set.id))
                    .await?;
                self.variables_of_sets.insert(set.id.clone(), variables);
            }
            sets.push(VariableSet {
                name: set.attributes.name.clone(),
                priority: set.attributes.priority,
                reach,
                variables: self.variables_of_sets[&set.id].clone(),
            });
        }
        let own = format!("workspaces/{}", listed.id);
        let triggers: Vec<Resource<Value>> = self
            .api
            .all(&format!(
                "{own}/run-triggers?filter%5Brun-trigger%5D%5Btype%5D=inbound"
            ))
            .await?;
        let source = |trigger: &Resource<Value>| {
            trigger.attributes["sourceable-name"]
                .as_str()
                .map(str::to_owned)
        };
        let version = self.state_version(listed).await?.unwrap_or_default();
        Ok(Workspace {
            settings: listed.attributes.clone(),
            variables: self.variables(&format!("{own}/vars")).await?,
            sets,
            triggered_by: triggers.iter().filter_map(source).collect(),
            last_engine: version["terraform-version"].as_str().map(str::to_owned),
        })
    }

    /// The API answers alike for no state and for no right to it, so the workspace's own word on that is taken.
    async fn state_version(&self, workspace: &Listed) -> Result<Option<Value>> {
        if workspace.related("current-state-version").is_null() {
            return Ok(None);
        }
        let path = format!("workspaces/{}/current-state-version", workspace.id);
        Ok(Some(self.api.one(&path).await?.attributes))
    }

    async fn afresh(&self, workspace: &Listed) -> Result<Listed> {
        self.api.one(&format!("workspaces/{}", workspace.id)).await
    }

    /// As it is now.
    pub async fn state(&self, workspace: &Listed) -> Result<Option<Vec<u8>>> {
        let Some(version) = self.state_version(&self.afresh(workspace).await?).await? else {
            return Ok(None);
        };
        let url = version["hosted-state-download-url"].as_str();
        let url = url.context("the workspace's state is not ready to be downloaded")?;
        self.api.send(Method::GET, url, None).await.map(Some)
    }

    /// The archive that was last uploaded to it.
    pub async fn configuration(&self, workspace: &Listed) -> Result<Option<Vec<u8>>> {
        let Some(id) = workspace.related("current-configuration-version")["id"].as_str() else {
            return Ok(None);
        };
        let path = format!("configuration-versions/{id}/download");
        self.api.send(Method::GET, &path, None).await.map(Some)
    }

    /// A lock that a person holds already will do.
    pub async fn lock(&self, workspace: &Listed) -> Result<()> {
        let (path, reason) = (
            format!("workspaces/{}/actions/lock", workspace.id),
            json!({"reason": "Its state has moved to plangate"}),
        );
        match self.api.send(Method::POST, &path, Some(reason)).await {
            Err(error)
                if error
                    .downcast_ref()
                    .is_some_and(|failure: &Failure| failure.code == Code::Conflict) => {}
            outcome => return outcome.map(drop),
        }
        let holder = self.afresh(workspace).await?.related("locked-by")["type"].clone();
        if holder != "users" && holder != "teams" {
            let hint = "let that run end, or discard it, and run the command again";
            return Err(Failure::new(
                Code::Conflict,
                "a run in HCP Terraform holds the workspace",
                hint,
            )
            .into());
        }
        Ok(())
    }
}
