//! The review page, as one document that loads nothing else.

mod export;

use axum::{
    Router,
    http::header,
    response::{Html, IntoResponse},
    routing::get,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use plangate_api::RunView;
use plangate_base::Digest;
use serde_json::Value;

/// `npm run build` makes both files from `app`, and they are committed so that building this needs no Node.
const SCRIPT: &str = concat!(
    "/*\n",
    include_str!("../vendor/LICENSES.txt"),
    "*/\n",
    include_str!("../vendor/libraries.js"),
    include_str!("../built/app.js"),
);
const STYLE: &str = concat!(
    include_str!("../styles/base.css"),
    include_str!("../styles/plan.css"),
    include_str!("../styles/run.css"),
    include_str!("../styles/fleet.css"),
);

fn hash(text: &str) -> String {
    format!("'sha256-{}'", BASE64_STANDARD.encode(Digest::of(text).0))
}

/// `allowed` is what its content security policy lets through, besides the style.
fn html(title: &str, allowed: &str, body: &str) -> String {
    let policy = format!(
        "default-src 'none'; style-src {}; base-uri 'none'; form-action 'none'; {allowed}",
        hash(STYLE)
    );
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<meta http-equiv=\"Content-Security-Policy\" content=\"{policy}\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<title>{title}</title>\n<style>{STYLE}</style>\n\
         <body>\n{body}\n</html>\n"
    )
}

/// One run as a file that needs no script. Its plans have been given their summaries.
pub fn export(run: &RunView) -> String {
    let (title, body) = export::parts(run);
    html(&title, "", &body)
}

/// `settings` has where the API is, and who signs people in.
fn document(settings: &Value) -> String {
    // An issuer's token endpoint may be on another host.
    let reach = match settings["issuer"].is_string() {
        true => "'self' https: http://127.0.0.1:*",
        false => "'self'",
    };
    // With no `<`, no text can end the element that holds it.
    let data = settings.to_string().replace('<', "\\u003c");
    let body = format!(
        "<noscript>This page needs scripts.</noscript>\n<div id=\"page\"></div>\n\
         <script type=\"application/json\" id=\"settings\">{data}</script>\n<script type=\"module\">{SCRIPT}</script>"
    );
    html(
        "plangate",
        &format!("script-src {}; connect-src {reach}", hash(SCRIPT)),
        &body,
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
