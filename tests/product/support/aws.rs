//! Signed requests to the emulator, as whoever the test says.

use std::{sync::LazyLock, time::SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::{
    http_request::{
        PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings,
        sign,
    },
    sign::v4,
};
use serde_json::Value;
use tokio::runtime::Runtime;

use super::{stack::Exports, text};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
static HTTP: LazyLock<reqwest::Client> = LazyLock::new(|| {
    reqwest::Client::builder()
        .no_proxy()
        .pool_max_idle_per_host(0)
        .build()
        .unwrap()
});

#[derive(Clone)]
pub struct Keys(pub Option<Credentials>);

impl Keys {
    pub fn new(id: &str, secret: &str, token: Option<&str>) -> Self {
        Self(Some(Credentials::new(
            id,
            secret,
            token.map(str::to_owned),
            None,
            "test",
        )))
    }

    /// From what a `credential_process` prints.
    pub fn of_process(json: &str) -> Self {
        let keys: Value = serde_json::from_str(json).unwrap();
        Self::new(
            text(&keys["AccessKeyId"]),
            text(&keys["SecretAccessKey"]),
            keys["SessionToken"].as_str(),
        )
    }

    pub fn of(exports: &Exports) -> Self {
        Self::new(
            &exports["AWS_ACCESS_KEY_ID"],
            &exports["AWS_SECRET_ACCESS_KEY"],
            exports.get("AWS_SESSION_TOKEN").map(String::as_str),
        )
    }
}

pub struct Aws {
    endpoint: String,
    keys: Keys,
}

pub struct Reply {
    pub status: u16,
    pub body: Vec<u8>,
}

impl Reply {
    #[track_caller]
    pub fn ok(self) -> Vec<u8> {
        assert!(
            self.status < 300,
            "{}: {}",
            self.status,
            String::from_utf8_lossy(&self.body)
        );
        self.body
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_slice(&self.ok()).unwrap_or_default()
    }

    pub fn is_denied(&self) -> bool {
        self.status >= 400 && String::from_utf8_lossy(&self.body).contains("not authorized")
    }
}

impl Aws {
    pub fn new(endpoint: &str, keys: Keys) -> Self {
        Self {
            endpoint: endpoint.to_owned(),
            keys,
        }
    }

    pub fn with(&self, keys: Keys) -> Self {
        Self::new(&self.endpoint, keys)
    }

    pub fn request(
        &self,
        service: &str,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: Vec<u8>,
    ) -> Reply {
        let url = format!("{}{path}", self.endpoint);
        let mut request = HTTP.request(method.parse().unwrap(), &url);
        if let Some(credentials) = self.keys.0.clone() {
            let (identity, mut settings) = (credentials.into(), SigningSettings::default());
            settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
            if service == "s3" {
                settings.percent_encoding_mode = PercentEncodingMode::Single;
            }
            let parameters = v4::SigningParams::builder()
                .identity(&identity)
                .region("us-east-1")
                .name(service);
            let parameters = parameters
                .time(SystemTime::now())
                .settings(settings)
                .build()
                .unwrap()
                .into();
            let signable = SignableRequest::new(
                method,
                &url,
                headers.iter().copied(),
                SignableBody::Bytes(&body),
            )
            .unwrap();
            let (signature, _) = sign(signable, &parameters).unwrap().into_parts();
            request = signature.headers().fold(request, |request, (name, value)| {
                request.header(name, value)
            });
        }
        let request = headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, *value)
        });
        RUNTIME.block_on(async {
            let response = request.body(body).send().await.unwrap();
            Reply {
                status: response.status().as_u16(),
                body: response.bytes().await.unwrap().into(),
            }
        })
    }

    /// An operation of a service that speaks JSON, by its `X-Amz-Target`.
    pub fn try_call(&self, target: &str, body: Value) -> Reply {
        let service = match target.split('.').next().unwrap() {
            "AWSStepFunctions" => "states",
            "DynamoDB_20120810" => "dynamodb",
            "AmazonSSM" => "ssm",
            "AWSEvents" => "events",
            "AmazonSQS" => "sqs",
            "Logs_20140328" => "logs",
            "TrentService" => "kms",
            "CodeBuild_20161006" => "codebuild",
            other => other,
        };
        let headers = [
            ("x-amz-target", target),
            ("content-type", "application/x-amz-json-1.1"),
        ];
        self.request(
            service,
            "POST",
            "/",
            &headers,
            body.to_string().into_bytes(),
        )
    }

    #[track_caller]
    pub fn call(&self, target: &str, body: Value) -> Value {
        self.try_call(target, body).json()
    }

    /// An operation of a service that takes a form, such as IAM.
    pub fn query(&self, service: &str, fields: &[(&str, &str)]) -> Reply {
        let form = reqwest::Url::parse_with_params(&self.endpoint, fields)
            .unwrap()
            .query()
            .unwrap()
            .as_bytes()
            .to_vec();
        self.request(
            service,
            "POST",
            "/",
            &[("content-type", "application/x-www-form-urlencoded")],
            form,
        )
    }

    pub fn s3(&self, method: &str, bucket: &str, key: &str, body: Vec<u8>) -> Reply {
        self.request("s3", method, &format!("/{bucket}/{key}"), &[], body)
    }

    /// The environment variables of a function.
    pub fn variables_of(&self, function: &str) -> Value {
        let path = format!("/2015-03-31/functions/{function}/configuration");
        let mut configuration = self.request("lambda", "GET", &path, &[], Vec::new()).json();
        configuration["Environment"]["Variables"].take()
    }

    pub fn invoke(&self, function: &str, event: &Value) -> Reply {
        self.request(
            "lambda",
            "POST",
            &format!("/2015-03-31/functions/plangate-{function}/invocations"),
            &[],
            event.to_string().into_bytes(),
        )
    }

    /// A request to plangate's API, if that is the endpoint.
    pub fn api(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: Value,
    ) -> (u16, Value) {
        let body = if body.is_null() {
            Vec::new()
        } else {
            body.to_string().into_bytes()
        };
        let reply = self.request(
            "execute-api",
            method,
            path,
            &[headers, &[("content-type", "application/json")]].concat(),
            body,
        );
        (
            reply.status,
            serde_json::from_slice(&reply.body).unwrap_or_default(),
        )
    }
}
