//! A test's level is the folder that it is in, and says which deployment it gets.

use std::sync::LazyLock;

use super::{
    in_process::{self, Runner},
    outside,
    stack::Stack,
};

static EMULATED: LazyLock<Stack> = LazyLock::new(|| {
    let issuers =
        ["JwtIssuer", "ReviewIssuer"].map(|name| format!("--parameter={name}={}", outside().url));
    let options = [
        "--parameter=RunnerSlots=24",
        "--parameter=DriftSlots=2",
        "--parameter=IssuerKeys=a,b",
        "--parameter=IssuerTokenSeconds=40",
        "--parameter=ReviewScopes=openid email groups",
        "--parameter=DeployTargets=arn:aws:lambda:*:*:function:*,arn:aws:states:*:*:stateMachine:*",
        &issuers[0],
        &issuers[1],
    ];
    let stack = Stack::emulated("home", &options);
    stack.record_events();
    stack.configure();
    stack
});

/// The emulated stack that the tests of that level share.
pub fn shared_stack() -> &'static Stack {
    &EMULATED
}

/// The deployment of the test that calls it, from its own thread.
///
/// `PLANGATE_TEST_LEVEL` runs a test at another level than its own, to see whether the two agree.
pub fn stack() -> &'static Stack {
    let thread = std::thread::current();
    let test = thread
        .name()
        .expect("only a test's own thread has a deployment");
    let chosen = std::env::var("PLANGATE_TEST_LEVEL").ok();
    match chosen.as_deref().or(test.split("::").next()) {
        Some("control") => in_process::of_this_test(Runner::Scripted),
        Some("runner") => in_process::of_this_test(Runner::Real),
        Some("stack") => shared_stack(),
        _ => panic!("{test} is of no level that has a deployment"),
    }
}
