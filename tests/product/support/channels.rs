//! A team of the test's own, whose notices go to inboxes on loopback.

use aws_lc_rs::hmac::{HMAC_SHA256, Key, sign};
use base64::prelude::*;
use serde_json::{Value, json};

use super::{Case, eventually, outside, stack};

pub fn hmac(key: &str, message: &str) -> Vec<u8> {
    sign(&Key::new(HMAC_SHA256, key.as_bytes()), message.as_bytes())
        .as_ref()
        .to_vec()
}

impl Case {
    /// Makes the team `@ID@`, with a signed webhook to the inbox `@ID@` and Slack's to `@ID@-slack`.
    pub fn open_channels(&self) {
        let inbox = format!("{}/inbox/{}", outside().url, self.id);
        self.create_secret("slack", &format!("{inbox}-slack"));
        self.create_secret(
            "signing",
            &format!("whsec_{}", BASE64_STANDARD.encode(&self.id)),
        );
        let more = json!({"teams": {"@ID@": {}}, "notifications": {
        "@ID@": {"webhook": inbox, "secret": "<+secrets.getValue('@ID@-signing')>", "teams": ["@ID@"]},
        "@ID@-slack": {"slack": "<+secrets.getValue('@ID@-slack')>", "teams": ["@ID@"], "on": ["approval"]},
        }});
        stack().amend(serde_json::from_str(&self.fill(&more.to_string())).unwrap());
    }

    /// The data of the notices of one type that the webhook has taken, once there are `count`. Each must be signed.
    pub fn notices(&self, kind: &str, count: usize) -> Vec<Value> {
        eventually(&format!("{count} of {kind} for {}", self.id), || {
            let mut found = Vec::new();
            for post in outside().inbox(&self.id, |inbox| inbox.posts.clone()) {
                let signed = format!(
                    "{}.{}.{}",
                    post.headers["webhook-id"], post.headers["webhook-timestamp"], post.body
                );
                assert_eq!(
                    post.headers["webhook-signature"],
                    format!("v1,{}", BASE64_STANDARD.encode(hmac(&self.id, &signed)))
                );
                let body: Value = serde_json::from_str(&post.body).unwrap();
                found.extend(
                    (post.answer == 200 && body["type"] == kind).then(|| body["data"].clone()),
                );
            }
            Some(found).filter(|found| found.len() >= count)
        })
    }
}
