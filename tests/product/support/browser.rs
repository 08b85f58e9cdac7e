//! A headless browser, through WebDriver. It can resolve no name, so a page has only loopback.
//!
//! It is conda-forge's Firefox or, with `PLANGATE_TEST_BROWSER=chromium`, the machine's own Chromium.

use std::{
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use base64::prelude::*;
use serde_json::{Value, json};

use super::{
    Aws, Case, Keys, assert_has, eventually, items,
    programs::{home, install, install_with, npm_package},
    text, without_spacing,
};

pub struct Browser {
    driver: Child,
    session: Aws,
}

fn is_firefox() -> bool {
    !std::env::var("PLANGATE_TEST_BROWSER").is_ok_and(|name| name == "chromium")
}

/// Its prefix. The package takes these from the machine, which may not have them.
fn firefox() -> PathBuf {
    install_with(
        "firefox",
        "157.0",
        &[
            "gtk3",
            "alsa-lib",
            "dbus",
            "xorg-libxtst",
            "fonts-conda-forge",
        ],
    )
}

/// chromedriver takes a port that is free for IPv6, and exits if the same one is in use for IPv4.
fn start_driver() -> Option<(Child, String)> {
    let (mut command, before_port) = if is_firefox() {
        let mut command = Command::new(install("geckodriver", "0.37.1").join("bin/geckodriver"));
        command.arg("--websocket-port=0");
        command.env("LD_LIBRARY_PATH", firefox().join("lib"));
        command.env("FONTCONFIG_PATH", firefox().join("etc/fonts"));
        (command, "Listening on 127.0.0.1:")
    } else {
        (Command::new("chromedriver"), "successfully on port ")
    };
    let spawned = command
        .arg("--port=0")
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn();
    let mut driver = spawned.expect("the tests need chromedriver");
    let mut lines = BufReader::new(driver.stdout.take().unwrap())
        .lines()
        .map_while(Result::ok);
    let port = lines.find_map(|line| {
        Some(
            line.split_once(before_port)?
                .1
                .trim_end_matches('.')
                .to_owned(),
        )
    });
    std::thread::spawn(move || lines.count());
    match port {
        Some(port) => Some((driver, port)),
        None => driver.wait().map(|_| None).unwrap(),
    }
}

fn capabilities(agent: &str) -> Value {
    if is_firefox() {
        let prefs = json!({"network.dns.disabled": true, "network.proxy.type": 0, "general.useragent.override": agent});
        return json!({"moz:firefoxOptions": {"binary": firefox().join("bin/FirefoxApp/firefox"), "args": ["-headless"], "prefs": prefs}});
    }
    // Chromium's sandbox cannot start as root, or in most containers.
    json!({"goog:chromeOptions": {"args": [
        "--headless", "--no-sandbox", "--disable-dev-shm-usage", "--no-proxy-server", format!("--user-agent={agent}"),
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]}})
}

impl Browser {
    pub fn open(url: &str) -> Self {
        Self::open_as("tests", url)
    }

    /// The stand-in for the OIDC provider goes by the user agent.
    pub fn open_as(agent: &str, url: &str) -> Self {
        let (driver, port) = (0..5)
            .find_map(|_| start_driver())
            .expect("the browser's driver does not start");
        let request = json!({"capabilities": {"alwaysMatch": capabilities(agent)}});
        let (status, made) = Aws::new(&format!("http://127.0.0.1:{port}"), Keys(None)).api(
            "POST",
            "/session",
            &[],
            request,
        );
        assert_eq!(status, 200, "{made}");
        let session = format!(
            "http://127.0.0.1:{port}/session/{}",
            text(&made["value"]["sessionId"])
        );
        let browser = Self {
            session: Aws::new(&session, Keys(None)),
            driver,
        };
        browser.look(1280, "light");
        browser.visit(url);
        browser
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let (status, reply) = self.session.api("POST", path, &[], body);
        assert_eq!(status, 200, "{reply}");
        reply["value"].clone()
    }

    pub fn visit(&self, url: &str) {
        self.post("/url", json!({"url": url}));
    }

    /// `place` is what follows `#/` in the address.
    pub fn go(&self, place: &str) {
        self.evaluate(&format!("location.hash = {}", json!(format!("#/{place}"))));
    }

    pub fn back(&self) {
        self.post("/back", json!({}));
    }

    /// With nothing of the last tab's own storage. Returns that tab.
    pub fn visit_in_new_tab(&self, url: &str) -> Value {
        let (_, last) = self.session.api("GET", "/window", &[], Value::Null);
        let made = self.post("/window/new", json!({"type": "tab"}));
        self.switch_to(&made["handle"]);
        self.visit(url);
        last["value"].clone()
    }

    pub fn switch_to(&self, tab: &Value) {
        self.post("/window", json!({"handle": tab}));
    }

    /// The text of each element that fits `selector`, with single spaces.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let all = self.evaluate(&format!(
            "[...document.querySelectorAll({})].map((one) => one.innerText)",
            json!(selector)
        ));
        items(&all)
            .iter()
            .map(|one| without_spacing(text(one)))
            .collect()
    }

    /// Waits until these are [`Self::texts`], and the screen has loaded.
    pub fn sees_in(&self, selector: &str, wanted: &[impl AsRef<str>]) {
        let wanted = Vec::from_iter(wanted.iter().map(AsRef::as_ref));
        eventually(&format!("{wanted:?} in {selector}"), || {
            (self.texts(selector) == wanted).then_some(())
        });
        self.await_loaded();
    }

    /// Waits until some of an element that fits `selector` is on the screen.
    pub fn has_in_view(&self, selector: &str) {
        self.until(&format!(
            "[document.querySelector({}).getBoundingClientRect()].every((box) => box.height > 0 && box.bottom > 0 && box.top < innerHeight - 40)",
            json!(selector)
        ));
    }

    /// Waits until the button of a decision with this label takes a click.
    pub fn await_armed(&self, label: &str) {
        self.until(&format!(
            "[...document.querySelectorAll('.verdicts [aria-disabled=false]')].some((one) => one.textContent === {})",
            json!(label)
        ));
    }

    pub fn decide(&self, label: &str) {
        self.await_armed(label);
        self.click(label);
    }

    /// Waits for the browser to come to a run's screen, and returns the id.
    pub fn shown_run(&self) -> String {
        eventually("a run's page", || {
            let hash = self.evaluate("location.hash");
            text(&hash).strip_prefix("#/runs/").map(str::to_owned)
        })
    }

    /// Returns whether the scheme was set. Firefox's driver cannot, and its window is at least 500 pixels wide.
    pub fn look(&self, width: u32, scheme: &str) -> bool {
        if is_firefox() {
            self.post("/window/rect", json!({"width": width, "height": 985}));
            return false;
        }
        let metrics =
            json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": width < 600});
        self.post(
            "/goog/cdp/execute",
            json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": metrics}),
        );
        self.post("/goog/cdp/execute", json!({"cmd": "Emulation.setEmulatedMedia", "params": {"features": [{"name": "prefers-color-scheme", "value": scheme}]}}));
        true
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.post(
            "/execute/sync",
            json!({"script": format!("return {expression}"), "args": []}),
        )
    }

    /// Null while the page is loading, or if the expression fails.
    fn try_to_evaluate(&self, expression: &str) -> Value {
        let script = json!({"script": format!("return {expression}"), "args": []});
        match self.session.api("POST", "/execute/sync", &[], script) {
            (200, reply) => reply["value"].clone(),
            _ => Value::Null,
        }
    }

    /// Null until the whole screen has loaded. Its parts arrive in any order, and each moves what is below it.
    fn evaluate_if_loaded(&self, expression: &str) -> Value {
        self.try_to_evaluate(&format!(
            "document.body.innerText.includes('Loading…') ? null : ({expression})"
        ))
    }

    /// Waits until the screen has loaded and `condition` holds.
    pub fn until(&self, condition: &str) {
        eventually(condition, || {
            (self.evaluate_if_loaded(condition) == true).then_some(())
        });
    }

    fn await_loaded(&self) {
        eventually("the screen to load", || {
            self.evaluate_if_loaded("true").as_bool()
        });
    }

    /// Waits until the screen has loaded and shows `wanted`, and returns all that it shows.
    pub fn sees(&self, wanted: &str) -> String {
        eventually(&format!("{wanted:?} on the page"), || {
            let shown = self.evaluate_if_loaded("document.body.innerText");
            shown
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

    /// Tabs to the control that starts with `label`, and presses Enter. Firefox does not go round, so Shift goes back.
    pub fn choose(&self, label: &str) {
        self.await_loaded();
        let is_it = format!("(one) => one.innerText.startsWith({})", json!(label));
        let control = format!("[...document.querySelectorAll('a, button')].find({is_it})");
        let is_behind = self.evaluate(&format!("document.activeElement.compareDocumentPosition({control}) === Node.DOCUMENT_POSITION_PRECEDING")) == true;
        let shift = |kind: &str| {
            let actions =
                Vec::from_iter(is_behind.then(|| json!({"type": kind, "value": "\u{e008}"})));
            self.post(
                "/actions",
                json!({"actions": [{"type": "key", "id": "keys", "actions": actions}]}),
            );
        };
        shift("keyDown");
        let reached = (0..200).any(|_| {
            self.press("\t");
            self.evaluate(&format!("document.activeElement === {control}")) == true
        });
        shift("keyUp");
        assert!(reached, "the keyboard does not reach {label}");
        self.press("\n");
    }

    /// Waits for the screen and the element that `expression` gives, and brings it into view.
    fn element(&self, expression: &str) -> Value {
        let shown = format!(
            "[{expression}].find((one) => one.scrollIntoView({{block: 'center'}}) ?? true)"
        );
        eventually(expression, || {
            Some(self.evaluate_if_loaded(&shown)).filter(Value::is_object)
        })
    }

    /// The last button or link with this text, which is in the dialog if one is open.
    pub fn click(&self, label: &str) {
        self.click_times(label, 1);
    }

    pub fn click_times(&self, label: &str, times: usize) {
        let element = self.element(&format!(
            "[...document.querySelectorAll('button, a')].findLast((one) => one.textContent === {} && !one.disabled)",
            json!(label)
        ));
        self.point_and_click(
            json!({"type": "pointerMove", "origin": element, "x": 0, "y": 0}),
            times,
        );
    }

    pub fn click_on(&self, selector: &str) {
        let element = self.element(&format!("document.querySelector({})", json!(selector)));
        self.point_and_click(
            json!({"type": "pointerMove", "origin": element, "x": 0, "y": 0}),
            1,
        );
    }

    /// Clicks on whatever is at a place of the screen, given as `[x, y]`.
    pub fn click_at(&self, place: &Value, times: usize) {
        self.point_and_click(
            json!({"type": "pointerMove", "x": place[0], "y": place[1]}),
            times,
        );
    }

    fn point_and_click(&self, movement: Value, times: usize) {
        let mut actions = vec![movement];
        for _ in 0..times {
            actions.extend(
                ["pointerDown", "pointerUp"].map(|kind| json!({"type": kind, "button": 0})),
            );
        }
        self.post(
            "/actions",
            json!({"actions": [{"type": "pointer", "id": "mouse", "actions": actions}]}),
        );
    }

    /// Types in the place of what a field holds, or picks the option of a choice.
    pub fn fill(&self, selector: &str, keys: &str) {
        let control = format!("document.querySelector({})", json!(selector));
        self.element(&control);
        self.evaluate(&format!("[{control}.focus(), {control}.select?.()]"));
        self.press(keys);
        // Firefox scrolls to the caret at the next frame, which would move the page from under a click.
        self.evaluate(
            "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))",
        );
    }

    /// Saves a screenshot in the stack's home, for people to look at.
    pub fn shoot(&self, name: &str) {
        let (_, reply) = self.session.api("GET", "/screenshot", &[], Value::Null);
        let picture = BASE64_STANDARD.decode(text(&reply["value"])).unwrap();
        std::fs::write(home().join(format!("{name}.png")), picture).unwrap();
    }

    /// On a desktop and a phone: nothing is wider than the screen, and axe-core finds nothing.
    pub fn inspect(&self, name: &str) {
        self.await_loaded();
        let axe = std::fs::read_to_string(
            npm_package("axe-core@4.11.0").join("node_modules/axe-core/axe.min.js"),
        )
        .unwrap();
        let script = format!(
            "{axe}; (window.axe ?? axe).run().then((found) => found.violations
                .map((one) => [one.id, one.nodes[0].html, one.nodes[0].failureSummary])).then(arguments[0], (error) => arguments[0](String(error)))"
        );
        for (width, scheme, screen) in [(390, "dark", "phone"), (1280, "light", "desktop")] {
            self.look(width, scheme);
            self.shoot(&format!("{name}-{screen}"));
            let cut_off = "[document.documentElement, ...document.querySelectorAll('.card')].filter((one) => one.scrollWidth > one.clientWidth + 1).map((one) => one.innerText.slice(0, 80))";
            assert_eq!(self.evaluate(cut_off), json!([]), "{name} on a {screen}");
            assert_eq!(
                self.post("/execute/async", json!({"script": script, "args": []})),
                json!([]),
                "{name} on a {screen}"
            );
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "The page showed:\n{}",
                self.try_to_evaluate("document.body.innerText")
                    .as_str()
                    .unwrap_or_default()
            );
        }
        self.session.api("DELETE", "", &[], Value::Null);
        _ = self.driver.kill();
        _ = self.driver.wait();
    }
}

impl Case {
    /// Returns the address of `plangate ui`, which runs as long as the second is kept.
    pub fn ui(&self) -> (String, impl Sized + use<>) {
        let server = self.background(self.command(&self.stack().exports, &["ui"]));
        self.await_file("stdout", "#key=");
        (self.read("stdout").trim().to_owned(), server)
    }

    /// A browser on the page of `plangate ui`, at `place`.
    pub fn browse(&self, place: &str) -> (Browser, impl Sized + use<>) {
        let (url, server) = self.ui();
        let browser = Browser::open(&url);
        browser.sees("Waiting for you");
        browser.go(&self.fill(place));
        (browser, server)
    }

    /// What a browser shows of the run on the page, over all its plans, and in its exported file. Each must have `wanted`.
    pub fn pages(&self, run: &str, wanted: &str) -> [String; 2] {
        let (browser, _server) = self.browse(&format!("runs/{run}"));
        let read = || {
            browser.until("document.querySelector('.run') !== null");
            text(&browser.evaluate("document.body.innerText")).to_owned()
        };
        let mut page = read();
        for _ in 1..browser.texts(".subjects li").len() {
            browser.press("j");
            page += &read();
        }
        assert_has(&page, wanted);
        let file = self
            .plangate(&["show", run, "--format", "html"])
            .exits(0)
            .stdout;
        self.write("review.html", &file);
        browser.visit(&self.fill("file://@DIR@/review.html"));
        [page, browser.sees(wanted)]
    }
}
