//! Takes the place of providers for an engine that only wants their schemas.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::Result;
use bytes::Bytes;
use h2::{RecvStream, server::SendResponse};
use http::{HeaderMap, HeaderValue, Request, Response};
use serde_json::{Map, Value, json};
use tokio::{
    net::{UnixListener, UnixStream},
    task::JoinSet,
};

use super::answers::{Answers, IDENTITY_METHOD, framed};
use crate::sandbox::Folders;

/// Tells the engine of providers that are running already.
pub const REATTACH: &str = "TF_REATTACH_PROVIDERS";

/// They serve until this is dropped.
pub struct StandIns {
    /// The value for [`REATTACH`].
    pub addresses: String,
    was_asked_more: Arc<AtomicBool>,
    _servers: JoinSet<()>,
}

struct StandIn {
    answers: Answers,
    was_asked_more: Arc<AtomicBool>,
}

impl StandIns {
    /// `providers` are by their addresses.
    pub(super) fn start(providers: BTreeMap<String, Answers>, folders: &Folders) -> Result<Self> {
        let was_asked_more = Arc::new(AtomicBool::new(false));
        let mut servers = JoinSet::new();
        let mut addresses = Map::new();
        for (number, (address, answers)) in providers.into_iter().enumerate() {
            let socket = folders.private(&format!("provider-{number}"));
            // With `Test`, the engine leaves the process alone when it is done.
            let running = json!({
                "Protocol": "grpc", "ProtocolVersion": answers.protocol, "Pid": std::process::id(), "Test": true,
                "Addr": {"Network": "unix", "String": socket},
            });
            addresses.insert(address, running);
            let stand_in = Arc::new(StandIn {
                answers,
                was_asked_more: was_asked_more.clone(),
            });
            servers.spawn(stand_in.listen(UnixListener::bind(socket)?));
        }
        Ok(Self {
            addresses: Value::Object(addresses).to_string(),
            was_asked_more,
            _servers: servers,
        })
    }

    /// Whether the engine wanted anything that only a provider can answer. What it wrote must then not be used.
    pub fn fell_short(&self) -> bool {
        self.was_asked_more.load(Ordering::Relaxed)
    }
}

impl StandIn {
    async fn listen(self: Arc<Self>, listener: UnixListener) {
        let mut connections = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            connections.spawn(self.clone().converse(stream));
        }
    }

    async fn converse(self: Arc<Self>, stream: UnixStream) -> Result<()> {
        let mut connection = h2::server::handshake(stream).await?;
        let mut calls = JoinSet::new();
        while let Some((request, respond)) = connection.accept().await.transpose()? {
            calls.spawn(self.clone().answer(request, respond));
        }
        Ok(())
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<RecvStream>,
        mut respond: SendResponse<Bytes>,
    ) -> Result<()> {
        let (head, mut body) = request.into_parts();
        let (service, method) = head.uri.path().rsplit_once('/').unwrap_or_default();
        let response = Response::builder().header("content-type", "application/grpc");
        let Some(message) = self.answers.messages.get(method) else {
            // The other services are for logs and for shutting down.
            if service.starts_with("/tfplugin") && method != IDENTITY_METHOD {
                self.was_asked_more.store(true, Ordering::Relaxed);
            }
            let unimplemented = response.header("grpc-status", "12").body(())?;
            return Ok(respond.send_response(unimplemented, true).map(drop)?);
        };
        while body.data().await.transpose()?.is_some() {}
        let mut sending = respond.send_response(response.body(())?, false)?;
        sending.send_data(framed(message), false)?;
        let mut trailers = HeaderMap::new();
        trailers.insert("grpc-status", HeaderValue::from_static("0"));
        Ok(sending.send_trailers(trailers)?)
    }
}
