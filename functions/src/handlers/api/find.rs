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
    let (candidates, next) = candidates(control, &search, paging.cursor()?, limit).await?;
    let ids = candidates
        .iter()
        .map(|(contents, _)| contents.provisioner.clone());
    let records = control.stored_provisioners(ids.collect()).await?;
    let (mut reads, mut unsearched) = (Vec::new(), Vec::new());
    for (contents, matches) in candidates {
        let record = &records[&contents.provisioner];
        if !caller.may(record.team(), Right::View) {
            continue;
        }
        match search.id.is_some() && contents.are_ids_unknown {
            true => unsearched.push(contents.provisioner),
            false => reads.push(entry(control, &search, record, contents, matches)),
        }
    }
    let entries: Vec<_> = stream::iter(reads).buffered(AT_ONCE).try_collect().await?;
    Ok(Json(FindPage {
        items: entries.into_iter().flatten().collect(),
        unsearched,
        next,
    }))
}

type Candidate = (Contents, Vec<Match>);

/// Up to `limit` of those that may have what is asked for, and where the next page starts.
async fn candidates(
    control: &Control,
    search: &Search,
    cursor: Option<&str>,
    limit: usize,
) -> Result<(Vec<Candidate>, Option<String>)> {
    let (mut found, mut next) = (Vec::<Candidate>::new(), cursor.map(str::to_owned));
    for read in 0..MOST_READS {
        let listing = Listing {
            collection: Collection::contents(),
            after: next.as_deref(),
            // Where most have it, the first read is all that a page needs.
            limit: if read == 0 { limit as i32 + 1 } else { 1000 },
            newest_first: false,
        };
        let (all, after) = control.records.page::<Contents>(listing).await?;
        for contents in all {
            let may_have_id =
                |id: &String| contents.are_ids_unknown || contents.list_that_may_have(id).is_some();
            let Some(matches) = search
                .matches(&contents)
                .filter(|_| search.id.as_ref().is_none_or(may_have_id))
            else {
                continue;
            };
            if found.len() == limit {
                let last = found.last().map(|(last, _)| last.provisioner.to_string());
                return Ok((found, last));
            }
            found.push((contents, matches));
        }
        next = after;
        if next.is_none() {
            break;
        }
    }
    Ok((found, next))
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
