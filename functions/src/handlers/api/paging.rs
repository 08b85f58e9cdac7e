//! The pages of a list.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use plangate_api::Page;
use plangate_base::{Code, Failure};
use plangate_store::{
    Listing,
    schema::{Collection, Record},
};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::{control::Control, provisioners::outputs::AT_ONCE};

/// For one page of a search: about 1,000 records, well within the API's 30 seconds.
const MOST_READS: usize = 6;

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The `next` of the page before.
    pub cursor: Option<String>,
    /// From 1 to 200; 50 unless given.
    pub limit: Option<i32>,
    /// A search from the newest on ends at the first key that sorts before this.
    #[serde(skip)]
    #[param(ignore)]
    pub oldest: Option<String>,
}

pub fn bad_cursor() -> Failure {
    Failure::new(
        Code::InvalidRequest,
        "`cursor` is not one that this route gave",
        "pass it back unchanged",
    )
}

impl Paging {
    pub fn limit(&self) -> Result<i32, Failure> {
        let wrong = || {
            Failure::new(
                Code::InvalidRequest,
                "`limit` must be from 1 to 200",
                "follow `next` for more",
            )
        };
        Some(self.limit.unwrap_or(50))
            .filter(|limit| (1..=200).contains(limit))
            .ok_or_else(wrong)
    }

    /// For a search from the newest on: only the keys from `oldest` up to `newest`.
    pub fn within(self, oldest: Option<String>, newest: Option<String>) -> Self {
        Self {
            cursor: self.cursor.into_iter().chain(newest).min(),
            limit: self.limit,
            oldest,
        }
    }

    pub fn cursor(&self) -> Result<Option<&str>, Failure> {
        match self.cursor.as_deref() {
            Some(cursor) if !(1..=200).contains(&cursor.len()) => Err(bad_cursor()),
            cursor => Ok(cursor),
        }
    }

    /// Like [`Self::page`], but it reads on until the page is full, or until it has read as much as one request may.
    pub async fn search<T: Record, V, View: Future<Output = Result<Option<V>>>>(
        &self,
        control: &Control,
        collection: Collection,
        newest_first: bool,
        view: impl Fn(T) -> View,
    ) -> Result<Page<V>> {
        let limit = self.limit()?;
        let mut page = Page {
            items: Vec::new(),
            next: self.cursor()?.map(str::to_owned),
        };
        for read in 0..MOST_READS {
            let listing = Listing {
                collection: collection.clone(),
                after: page.next.as_deref(),
                // One more than is wanted shows whether there is a next page.
                limit: if read == 0 { limit + 1 } else { 200 },
                newest_first,
            };
            let (records, next) = control.records.page::<T>(listing).await?;
            let cursors: Vec<String> = records
                .iter()
                .map(|record| record.key().into_cursor())
                .collect();
            let views: Vec<View> = records.into_iter().map(&view).collect();
            let mut views = stream::iter(views).buffered(AT_ONCE);
            for cursor in cursors {
                if self.oldest.as_ref().is_some_and(|oldest| cursor < *oldest) {
                    return Ok(Page { next: None, ..page });
                }
                if let Some(view) = views.try_next().await?.flatten() {
                    if page.items.len() == limit as usize {
                        return Ok(page);
                    }
                    page.items.push(view);
                }
                page.next = Some(cursor);
            }
            page.next = next;
            if page.next.is_none() || page.items.len() == limit as usize {
                break;
            }
        }
        Ok(page)
    }

    /// A page of `collection`, with each record that `view` keeps.
    pub async fn page<T: Record, V>(
        &self,
        control: &Control,
        collection: Collection,
        newest_first: bool,
        view: impl Fn(T) -> Option<V>,
    ) -> Result<Page<V>> {
        let (records, next) = control
            .records
            .page(Listing {
                collection,
                after: self.cursor()?,
                limit: self.limit()?,
                newest_first,
            })
            .await?;
        Ok(Page {
            items: records.into_iter().filter_map(view).collect(),
            next,
        })
    }
}
