//! Searches what the fleet has live.

use anyhow::Result;
use axum::{
    Json,
    extract::{Query, State},
};
use futures::{StreamExt, TryStreamExt, stream};
use plangate_api::{ErrorBody, FindEntry, FindPage};
use plangate_fleet::{
    contents::{
        Contents,
        search::{Criteria, Match, Search},
    },
    provisioner::Provisioner,
};
use plangate_pipeline::project::Right;
use plangate_plan::state::ManagedObject;
use plangate_store::{Listing, schema::Collection};

use super::{App, error::ApiResult, paging::Paging};
use crate::{access::caller::Caller, control::Control, provisioners::outputs::AT_ONCE};

/// For one page. Each gives up to a megabyte, which is about 300 provisioners of 200 resources.
const MOST_READS: usize = 8;

/// The provisioners that have something live, by identifier. It reads no state.
#[utoipa::path(get, path = "/find", params(Criteria, Paging), responses((status = 200, body = FindPage), (status = "default", body = ErrorBody)))]
pub async fn find(
    State(control): App,
    caller: Caller,
    Query(criteria): Query<Criteria>,
    Query(paging): Query<Paging>,
) -> ApiResult<FindPage> {
    let (search, limit) = (Search::new(criteria)?, paging.limit()? as usize);
    let mut page = FindPage {
        items: Vec::new(),
        unsearched: Vec::new(),
        next: paging.cursor()?.map(str::to_owned),
    };
    for read in 0..MOST_READS {
        let listing = Listing {
            collection: Collection::contents(),
            after: page.next.as_deref(),
            // Where most have it, the first read is all that a page needs.
            limit: if read == 0 { limit as i32 } else { 1000 },
            newest_first: false,
        };
        let (all, next) = control.records.page::<Contents>(listing).await?;
        page.next = next;
        add_entries(&caller, &search, all, &mut page).await?;
        // Where a page ends must say nothing of what the caller may not view.
        if page.items.len() > limit {
            page.items.truncate(limit);
            let last = page.items[limit - 1].provisioner.clone();
            page.unsearched.retain(|id| *id < last);
            page.next = Some(last.to_string());
        }
        if page.next.is_none() || page.items.len() == limit {
            break;
        }
    }
    Ok(Json(page))
}

/// For those that have what is asked for, and that the caller may view.
async fn add_entries(
    caller: &Caller,
    search: &Search,
    all: Vec<Contents>,
    page: &mut FindPage,
) -> Result<()> {
    let candidate = |contents: Contents| Some((search.matches(&contents)?, contents));
    let candidates = Vec::from_iter(all.into_iter().filter_map(candidate));
    let ids = candidates
        .iter()
        .map(|(_, contents)| contents.provisioner.clone());
    let records = caller.control.stored_provisioners(ids.collect()).await?;
    let mut reads = Vec::new();
    for (matches, contents) in candidates {
        let record = &records[&contents.provisioner];
        if !caller.may(record.team(), Right::View) {
            continue;
        }
        match search.id.is_some() && contents.are_ids_unknown {
            true => page.unsearched.push(contents.provisioner),
            false => reads.push(entry(caller.control, search, record, contents, matches)),
        }
    }
    let entries: Vec<_> = stream::iter(reads).buffered(AT_ONCE).try_collect().await?;
    page.items.extend(entries.into_iter().flatten());
    Ok(())
}

/// `None` if its list of objects turns out not to have the id.
async fn entry(
    control: &Control,
    search: &Search,
    record: &Provisioner,
    contents: Contents,
    mut matches: Vec<Match>,
) -> Result<Option<FindEntry>> {
    if let Some((id, key)) = search.id.as_ref().zip(contents.objects.as_ref()) {
        let objects: Vec<ManagedObject> = control.objects.get_document(key).await?;
        let owning = Match::of_objects(&objects, id);
        if owning.is_empty() {
            return Ok(None);
        }
        matches.extend(owning);
    }
    let owner = record.owner.as_ref();
    Ok(Some(FindEntry {
        provisioner: contents.provisioner,
        pipeline: owner.map(|owner| owner.pipeline.clone()),
        team: record.team().map(str::to_owned),
        environment: owner.and_then(|owner| owner.settings.environment.clone()),
        revision: record.live,
        commit: record.commit.clone(),
        matches,
        deprecations: contents.deprecations,
    }))
}
