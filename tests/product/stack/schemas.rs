//! `show` with stand-ins for the providers, against `show` with the providers.

use crate::{fixtures::schemas::shows_the_same, support::*};

#[test]
#[ignore = "slow: .ci/release runs it"]
fn the_oldest_and_the_newest_terraform_show_the_same_with_stand_ins() {
    for engine in ["terraform@1.5.7", "terraform@1.15.5"] {
        hosts().release(engine);
        assert!(
            !shows_the_same(&format!("engine: {engine}"), ""),
            "{engine}"
        );
    }
}
