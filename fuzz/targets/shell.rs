//! No script panics, each value has a reference in the script, and a script with no expression stays as it is.

#![no_main]

use plangate_expression::rewrite_script;
use plangate_fuzz::{HOSTILE, Variables, with_expressions};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let text = with_expressions(input);
    let Ok((script, values)) = rewrite_script(&text, &Variables(HOSTILE)) else {
        return;
    };
    assert!(!script.contains(HOSTILE) || text.contains(HOSTILE));
    for name in values.keys() {
        assert!(
            script.contains(&format!("${{{name}}}")),
            "{name} is not in {script:?}"
        );
    }
    if !text.contains("<+") {
        assert_eq!(script, text);
    }
});
