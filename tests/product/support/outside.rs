//! One loopback server that stands in for the outside services: an OIDC issuer, Jira, ServiceNow and receivers of webhooks.

use std::{
    collections::{BTreeMap, VecDeque},
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{LazyLock, Mutex},
    time::Instant,
};

use aws_lc_rs::{
    rand::SystemRandom,
    rsa::{KeyPair, KeySize},
    signature::{KeyPair as _, RSA_PKCS1_SHA256},
};
use base64::prelude::*;
use reqwest::Url;
use serde_json::{Value, json};

pub const TRACKER_TOKEN: &str = "tracker-token";

#[derive(Default)]
pub struct Ticket {
    /// `None` for one that does not exist.
    pub fields: Option<Value>,
    /// Statuses to answer with first. A 429 asks for seven seconds' pause.
    pub errors: VecDeque<u16>,
    pub reads: Vec<Instant>,
}

/// What has been posted to `/inbox/KEY`.
#[derive(Default)]
pub struct Inbox {
    pub next_login: Option<Value>,
    /// Statuses to answer with first.
    pub errors: VecDeque<u16>,
    pub posts: Vec<Post>,
}

#[derive(Clone)]
pub struct Post {
    pub headers: BTreeMap<String, String>,
    pub body: String,
    pub answer: u16,
}

pub struct Outside {
    pub url: String,
    key: KeyPair,
    tickets: Mutex<BTreeMap<String, Ticket>>,
    inboxes: Mutex<BTreeMap<String, Inbox>>,
}

pub fn outside() -> &'static Outside {
    static OUTSIDE: LazyLock<Outside> = LazyLock::new(|| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        // A browser opens connections that it may never use.
        std::thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .for_each(|stream| _ = std::thread::spawn(|| outside().serve(stream)))
        });
        Outside {
            url,
            key: KeyPair::generate(KeySize::Rsa2048).unwrap(),
            tickets: Mutex::default(),
            inboxes: Mutex::default(),
        }
    });
    &OUTSIDE
}

fn web_page(status: u16, mut stream: &TcpStream) {
    _ = write!(
        stream,
        "HTTP/1.1 {status} X\r\nAccess-Control-Allow-Origin: *\r\nConnection: close\r\n\r\n<html>Sorry</html>"
    );
}

impl Outside {
    pub fn ticket<T>(&self, key: &str, change: impl FnOnce(&mut Ticket) -> T) -> T {
        change(
            self.tickets
                .lock()
                .unwrap()
                .entry(key.to_owned())
                .or_default(),
        )
    }

    pub fn inbox<T>(&self, key: &str, change: impl FnOnce(&mut Inbox) -> T) -> T {
        change(
            self.inboxes
                .lock()
                .unwrap()
                .entry(key.to_owned())
                .or_default(),
        )
    }

    /// A token as a CI system would give a job. `claims` go over the usual ones.
    pub fn token(&self, claims: Value) -> String {
        let mut all = json!({"iss": self.url, "aud": "plangate", "sub": "job", "exp": jiff::Timestamp::now().as_second() + 3600});
        all.as_object_mut()
            .unwrap()
            .extend(claims.as_object().unwrap().clone());
        let signed = [json!({"alg": "RS256", "kid": "one"}), all]
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        let mut signature = vec![0; self.key.public_modulus_len()];
        self.key
            .sign(
                &RSA_PKCS1_SHA256,
                &SystemRandom::new(),
                signed.as_bytes(),
                &mut signature,
            )
            .unwrap();
        format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
    }

    fn serve(&self, mut stream: TcpStream) {
        let mut reader = BufReader::new(&stream);
        let head: Vec<String> = reader
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let Some(target) = head.first().and_then(|line| line.split(' ').nth(1)) else {
            return;
        };
        let headers: BTreeMap<String, String> = head
            .iter()
            .filter_map(|line| line.split_once(": "))
            .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
            .collect();
        let mut body = String::new();
        reader
            .take(
                headers
                    .get("content-length")
                    .map_or(0, |length| length.parse().unwrap()),
            )
            .read_to_string(&mut body)
            .unwrap();
        // A browser's user agent says what trouble the provider is to have with it.
        let agent = headers.get("user-agent").cloned().unwrap_or_default();
        let (status, body) = match target.strip_prefix("/inbox/") {
            None if agent == "down" => return web_page(503, &stream),
            None if agent == "no-provider" => return web_page(200, &stream),
            None if agent == "hangs-up" => return,
            None if agent == "hangs" => return drop(stream.read_to_end(&mut Vec::new())),
            None if target.starts_with("/authorize?") => {
                return self.authorize(target, &agent, &stream);
            }
            None if target == "/token" => self.redeem(&body, &agent),
            Some(key) => self.inbox(key, |inbox| {
                let answer = inbox.errors.pop_front().unwrap_or(200);
                inbox.posts.push(Post {
                    headers,
                    body,
                    answer,
                });
                (answer, "ok".into())
            }),
            None => self.answer(
                &Url::parse(&format!("{}{target}", self.url)).unwrap(),
                headers.get("authorization").map_or("", String::as_str),
            ),
        };
        let (body, pause) = (
            body.to_string(),
            if status == 429 {
                "Retry-After: 7\r\n"
            } else {
                ""
            },
        );
        _ = write!(
            stream,
            "HTTP/1.1 {status} X\r\nContent-Type: application/json\r\nContent-Length: {}\r\n{pause}Access-Control-Allow-Origin: *\r\nConnection: close\r\n\r\n{body}",
            body.len()
        );
    }

    fn fields(&self, query: &str) -> BTreeMap<String, String> {
        Url::parse(&format!("{}/?{query}", self.url))
            .unwrap()
            .query_pairs()
            .into_owned()
            .collect()
    }

    /// Signs the reviewer in at once. The code is what the request for its token must match. What was asked is kept
    /// in the inbox of the user agent.
    fn authorize(&self, target: &str, agent: &str, mut stream: &TcpStream) {
        let asked = self.fields(&target["/authorize?".len()..]);
        assert_eq!(
            [&asked["response_type"], &asked["code_challenge_method"]],
            ["code", "S256"]
        );
        let code = ["client_id", "redirect_uri", "code_challenge"]
            .map(|name| asked[name].as_str())
            .join(" ");
        let answer = match agent {
            "refuses" => vec![
                ("error", "access_denied"),
                (
                    "error_description",
                    "You are not assigned to this application.",
                ),
            ],
            _ => vec![("code", code.as_str())],
        };
        let back = Url::parse_with_params(
            &asked["redirect_uri"],
            answer
                .into_iter()
                .chain([("state", asked["state"].as_str())]),
        )
        .unwrap();
        self.inbox(agent, |inbox| {
            inbox.posts.push(Post {
                headers: asked,
                body: String::new(),
                answer: 302,
            })
        });
        _ = write!(
            stream,
            "HTTP/1.1 302 Found\r\nLocation: {back}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
        );
    }

    /// The inbox of the user agent has the claims of whoever logs in next, if that is not the reviewer.
    fn redeem(&self, form: &str, agent: &str) -> (u16, Value) {
        let given = self.fields(form);
        let challenge =
            BASE64_URL_SAFE_NO_PAD.encode(plangate_base::Digest::of(&given["code_verifier"]).0);
        if given["code"]
            != format!(
                "{} {} {challenge}",
                given["client_id"], given["redirect_uri"]
            )
        {
            return (400, json!({"error": "invalid_grant"}));
        }
        let mut claims = json!({"aud": given["client_id"], "sub": "reviewer", "email": "reviewer@example.com", "email_verified": true});
        let others = self.inbox(agent, |inbox| inbox.next_login.take());
        for (name, value) in others.iter().flat_map(Value::as_object).flatten() {
            claims[name] = value.clone();
        }
        (200, json!({"id_token": self.token(claims)}))
    }

    fn answer(&self, url: &Url, authorization: &str) -> (u16, Value) {
        let query: BTreeMap<_, _> = url.query_pairs().collect();
        let read = |key: &str, wanted: &str| {
            if authorization
                != format!(
                    "Basic {}",
                    BASE64_STANDARD.encode(format!("robot:{TRACKER_TOKEN}"))
                )
            {
                return Err(401);
            }
            self.ticket(key, |ticket| {
                ticket.reads.push(Instant::now());
                let mut fields = ticket
                    .errors
                    .pop_front()
                    .map_or(Ok(ticket.fields.clone()), Err)?;
                fields.iter_mut().for_each(|fields| {
                    fields
                        .as_object_mut()
                        .unwrap()
                        .retain(|name, _| wanted.split(',').any(|asked| asked == name))
                });
                Ok(fields)
            })
        };
        match url.path() {
            "/.well-known/openid-configuration" => (
                200,
                json!({"issuer": self.url, "jwks_uri": format!("{}/keys", self.url), "authorization_endpoint": format!("{}/authorize", self.url), "token_endpoint": format!("{}/token", self.url)}),
            ),
            "/keys" => {
                // In DER, a 2,048-bit modulus follows nine bytes of headers, and the exponent comes last.
                let public = self.key.public_key().as_ref();
                let [n, e] = [&public[9..265], &public[267..]]
                    .map(|bytes| BASE64_URL_SAFE_NO_PAD.encode(bytes));
                (
                    200,
                    json!({"keys": [{"kty": "RSA", "alg": "RS256", "kid": "one", "n": n, "e": e}]}),
                )
            }
            "/api/now/table/change_request" => {
                assert_eq!(query["sysparm_display_value"], "all");
                match read(
                    query["sysparm_query"].strip_prefix("number=").unwrap(),
                    &query["sysparm_fields"],
                ) {
                    Ok(fields) => (200, json!({"result": Vec::from_iter(fields)})),
                    Err(status) => (
                        status,
                        json!({"error": {"message": "refused", "detail": null}, "status": "failure"}),
                    ),
                }
            }
            path if let Some(key) = path.strip_prefix("/rest/api/2/issue/") => {
                let names = json!({"status": "Status", "customfield_1": "Change Risk"});
                let wanted = query
                    .get("fields")
                    .map_or("status,customfield_1", AsRef::as_ref);
                match read(key, wanted).and_then(|fields| fields.ok_or(404)) {
                    Ok(fields) if query.get("expand").is_some_and(|expand| expand == "names") => {
                        (200, json!({"key": key, "fields": fields, "names": names}))
                    }
                    Ok(fields) => (200, json!({"key": key, "fields": fields})),
                    Err(status) => (status, json!({"errorMessages": ["refused"], "errors": {}})),
                }
            }
            _ => (404, Value::Null),
        }
    }
}
