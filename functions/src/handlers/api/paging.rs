use anyhow::Result;
use plangate_api::Page;
use plangate_base::{Code, Failure};
use plangate_store::{
    Listing,
    schema::{Collection, Record},
};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::services::control::Control;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The `next` of the page before.
    pub cursor: Option<String>,
    /// From 1 to 200; 50 unless given.
    pub limit: Option<i32>,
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

    /// A page of `collection`, with each record that `view` keeps.
    pub async fn page<T: Record, V>(
        &self,
        control: &Control,
        collection: Collection,
        newest_first: bool,
        view: impl Fn(T) -> Option<V>,
    ) -> Result<Page<V>> {
        if self
            .cursor
            .as_ref()
            .is_some_and(|cursor| !(1..=200).contains(&cursor.len()))
        {
            return Err(bad_cursor().into());
        }
        let (records, next) = control
            .records
            .page(Listing {
                collection,
                after: self.cursor.as_deref(),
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
