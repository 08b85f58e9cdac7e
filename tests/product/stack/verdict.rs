//! What the emulator found and no case was blamed for. Tests start in the order of their names, so these start last.

use std::{sync::atomic::Ordering, thread, time::Duration};

use crate::support::*;

fn nothing_is_left() {
    let stack = stack();
    // The others have started, but some may still be waiting for the stack.
    thread::sleep(Duration::from_secs(1));
    while CASES.load(Ordering::SeqCst) > 0 {
        thread::sleep(Duration::from_millis(200));
    }
    assert_eq!(stack.take_findings(""), [""; 0]);
}

#[test]
fn no_role_was_denied_and_no_request_broke_its_model() {
    nothing_is_left();
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn nor_in_the_slow_tests() {
    nothing_is_left();
}

#[test]
fn at_most_sixty_of_these_tests_hold_up_every_change() {
    let files = walkdir::WalkDir::new(format!("{TOP}/tests/product/stack"));
    let texts = files
        .into_iter()
        .flat_map(|file| std::fs::read_to_string(file.unwrap().path()));
    let quick: usize = texts.map(|text| text.matches("#[test]\nfn ").count()).sum();
    assert!(
        (1..=60).contains(&quick),
        "{quick}: move some to a lower level"
    );
}
