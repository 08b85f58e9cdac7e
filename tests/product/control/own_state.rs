//! A provisioner plans against its own state, and no plan builds a second time what another state holds.

use crate::{
    fixtures::own_state::{TF, pipeline},
    support::*,
};

#[test]
fn a_provisioner_is_destroyed_only_after_those_that_read_it() {
    let reader = format!("{TF}, vars: {{value: <+provisioner.@ID@-net.value>}}");
    let case = Case::with(
        "readers",
        &pipeline(&[("net", TF), ("db", &reader)]),
        RECORDER,
    );
    case.run("succeeded", &[]);
    let refused = case.plangate(&["destroy", "@ID@-net"]).exits(1).stderr;
    assert_has(
        refused,
        &case.fill("while these read it or come after it: @ID@-db"),
    );
    let run = case.run("succeeded", &["--destroy"]);
    assert_eq!(run.planned(), ["@ID@-db", "@ID@-net"]);
}
