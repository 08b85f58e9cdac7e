//! The review page, as one document that loads nothing else.

use axum::{
    Router,
    http::header,
    response::{Html, IntoResponse},
    routing::get,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use plangate_base::Digest;
use serde_json::Value;

/// Each after those that it imports.
const MODULES: [&str; 7] = [
    include_str!("dom.js"),
    include_str!("api.js"),
    include_str!("diff.js"),
    include_str!("plan.js"),
    include_str!("run.js"),
    include_str!("fleet.js"),
    include_str!("app.js"),
];
const STYLE: &str = include_str!("style.css");

/// `settings` has where the API is and who signs people in, or else the one run to show.
pub fn document(settings: &Value) -> String {
    let lines = MODULES
        .iter()
        .flat_map(|module| module.lines())
        .filter(|line| !line.starts_with("import "));
    let script: String = lines.map(|line| format!("{line}\n")).collect();
    let hash = |text: &str| format!("'sha256-{}'", BASE64_STANDARD.encode(Digest::of(text).0));
    // An issuer's token endpoint may be on another host.
    let reach = match (settings["api"].is_string(), settings["issuer"].is_string()) {
        (false, _) => "'none'",
        (_, false) => "'self'",
        _ => "'self' https: http://127.0.0.1:*",
    };
    let policy = format!(
        "default-src 'none'; script-src {}; style-src {}; connect-src {reach}; base-uri 'none'; form-action 'none'",
        hash(&script),
        hash(STYLE)
    );
    // With no `<`, no text can end the element that holds it.
    let data = settings.to_string().replace('<', "\\u003c");
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<meta http-equiv=\"Content-Security-Policy\" content=\"{policy}\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<title>plangate</title>\n<style>{STYLE}</style>\n\
             <body>\n<script type=\"application/json\" id=\"settings\">{data}</script>\n<script type=\"module\">{script}</script>\n</html>\n"
    )
}

/// Serves it at `path`, to be shown in no other site's frame.
pub fn router(path: &str, settings: &Value) -> Router {
    let headers = [
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    let page = (headers, Html(document(settings)));
    Router::new().route(path, get(|| async { page.into_response() }))
}
