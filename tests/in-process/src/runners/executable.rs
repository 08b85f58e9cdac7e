//! The real runner. Each event gets a process of its own, which asks for it through Lambda's runtime API.

use std::{path::PathBuf, process::Stdio, sync::Arc};

use axum::{
    Router,
    body::Bytes,
    extract::Path,
    routing::{get, post},
};
use futures::{FutureExt, future::BoxFuture};
use plangate_base::Time;
use serde_json::{Value, json};
use tokio::{
    process::Command,
    sync::{Mutex, mpsc},
};

use super::Runners;
use crate::{account::REGION, listening::listen, services::Client};

const INVOCATIONS: &str = "/2018-06-01/runtime/invocation";

/// The deployment must be served on loopback.
pub struct Executable {
    pub program: PathBuf,
    /// Stands for `/tmp`. Runners that share it share their tools.
    pub disk: PathBuf,
    /// The file of the authorities that the runner itself trusts.
    pub certificates: PathBuf,
}

/// Gives the event once, and sends on what the function answers.
fn runtime_api(
    event: Value,
    deadline: Time,
    answers: mpsc::UnboundedSender<Result<Value, Value>>,
) -> Router {
    let waiting = Arc::new(Mutex::new(Some(event)));
    let next = move || async move {
        let Some(event) = waiting.lock().await.take() else {
            return std::future::pending().await;
        };
        let headers = [
            ("lambda-runtime-aws-request-id", "only".to_owned()),
            (
                "lambda-runtime-deadline-ms",
                deadline.0.as_millisecond().to_string(),
            ),
        ];
        (headers, event.to_string())
    };
    let answer = move |Path(kind): Path<String>, body: Bytes| async move {
        let body = serde_json::from_slice(&body).unwrap();
        _ = answers.send(if kind == "response" {
            Ok(body)
        } else {
            Err(body)
        });
    };
    Router::new()
        .route(&format!("{INVOCATIONS}/next"), get(next))
        .route(&format!("{INVOCATIONS}/only/{{kind}}"), post(answer))
}

impl Runners for Executable {
    fn serve(
        self: Arc<Self>,
        client: Client,
        function: &str,
        event: Value,
        deadline: Time,
    ) -> BoxFuture<'static, Result<Value, Value>> {
        let account = client.account();
        let mut command = Command::new(&self.program);
        command
            .arg0("bootstrap")
            .env_clear()
            .env("TMPDIR", &self.disk)
            .env("SSL_CERT_FILE", &self.certificates)
            .envs([
                ("_HANDLER", "runner"),
                ("AWS_ACCESS_KEY_ID", "runner"),
                ("AWS_SECRET_ACCESS_KEY", "runner"),
                ("AWS_EC2_METADATA_DISABLED", "true"),
                ("AWS_ENDPOINT_URL", account.endpoint.get().unwrap()),
                ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "3008"),
                ("AWS_LAMBDA_FUNCTION_NAME", function),
                ("AWS_LAMBDA_FUNCTION_VERSION", "$LATEST"),
                ("AWS_REGION", REGION),
                ("PATH", "/usr/bin:/bin"),
                ("PLANGATE_STACK", "plangate"),
            ]);
        let serve = async move {
            let _at_work = account.begin_work();
            let (sender, mut answers) = mpsc::unbounded_channel();
            let (address, _server) = listen(runtime_api(event, deadline, sender)).await;
            command
                .env("AWS_LAMBDA_RUNTIME_API", address)
                .stdin(Stdio::null())
                .stdout(Stdio::null());
            let mut process = command.kill_on_drop(true).spawn().unwrap();
            tokio::select! {
                Some(answer) = answers.recv() => answer,
                _ = process.wait() => Err(json!({"errorType": "Runtime.ExitError"})),
            }
        };
        serve.boxed()
    }
}
