//! The review page, in a real browser.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn the_local_page_needs_its_key_shows_a_live_log_and_keeps_markup_as_text() {
    let sly = "resource \"terraform_data\" \"sly\" { for_each = toset([\"</script><script>window.ran = 1</script><img src=x>\"]) }";
    let case = Case::with("local", &unattended(), &format!("{RECORDER}{sly}"));
    case.write("hold", "");
    let (run, (url, _server)) = (case.detach(&[]), case.ui());
    let (origin, key) = url.split_once("/#key=").unwrap();
    let status = |path: &str, key: &str| {
        Aws::new(origin, Keys(None))
            .api(
                "GET",
                &case.fill(path),
                &[("authorization", &format!("Bearer {key}"))],
                Value::Null,
            )
            .0
    };
    assert_eq!(
        [
            status("/api/runs", key),
            status("/api/runs", ""),
            status("/api/provisioners/@ID@/state", key)
        ],
        [200, 403, 403]
    );

    let browser = Browser::open(&url);
    browser.sees("Recent runs");
    browser.visit(&format!("{origin}/#/runs/{}", run.id));
    browser.sees("terraform_data.recorder: Creating...");
    case.remove("hold");
    browser.sees("Apply complete!");
    run.ends("succeeded");
    browser.visit(&case.fill(&format!("{origin}/#/provisioners/@ID@")));
    assert_has(browser.sees("live"), "\"v1\"");

    case.write(
        "review.html",
        &case
            .plangate(&["show", &run.id, "--format", "html"])
            .exits(0)
            .stdout,
    );
    for (page, scripts) in [
        (format!("{origin}/#/runs/{}", run.id), 2),
        (case.fill("file://@DIR@/review.html"), 0),
    ] {
        browser.visit(&page);
        browser.sees("<script>window.ran = 1</script>");
        assert_eq!(
            browser
                .evaluate("[window.ran ?? null, document.images.length, document.scripts.length]"),
            json!([null, 0, scripts])
        );
    }
    assert_eq!(
        browser.evaluate("document.querySelectorAll('a, button, input, details').length"),
        0
    );
    browser.inspect("export");
    assert_has(
        case.plangate(&["show", &run.id, "--format", "markdown"])
            .exits(0)
            .stdout,
        "````diff\n+ create  terraform_data.recorder",
    );
}
