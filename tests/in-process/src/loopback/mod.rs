//! Serves a deployment on loopback, for real programs: the command, runners and engines.
//!
//! They get the API, Lambda's Invoke, and parts of other services. No signature is checked.

mod console;
mod s3;

use axum::{
    Json, Router,
    body::Bytes,
    extract::{Path, Request, State},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use plangate_aws::{Delivery, Invocation, cause};
use plangate_functions::ports::Functions;
use serde_json::json;

use self::s3::{get_object, list_objects, put_object, status_of};
use crate::{account::BUCKET, deployment::Deployment, listening::listen, services::Client};

pub struct Urls {
    pub api: String,
    /// For `AWS_ENDPOINT_URL`.
    pub aws: String,
}

pub async fn serve(deployment: &Deployment) -> Urls {
    let api = async |State(deployment): State<Deployment>, request: Request| {
        deployment.request(request).await
    };
    let api = Router::new().fallback(api).with_state(deployment.clone());
    let aws = Router::new()
        .route("/2015-03-31/functions/{function}/invocations", post(invoke))
        .route(&format!("/{BUCKET}"), get(list_objects))
        .route(&format!("/{BUCKET}/"), get(list_objects))
        .route(
            &format!("/{BUCKET}/{{*key}}"),
            get(get_object).put(put_object),
        )
        .with_state(deployment.client())
        .route("/", post(console::call).with_state(deployment.clone()));
    let url_of = async |router: Router| {
        let (address, mut task) = listen(router).await;
        task.detach_all();
        format!("http://{address}")
    };
    let urls = Urls {
        api: url_of(api).await,
        aws: url_of(aws).await,
    };
    deployment.account.endpoint.set(urls.aws.clone()).unwrap();
    urls
}

async fn invoke(
    State(client): State<Client>,
    Path(function): Path<String>,
    payload: Bytes,
) -> Response {
    let invocation = Invocation {
        function,
        tenant: None,
        delivery: Delivery::Answer,
        payload: payload.into(),
    };
    match client.invoke(invocation).await {
        Ok(invoked) if invoked.has_failed => {
            ([("x-amz-function-error", "Unhandled")], invoked.payload).into_response()
        }
        Ok(invoked) => invoked.payload.into_response(),
        Err(error) => (status_of(&error), Json(json!({"__type": cause(&error)}))).into_response(),
    }
}
