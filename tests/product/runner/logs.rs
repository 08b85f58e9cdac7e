//! What a step's log has, in which order, and when.

use crate::support::*;

#[test]
fn lines_keep_their_order_across_both_streams_and_the_error_quotes_the_last() {
    let script = "seq 20000; echo halfway >&2; seq 20001 40000; echo the real cause >&2; exit 3";
    let pipeline = format!("name: @ID@\nsteps: [{{script: '{script}'}}]");
    let case = Case::with("order", &pipeline, "");
    let run = case.run("failed", &[]);
    let log = run.logs();
    assert!(log.contains("\n20000\nhalfway\n20001\n"));
    assert!(log.contains("\n40000\nthe real cause\n"));
    assert_has(run.message(), "the real cause");
}

/// A resource with these `arguments`, whose command prints a line and then waits while the file `hold` exists.
fn talker(arguments: &str) -> String {
    format!(
        r#"
variable "value" {{}}
resource "terraform_data" "talker" {{
  {arguments}
  provisioner "local-exec" {{ command = "echo so far $((6 * 7)); while [ -e '@DIR@/hold' ]; do sleep 0.1; done" }}
}}"#
    )
}

#[test]
fn a_command_shows_its_output_at_once_beside_a_secret_that_is_already_known() {
    let configuration = talker(r#"input = { password = sensitive("known-all-along") }"#);
    let case = Case::with("live", &unattended(), &configuration);
    case.write("hold", "");
    let run = case.detach(&[]);
    eventually("the output", || {
        let log = run.logs();
        assert!(!log.contains("held back"), "{log}");
        log.contains("so far 42").then_some(())
    });
    case.remove("hold");
    run.ends("succeeded");
}

#[test]
fn while_a_new_secret_cannot_be_hidden_the_log_says_what_runs_and_that_output_is_held_back() {
    let configuration = talker("depends_on = [random_password.made]")
        + "\nresource \"random_password\" \"made\" { length = 20 }";
    let case = Case::with("held-back", &unattended(), &configuration);
    case.write("hold", "");
    let run = case.detach(&[]);
    let log = eventually("the note", || {
        Some(run.logs()).filter(|log| log.contains("held back until"))
    });
    assert_has(&log, "Provisioning with 'local-exec'");
    assert!(!log.contains("so far"), "{log}");
    case.remove("hold");
    let log = run.ends("succeeded").logs();
    assert_has(log.split("What was held back").nth(1).unwrap(), "so far 42");
}
