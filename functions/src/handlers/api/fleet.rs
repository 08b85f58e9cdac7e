//! Provisioners, each with its health.

use std::collections::BTreeSet;

use anyhow::Result;
use axum::{
    Json,
    extract::{Path, Query, State},
};
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use plangate_api::{
    ErrorBody, FleetView, HealthGroup, LockView, Page, ProvisionerDetail, ProvisionerView,
};
use plangate_base::{Code, Failure, PipelineName, ProvisionerId};
use plangate_fleet::provisioner::{Provisioner, health::HealthStatus};
use plangate_pipeline::project::Right;
use plangate_run::records::queue::{Queue, Resource};
use plangate_store::schema::Collection;
use serde::Deserialize;
use utoipa::IntoParams;

use super::{App, error::ApiResult, paging::Paging};
use crate::{access::caller::Caller, fleet::health::Holders, provisioners::outputs::AT_ONCE};

const MOST_IDS: usize = 100;

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    health: Option<HealthStatus>,
    pipeline: Option<PipelineName>,
    /// Words, each of which is in its identifier, pipeline, root, environment, team, commit or health.
    search: Option<String>,
    /// Only these identifiers, up to 100, with commas between them. There is then only one page.
    ids: Option<String>,
}

impl Filter {
    fn admits(&self, view: &ProvisionerView) -> bool {
        let health = &view.health;
        let words = [
            Some(view.id.to_string()),
            view.pipeline.as_ref().map(ToString::to_string),
            view.root.clone(),
            view.environment.clone(),
            view.team.clone(),
            view.commit.as_ref().map(|commit| format!("{commit:.8}")),
            Some(health.status.to_string()),
            health.reason.clone(),
            health.run.as_ref().map(|run| run.short().to_owned()),
        ];
        let text = Vec::from_iter(words.into_iter().flatten())
            .join(" ")
            .to_lowercase();
        let search = self.search.as_deref().unwrap_or_default().to_lowercase();
        (self.pipeline.is_none() || self.pipeline == view.pipeline)
            && self.health.is_none_or(|wanted| wanted == health.status)
            && search.split_whitespace().all(|word| text.contains(word))
    }

    fn named(&self) -> Result<Option<Vec<ProvisionerId>>> {
        let Some(ids) = &self.ids else {
            return Ok(None);
        };
        let parsed: Option<BTreeSet<ProvisionerId>> =
            ids.split(',').map(|id| id.parse().ok()).collect();
        let wrong = || {
            Failure::new(
                Code::InvalidRequest,
                "`ids` must be 1 to 100 identifiers",
                "put commas between them",
            )
        };
        Ok(Some(Vec::from_iter(
            parsed
                .filter(|ids| ids.len() <= MOST_IDS)
                .ok_or_else(wrong)?,
        )))
    }
}

/// One search of the fleet.
struct Search<'a> {
    caller: &'a Caller,
    filter: &'a Filter,
    holders: &'a Holders,
}

impl Search<'_> {
    async fn view(&self, record: Provisioner) -> Result<Option<ProvisionerView>> {
        let exists = record != Provisioner::new(record.id.clone()) && !record.is_gone;
        if !exists || !self.caller.may(record.team(), Right::View) {
            return Ok(None);
        }
        let holder = self.holders.get(&record.id);
        let view = self
            .caller
            .control
            .provisioner_view(self.caller.project(), record, holder)
            .await?;
        Ok(Some(view).filter(|view| self.filter.admits(view)))
    }

    async fn view_of(&self, id: ProvisionerId) -> Result<Option<ProvisionerView>> {
        self.view(self.caller.control.provisioner(&id).await?).await
    }

    async fn view_of_locked(&self, lock: Queue) -> Result<Option<ProvisionerView>> {
        match lock.resource {
            Resource::Provisioner(id) => self.view_of(id).await,
            _ => Ok(None),
        }
    }

    /// Only a search for the well ones, or for any, goes through the whole fleet.
    async fn page(&self, paging: &Paging) -> Result<Page<ProvisionerView>> {
        let control = self.caller.control;
        if let Some(ids) = self.filter.named()? {
            let reads: Vec<_> = ids.into_iter().map(|id| self.view_of(id)).collect();
            let views: Vec<_> = stream::iter(reads).buffered(AT_ONCE).try_collect().await?;
            return Ok(Page {
                items: views.into_iter().flatten().collect(),
                next: None,
            });
        }
        let collection = match self.filter.health {
            Some(HealthStatus::Stuck | HealthStatus::Waiting) => {
                return paging
                    .search(control, Collection::locks(), false, |lock| {
                        self.view_of_locked(lock)
                    })
                    .await;
            }
            None | Some(HealthStatus::Well) => Collection::provisioners(),
            Some(status) => Collection::provisioners_that_are(status),
        };
        paging
            .search(control, collection, false, |record| self.view(record))
            .await
    }
}

/// The provisioners by identifier, each with its health, its live commit and its drift.
#[utoipa::path(get, path = "/provisioners", params(Filter, Paging), responses((status = 200, body = Page<ProvisionerView>), (status = "default", body = ErrorBody)))]
pub async fn list_provisioners(
    State(control): App,
    caller: Caller,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> ApiResult<Page<ProvisionerView>> {
    let holders = control.lock_holders().await?;
    let search = Search {
        caller: &caller,
        filter: &filter,
        holders: &holders,
    };
    Ok(Json(search.page(&paging).await?))
}

/// The first 20 provisioners of each health but `well`. It reads none of the well ones that are not locked.
#[utoipa::path(get, path = "/fleet", responses((status = 200, body = FleetView), (status = "default", body = ErrorBody)))]
pub async fn get_fleet(State(control): App, caller: Caller) -> ApiResult<FleetView> {
    let holders = control.lock_holders().await?;
    let groups = HealthStatus::NOT_WELL.map(|health| group(&caller, &holders, health));
    Ok(Json(FleetView {
        groups: try_join_all(groups).await?,
    }))
}

async fn group(caller: &Caller, holders: &Holders, health: HealthStatus) -> Result<HealthGroup> {
    let filter = &Filter {
        health: Some(health),
        ..Filter::default()
    };
    let paging = Paging {
        limit: Some(20),
        ..Paging::default()
    };
    let Page { items, next } = Search {
        caller,
        filter,
        holders,
    }
    .page(&paging)
    .await?;
    Ok(HealthGroup {
        health,
        items,
        more: next.is_some(),
    })
}

/// A provisioner, with its lock and what the caller may do with it.
#[utoipa::path(get, path = "/provisioners/{id}", responses((status = 200, body = ProvisionerDetail), (status = "default", body = ErrorBody)))]
pub async fn get_provisioner(
    State(control): App,
    caller: Caller,
    Path(id): Path<ProvisionerId>,
) -> ApiResult<ProvisionerDetail> {
    let record = caller.provisioner(&id, Right::View).await?;
    let lock = control
        .records
        .get_or(Queue::new(Resource::Provisioner(id)))
        .await?
        .into_inner();
    let holder = lock.entries.first().map(|entry| entry.stage.clone());
    Ok(Json(ProvisionerDetail {
        may_start: caller.may(record.team(), Right::Start),
        may_hold: caller.may(record.team(), Right::Own),
        lock: LockView::new(lock),
        view: control
            .provisioner_view(caller.project(), record, holder.as_ref())
            .await?,
    }))
}
