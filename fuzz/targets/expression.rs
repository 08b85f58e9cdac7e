//! No text or condition panics, and a variable's value is never read as an expression.

#![no_main]

use plangate_expression::{Condition, Known, Secrets, parse};
use plangate_fuzz::{HARMLESS, HOSTILE, Variables, with_expressions};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let text = with_expressions(input);
    if let Ok(condition) = Condition::parse(&text, &Variables(HOSTILE)) {
        _ = condition.holds(&Known::new());
    }
    let render = |value| {
        parse(&text, &Variables(value))
            .ok()?
            .text(&Secrets::new())
            .ok()
    };
    if let (Some(harmless), Some(hostile)) = (render(HARMLESS), render(HOSTILE))
        && !input.contains(HARMLESS)
    {
        assert_eq!(harmless.replace(HARMLESS, HOSTILE), hostile);
    }
});
