//! Calls to outside services.

use std::time::Duration;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use plangate_base::{Code, Failure, Span, text::shorten};
use plangate_run::records::outbox::Later;
use plangate_runner::{download, now};
use reqwest::{Client, Request, RequestBuilder, Response, StatusCode, redirect::Policy};

use super::Configured;
use crate::ports::{Connection, GitHosts};

/// It follows no redirect, which is a sign-in page as often as not.
pub fn client(configured: &Configured) -> Result<Client> {
    client_trusting(&configured.configuration.ca_bundle)
}

fn client_trusting(ca_bundle: &str) -> Result<Client> {
    let client = download::client(ca_bundle)?;
    Ok(client
        .redirect(Policy::none())
        .timeout(Duration::from_secs(10))
        .build()?)
}

/// The git hosts, as they are reached over the network.
pub struct Network;

impl GitHosts for Network {
    fn connect(&self, ca_bundle: &str) -> Result<Box<dyn Connection>> {
        Ok(Box::new(client_trusting(ca_bundle)?))
    }
}

#[async_trait]
impl Connection for Client {
    async fn execute(&self, request: Request) -> reqwest::Result<Response> {
        Client::execute(self, request).await
    }
}

/// How long the server has asked to be left alone.
pub fn pause(response: &Response) -> Option<Span> {
    let number = |name: &str| {
        response
            .headers()
            .get(name)?
            .to_str()
            .ok()?
            .parse::<u64>()
            .ok()
    };
    let reset =
        || number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
    let until_reset = || Some(reset()?.saturating_sub(now().0.as_second().unsigned_abs()) + 1);
    number("retry-after")
        .or_else(until_reset)
        .map(Span::seconds)
}

/// An answer whose status is not that of a success.
pub struct Rejection {
    pub status: StatusCode,
    /// Who answered what. It never holds the URL, which may be a secret.
    pub message: String,
    pause: Option<Span>,
}

impl Rejection {
    /// GitHub also has 403 and 422 for that.
    fn is_throttle(&self) -> bool {
        match self.status {
            StatusCode::TOO_MANY_REQUESTS => true,
            StatusCode::FORBIDDEN if self.message.contains("rate limit") => true,
            _ => self.message.contains("was submitted too quickly"),
        }
    }

    /// It is a [`Failure`] unless it says that another try may help.
    pub fn into_error(self) -> anyhow::Error {
        let pause = match self.is_throttle() {
            true => self.pause.or(Some(Span::minutes(1))),
            false => self.pause.filter(|_| self.status.is_server_error()),
        };
        if let Some(pause) = pause {
            return anyhow::Error::from(Later(pause)).context(self.message);
        }
        let (code, hint) = match self.status {
            StatusCode::REQUEST_TIMEOUT | StatusCode::CONFLICT => return anyhow!(self.message),
            status if status.is_server_error() => return anyhow!(self.message),
            StatusCode::NOT_FOUND => (Code::NotFound, "check the connector's URL and token"),
            StatusCode::UNPROCESSABLE_ENTITY => {
                (Code::InvalidRequest, "mend what the answer names")
            }
            _ => (Code::Forbidden, "check the URL, and what the token may do"),
        };
        Failure::new(code, self.message, hint).into()
    }
}

/// Sends JSON. It is an error only if there is no answer.
pub async fn send(whom: &str, request: RequestBuilder) -> Result<Result<Response, Rejection>> {
    let sent = request.header("content-type", "application/json").send();
    judge(whom, sent.await).await
}

/// The same for what has been sent.
pub async fn judge(
    whom: &str,
    sent: reqwest::Result<Response>,
) -> Result<Result<Response, Rejection>> {
    let response = sent.map_err(|error| {
        anyhow::Error::from(error.without_url()).context(format!("calling {whom}"))
    })?;
    let (status, pause) = (response.status(), pause(&response));
    if status.is_success() {
        return Ok(Ok(response));
    }
    let said = shorten(&response.text().await.unwrap_or_default(), 300);
    Ok(Err(Rejection {
        status,
        message: format!("{whom} answered {status}: {said}"),
        pause,
    }))
}

/// The same, with a rejection as an error too.
pub async fn exchange(whom: &str, request: RequestBuilder) -> Result<Response> {
    send(whom, request).await?.map_err(Rejection::into_error)
}

/// Turns a 404 into `None`.
pub fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    let is_missing = |failure: &Failure| failure.code == Code::NotFound;
    match result {
        Err(error) if error.downcast_ref().is_some_and(is_missing) => Ok(None),
        result => result.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn githubs_other_words_for_a_throttle_ask_for_a_minutes_pause() {
        for (status, words, pause) in [
            (
                403,
                "You have exceeded a secondary rate limit",
                Some(Span::minutes(1)),
            ),
            (403, "was submitted too quickly", Some(Span::minutes(1))),
            (422, "was submitted too quickly", Some(Span::minutes(1))),
            (422, "Body cannot be blank", None),
        ] {
            let rejection = Rejection {
                status: StatusCode::from_u16(status).unwrap(),
                message: words.to_owned(),
                pause: None,
            };
            let error = rejection.into_error();
            assert_eq!(error.downcast_ref().map(|Later(pause)| *pause), pause);
            assert_eq!(error.is::<Failure>(), pause.is_none());
        }
    }
}
