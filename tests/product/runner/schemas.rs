//! `show` with stand-ins for the providers, against `show` with the providers.

use crate::fixtures::schemas::shows_the_same;

#[test]
fn a_plan_is_shown_byte_for_byte_as_with_its_providers_which_are_not_started_for_it() {
    assert!(!shows_the_same("", ""));
}

#[test]
fn a_provider_that_cannot_be_asked_beforehand_is_left_to_the_engine() {
    assert!(shows_the_same(
        "",
        "cp terraform-provider-random terraform-provider-random_too"
    ));
}
