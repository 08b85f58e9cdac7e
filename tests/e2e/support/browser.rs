//! Headless Chromium, through WebDriver. It can resolve no name, so a page has only loopback.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use base64::prelude::*;
use serde_json::{Value, json};

use super::{Aws, Keys, eventually, stack, text};

pub struct Browser {
    driver: Child,
    session: Aws,
}

/// It takes a port that is free for IPv6, and exits if the same one is in use for IPv4.
fn start_driver() -> Option<(Child, String)> {
    let mut command = Command::new("chromedriver");
    let mut driver = command
        .arg("--port=0")
        .stdout(Stdio::piped())
        .spawn()
        .expect("the tests need chromedriver");
    let mut lines = BufReader::new(driver.stdout.as_mut().unwrap())
        .lines()
        .map(Result::unwrap);
    match lines.find_map(|line| {
        Some(
            line.split_once("successfully on port ")?
                .1
                .trim_end_matches('.')
                .to_owned(),
        )
    }) {
        Some(port) => Some((driver, port)),
        None => driver.wait().map(|_| None).unwrap(),
    }
}

impl Browser {
    pub fn open(url: &str) -> Self {
        let (driver, port) = (0..5)
            .find_map(|_| start_driver())
            .expect("chromedriver does not start");
        // Chromium's sandbox cannot start as root, or in most containers.
        let options = json!({"args": ["--headless", "--no-sandbox", "--disable-dev-shm-usage", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]});
        let (_, made) = Aws::new(&format!("http://127.0.0.1:{port}"), Keys(None)).api(
            "POST",
            "/session",
            &[],
            json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": options}}}),
        );
        let browser = Self {
            session: Aws::new(
                &format!(
                    "http://127.0.0.1:{port}/session/{}",
                    text(&made["value"]["sessionId"])
                ),
                Keys(None),
            ),
            driver,
        };
        browser.look(1280, "light");
        browser.visit(url);
        browser
    }

    fn post(&self, path: &str, body: Value) -> Value {
        let (status, reply) = self.session.api("POST", path, &[], body);
        assert_eq!(status, 200, "{reply}");
        reply["value"].clone()
    }

    pub fn visit(&self, url: &str) {
        self.post("/url", json!({"url": url}));
    }

    pub fn look(&self, width: u32, scheme: &str) {
        let metrics =
            json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": width < 600});
        self.post(
            "/goog/cdp/execute",
            json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": metrics}),
        );
        self.post("/goog/cdp/execute", json!({"cmd": "Emulation.setEmulatedMedia", "params": {"features": [{"name": "prefers-color-scheme", "value": scheme}]}}));
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.post(
            "/execute/sync",
            json!({"script": format!("return {expression}"), "args": []}),
        )
    }

    /// Waits for the page to show `wanted`, and returns all that it shows.
    pub fn sees(&self, wanted: &str) -> String {
        eventually(&format!("{wanted:?} on the page"), || {
            let (_, reply) = self.session.api(
                "POST",
                "/execute/sync",
                &[],
                json!({"script": "return document.body.innerText", "args": []}),
            );
            reply["value"]
                .as_str()
                .filter(|shown| shown.contains(wanted))
                .map(str::to_owned)
        })
    }

    /// `\t` is Tab and `\n` is Enter.
    pub fn press(&self, keys: &str) {
        let keys = keys.replace('\t', "\u{e004}").replace('\n', "\u{e007}");
        let actions: Vec<Value> = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})))
            .collect();
        self.post(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": actions}]}),
        );
    }

    /// Tabs to the control that starts with `label`, and presses Enter.
    pub fn choose(&self, label: &str) {
        let reached = (0..100).any(|_| {
            self.press("\t");
            text(&self.evaluate("document.querySelector(':focus')?.innerText ?? ''"))
                .starts_with(label)
        });
        assert!(reached, "the keyboard does not reach {label}");
        self.press("\n");
    }

    /// Saves a screenshot in the stack's home, for people to look at.
    pub fn shoot(&self, name: &str) {
        let (_, reply) = self.session.api("GET", "/screenshot", &[], Value::Null);
        std::fs::write(
            stack().home.join(format!("{name}.png")),
            BASE64_STANDARD.decode(text(&reply["value"])).unwrap(),
        )
        .unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.session.api("DELETE", "", &[], Value::Null);
        _ = self.driver.kill();
        _ = self.driver.wait();
    }
}
