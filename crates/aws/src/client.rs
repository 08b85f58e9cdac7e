//! One service's client, put together from the SDK's runtime as a generated one is.

use std::sync::Arc;

use anyhow::{Context, Result};
use aws_config::{BehaviorVersion, Region, SdkConfig, retry::RetryConfig, timeout::TimeoutConfig};
use aws_runtime::{
    auth::{SigV4OperationSigningConfig, sigv4},
    recursion_detection::RecursionDetectionInterceptor,
    retries::classifiers::AwsErrorCodeClassifier,
};
use aws_smithy_runtime::client::{
    orchestrator::operation::Operation,
    retries::classifiers::{HttpStatusCodeClassifier, TransientErrorClassifier},
};
use aws_smithy_runtime_api::{
    client::{
        auth::{AuthSchemeOptionResolverParams, static_resolver::StaticAuthSchemeOptionResolver},
        orchestrator::{HttpRequest, HttpResponse, OrchestratorError, SensitiveOutput},
        result::SdkError,
        runtime_components::RuntimeComponentsBuilder,
        runtime_plugin::StaticRuntimePlugin,
    },
    http::Headers,
};
use aws_smithy_types::config_bag::Layer;
use aws_types::SigningName;
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    errors::{Refusal, Unavailable, Unreachable},
    service::Service,
};

#[derive(Clone)]
pub struct Client {
    service: Service,
    config: SdkConfig,
    /// `None` if no region is set.
    operation: Option<Arc<Operation<HttpRequest, AwsResponse, Refusal>>>,
}

#[derive(Debug)]
pub(crate) struct AwsResponse {
    pub headers: Headers,
    pub body: Bytes,
}

/// For the operations that a generated client gives one, so that a retry does nothing twice.
pub fn idempotency_token() -> String {
    format!("{:032x}", rand::random::<u128>())
}

impl Client {
    pub fn new(service: Service, config: &SdkConfig) -> Self {
        let operation = |region: &Region| Arc::new(operation(service, config, region));
        Self {
            service,
            operation: config.region().map(operation),
            config: config.clone(),
        }
    }

    /// The client for the region of `resource`, if that is an ARN.
    pub fn for_resource(&self, resource: &str) -> Self {
        let is_another = |region: &&str| {
            self.config
                .region()
                .is_none_or(|own| own.as_ref() != *region)
        };
        let region = resource
            .strip_prefix("arn:")
            .and_then(|rest| rest.split(':').nth(2));
        let Some(region) = region.filter(is_another) else {
            return self.clone();
        };
        let config = self
            .config
            .to_builder()
            .region(Region::new(region.to_owned()));
        Self::new(self.service, &config.build())
    }

    pub(crate) fn without_timeouts(&self) -> Self {
        let config = self.config.to_builder();
        let config = config.timeout_config(TimeoutConfig::disabled());
        Self::new(self.service, &config.build())
    }

    /// A client that sends each request once, and waits for as long as the answer takes.
    pub(crate) fn once(&self) -> Self {
        let config = (self.config.to_builder())
            .retry_config(RetryConfig::disabled())
            .timeout_config(TimeoutConfig::disabled());
        Self::new(self.service, &config.build())
    }

    /// The members of `input` that are null are left out.
    pub async fn call<T: DeserializeOwned>(&self, operation: &str, mut input: Value) -> Result<T> {
        if let Value::Object(members) = &mut input {
            members.retain(|_, member| !member.is_null());
        }
        let target = format!("{}.{operation}", self.service.target);
        let body = serde_json::to_vec(&input)?;
        let answer = self
            .send("POST", "/", &[("x-amz-target", &target)], body)
            .await?;
        // An operation with no output may answer with no body.
        let body: &[u8] = if answer.body.is_empty() {
            b"{}"
        } else {
            &answer.body
        };
        serde_json::from_slice(body).with_context(|| format!("reading the answer to {operation}"))
    }

    pub(crate) async fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&'static str, &str)],
        body: Vec<u8>,
    ) -> Result<AwsResponse> {
        let length = body.len().to_string();
        let mut request = HttpRequest::new(body.into());
        request.set_method(method)?;
        request.set_uri(path)?;
        let usual = [
            ("content-type", self.service.content_type),
            ("content-length", &length),
        ];
        for (name, value) in usual.iter().filter(|_| method == "POST").chain(headers) {
            request
                .headers_mut()
                .try_insert(*name, (*value).to_owned())?;
        }
        let operation = self.operation.as_ref().context("no AWS region is set")?;
        // Boxed, since the runtime's future is too large to be laid out inside each caller's.
        Box::pin(operation.invoke(request))
            .await
            .map_err(|error| self.explain(error))
    }

    fn explain(&self, error: SdkError<Refusal, HttpResponse>) -> anyhow::Error {
        let error = match error {
            SdkError::ServiceError(refused) => {
                return refused.into_err().into_error(self.service.name);
            }
            SdkError::DispatchFailure(ref failure) if failure.is_timeout() => {
                anyhow::Error::from(error).context(Unreachable)
            }
            other => other.into(),
        };
        error.context(Unavailable::new(self.service.name, None))
    }
}

fn operation(
    service: Service,
    config: &SdkConfig,
    region: &Region,
) -> Operation<HttpRequest, AwsResponse, Refusal> {
    let retries = config.retry_config().cloned();
    let timeouts = config.timeout_config().cloned();
    Operation::builder()
        .service_name(service.prefix)
        .operation_name("call")
        .behavior_version(BehaviorVersion::latest())
        .endpoint_url(&service.endpoint(config, region.as_ref()))
        .runtime_plugin(signing(service, config, region))
        .timeout_config(timeouts.unwrap_or_else(TimeoutConfig::disabled))
        .standard_retry(&retries.unwrap_or_else(RetryConfig::standard))
        .retry_classifier(AwsErrorCodeClassifier::<Refusal>::new())
        .retry_classifier(HttpStatusCodeClassifier::default())
        .retry_classifier(TransientErrorClassifier::<Refusal>::new())
        .with_connection_poisoning()
        // Lambda cuts a loop of functions only if each passes this on.
        .interceptor(RecursionDetectionInterceptor::new())
        .serializer(|request: HttpRequest| Ok(request))
        .deserializer(read)
        .build()
}

fn signing(service: Service, config: &SdkConfig, region: &Region) -> StaticRuntimePlugin {
    let mut settings = Layer::new("signing");
    settings.store_put(AuthSchemeOptionResolverParams::new(()));
    settings.store_put(SensitiveOutput);
    settings.store_put(SigV4OperationSigningConfig {
        region: Some(region.clone().into()),
        name: Some(SigningName::from_static(service.prefix)),
        ..SigV4OperationSigningConfig::default()
    });
    let schemes = StaticAuthSchemeOptionResolver::new(vec![sigv4::SCHEME_ID]);
    let mut parts = RuntimeComponentsBuilder::new("signing")
        .with_auth_scheme(sigv4::SigV4AuthScheme::new())
        .with_auth_scheme_option_resolver(Some(schemes))
        .with_identity_cache(config.identity_cache());
    if let Some(credentials) = config.credentials_provider() {
        parts.set_identity_resolver(sigv4::SCHEME_ID, credentials);
    }
    StaticRuntimePlugin::new()
        .with_config(settings.freeze())
        .with_runtime_components(parts)
}

fn read(response: &HttpResponse) -> Result<AwsResponse, OrchestratorError<Refusal>> {
    let body = response.body().bytes().unwrap_or_default();
    if response.status().is_success() {
        return Ok(AwsResponse {
            headers: response.headers().clone(),
            body: Bytes::copy_from_slice(body),
        });
    }
    Err(OrchestratorError::operation(Refusal::new(
        response.status().as_u16(),
        response.headers().get("x-amzn-errortype"),
        serde_json::from_slice(body).unwrap_or_default(),
    )))
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader, Read, Write},
        net::TcpListener,
        sync::mpsc,
        time::Duration,
    };

    use aws_credential_types::{Credentials, provider::SharedCredentialsProvider};
    use serde_json::json;

    use super::*;
    use crate::cause;

    /// A client of a server that gives these answers in turn, and the requests that the server gets.
    fn served(answers: &'static [(u16, &str)]) -> (Client, mpsc::Receiver<String>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let keys = Credentials::new("id", "secret", None, None, "test");
        let config = SdkConfig::builder()
            .endpoint_url(format!("http://{}", listener.local_addr().unwrap()))
            .region(Region::new("eu-west-1"))
            .credentials_provider(SharedCredentialsProvider::new(keys))
            .retry_config(RetryConfig::standard().with_max_backoff(Duration::from_millis(1)));
        let (sender, requests) = mpsc::channel();
        std::thread::spawn(move || {
            for ((status, body), mut stream) in answers.iter().zip(listener.incoming().flatten()) {
                let (mut reader, mut request) = (BufReader::new(&stream), String::new());
                while reader.read_line(&mut request).unwrap() > 2 {}
                let length = request
                    .lines()
                    .find_map(|line| line.strip_prefix("content-length: "));
                let length = length.unwrap().parse().unwrap();
                reader.take(length).read_to_string(&mut request).unwrap();
                sender.send(request).unwrap();
                let length = body.len();
                write!(stream, "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}").unwrap();
            }
        });
        (Client::new(Service::DYNAMODB, &config.build()), requests)
    }

    const THROTTLED: &str = r#"{"__type": "com.amazon.coral#ThrottlingException"}"#;

    #[tokio::test]
    async fn a_call_is_signed_and_is_tried_again_after_a_throttle_and_a_servers_error() {
        let (client, requests) = served(&[(400, THROTTLED), (503, "<html>"), (200, "[1]")]);
        let answer: Value = client
            .call("Scan", json!({"a": 1, "b": null}))
            .await
            .unwrap();
        assert_eq!(answer, json!([1]));
        let requests = Vec::from_iter(requests.try_iter());
        assert_eq!(requests.len(), 3);
        for part in [
            "x-amz-target: DynamoDB_20120810.Scan",
            "/eu-west-1/dynamodb/aws4_request",
            r#"{"a":1}"#,
        ] {
            assert!(requests[2].contains(part), "{}", requests[2]);
        }
    }

    #[tokio::test]
    async fn a_refusal_is_not_tried_again_and_gives_the_errors_name() {
        let (client, requests) = served(&[
            (400, r#"{"__type": "a#Denied:http://b", "Message": "no"}"#),
            (200, ""),
        ]);
        let error = client.call::<Value>("Scan", json!({})).await.unwrap_err();
        assert_eq!(cause(&error), Some("Denied"));
        assert_eq!(
            format!("{error:#}"),
            "DynamoDB failed with Denied: status 400: no"
        );
        assert_eq!(requests.try_iter().count(), 1);
    }

    #[tokio::test]
    async fn a_client_for_one_try_makes_no_second() {
        let (client, _requests) = served(&[(400, THROTTLED), (200, "")]);
        let error = client
            .once()
            .call::<Value>("Scan", json!({}))
            .await
            .unwrap_err();
        assert_eq!(cause(&error), Some("ThrottlingException"));
    }
}
