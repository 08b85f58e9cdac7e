//! Starts a provider as the engine would, and asks for its schema.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use h2::client::SendRequest;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    net::UnixStream,
    task::JoinSet,
};

use super::answers::{Answers, IDENTITY_METHOD, framed, schema_method};
use crate::{sandbox::Environment, tools::toolchain::provider_type};

/// A provider serves only a caller that sets this. It is no secret.
const MAGIC_COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";
/// The engine takes no larger schema.
const MOST_BYTES: usize = 64 << 20;
const WINDOW_BYTES: u32 = 4 << 20;

/// `folder` holds the provider of `path`. It is started in `module`, and killed when it has answered.
pub async fn provider(
    folder: &Path,
    path: &str,
    module: &Path,
    environment: &Environment,
) -> Result<Answers> {
    let mut child = environment
        .command(&program(folder, path)?, module)
        .env("TF_PLUGIN_MAGIC_COOKIE", MAGIC_COOKIE)
        .env("PLUGIN_PROTOCOL_VERSIONS", "5,6")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    let stdout = child.stdout.take().context("it has no output")?;
    let mut lines = BufReader::new(stdout.take(4096)).lines();
    let greeting = lines.next_line().await?.unwrap_or_default();
    let ["1", protocol @ ("5" | "6"), "unix", socket, "grpc", ..] =
        greeting.split('|').collect::<Vec<_>>()[..]
    else {
        bail!("it does not greet as a provider does");
    };

    let (client, connection) = h2::client::Builder::new()
        .initial_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .handshake(UnixStream::connect(socket).await?)
        .await?;
    let mut connections = JoinSet::new();
    connections.spawn(connection);
    let protocol = protocol.parse()?;
    let mut messages = BTreeMap::new();
    for method in [schema_method(protocol), IDENTITY_METHOD] {
        let message = call(client.clone(), protocol, method).await?;
        messages.extend(message.map(|message| (method.to_owned(), message)));
    }
    ensure!(
        messages.contains_key(schema_method(protocol)),
        "it has no schema"
    );
    Ok(Answers { protocol, messages })
}

/// Where the engine would have a choice, none is made here.
fn program(folder: &Path, path: &str) -> Result<PathBuf> {
    let start = format!("terraform-provider-{}", provider_type(path));
    let files = fs::read_dir(folder)?.flatten();
    let fitting = files.filter(|file| file.file_name().to_string_lossy().starts_with(&start));
    match &fitting.collect::<Vec<_>>()[..] {
        [only] => Ok(only.path()),
        _ => bail!("it is not one program"),
    }
}

/// With an empty request. `None` if the provider does not have the method.
async fn call(client: SendRequest<Bytes>, protocol: u32, method: &str) -> Result<Option<Bytes>> {
    let request = http::Request::post(format!(
        "http://localhost/tfplugin{protocol}.Provider/{method}"
    ))
    .header("content-type", "application/grpc")
    .header("te", "trailers")
    .body(())?;
    let (response, mut sending) = client.ready().await?.send_request(request, false)?;
    // A provider that lacks the method may have closed the stream by now, and its answer says so.
    _ = sending.send_data(framed(&[]), true);
    let (head, mut body) = response.await?.into_parts();
    let mut frame = Vec::new();
    let mut ending = head.headers;
    if !ending.contains_key("grpc-status") {
        while let Some(data) = body.data().await.transpose()? {
            body.flow_control().release_capacity(data.len())?;
            frame.extend_from_slice(&data);
            ensure!(frame.len() <= MOST_BYTES, "its schema is too large");
        }
        ending = body.trailers().await?.unwrap_or_default();
    }
    match ending.get("grpc-status").map(|status| status.as_bytes()) {
        Some(b"0") if frame.len() >= 5 && frame[0] == 0 => Ok(Some(Bytes::from(frame).slice(5..))),
        Some(b"12") => Ok(None),
        _ => bail!("{method} failed"),
    }
}
