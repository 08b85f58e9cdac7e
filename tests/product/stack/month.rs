//! A team's month, shortened: one thing overtakes another, on a real Gitea server and with a real engine.

use serde_json::{Value, json};

use crate::support::*;

const DEV_THEN_PROD: &str = "
name: @ID@
team: trusted
triggers: {pull_request: preview, push: run}
provisioners:
  @ID@-dev: {source: {git: infra, connector: @ID@, branch: main, folder: app}, vars: {name: dev}}
  @ID@-prod: {extends: @ID@-dev, vars: {name: prod}}
stages:
  - {id: dev, steps: [{apply: @ID@-dev}]}
  - {id: prod, steps: [{apply: @ID@-prod}]}
";

/// Each apply adds its version to the file named for its environment, and then waits while there is a file `pause`.
const ROOT: &str = r#"
variable "name" {}
resource "terraform_data" "app" {
  triggers_replace = local.version
  provisioner "local-exec" {
    command = "printf '${local.version} ' >> @DIR@/${var.name}; while [ -e @DIR@/pause ]; do sleep 0.2; done"
  }
}
"#;

fn push_version(gitea: &Gitea<'_>, version: &str) -> String {
    let file = format!("locals {{ version = \"{version}\" }}");
    let commit = gitea.commit(&[("app/version.tf", &file)]);
    gitea.push("author", "acme");
    commit
}

/// Waits until both have had exactly these applies, and nothing is behind or under way.
#[track_caller]
fn await_applied(case: &Case, dev: &str, prod: &str) {
    eventually(
        &format!("dev {dev:?} and prod {prod:?} for {}", case.id),
        || {
            let is_applied = case.read("dev").trim() == dev && case.read("prod").trim() == prod;
            let is_quiet = || {
                let status = case.json(&["status", "--pipeline", "@ID@"]).json();
                assert_eq!(status["error"], Value::Null);
                let is_well = |one: &Value| one["health"]["status"] == "well";
                items(&status["provisioners"]).iter().all(is_well)
                    && case
                        .runs_of("@ID@")
                        .iter()
                        .all(|run| run["ended_at"].is_string())
            };
            (is_applied && is_quiet()).then_some(())
        },
    );
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn after_a_revert_a_hold_lost_webhooks_a_force_push_and_a_rollback_main_is_live() {
    // `sync` and `status` read what other tests have, whose git hosts stop and whose records are made to fail.
    let case = Case::with("month", DEV_THEN_PROD, "").on_own_stack(&[]);
    case.stack()
        .amend(json!({"teams": {"trusted": {"connectors": ["*"]}}}));
    let gitea = Gitea::start(&case);
    gitea.commit(&[("app/main.tf", ROOT)]);
    push_version(&gitea, "a");
    case.run("succeeded", &[]);
    case.json(&["sync", "acme/infra"]).exits(0);
    gitea.add_webhook();

    // A mistake is reverted while dev applies it. Production never gets it.
    case.write("pause", "");
    push_version(&gitea, "bad");
    case.await_file("dev", "a bad ");
    let revert = push_version(&gitea, "a");
    eventually("the revert to be wanted", || {
        let (_, dev) = case.stack().api(
            "GET",
            &case.fill("/provisioners/@ID@-dev"),
            &[],
            Value::Null,
        );
        dev["behind"]
            .to_string()
            .contains(&revert[..7])
            .then_some(())
    });
    case.remove("pause");
    await_applied(&case, "a bad a", "a");

    // A merge during a hold says so, and goes live on the release.
    case.json(&["hold", "@ID@-prod", "--comment", "an incident"])
        .exits(0);
    gitea.git(&["switch", "--create", "next"]);
    let head = push_version(&gitea, "b");
    let number = gitea.open("author", "next");
    gitea.comment_once(number, &head, "success");
    let merge = gitea.merge(number, "merge");
    assert_has(gitea.comment_with(number, "held back"), "an incident");
    case.await_file("dev", "a bad a b ");
    assert_eq!(case.read("prod"), "a ");
    case.json(&["release", "@ID@-prod"]).exits(0);
    await_applied(&case, "a bad a b", "a b");

    // The webhook stops. The poll that follows the last one finds the next push, and a new pull request.
    gitea.fetch();
    gitea.git(&["switch", "--force-create", "main", "FETCH_HEAD"]);
    gitea.commit(&[("README.md", "text")]);
    gitea.push("author", "acme");
    let hooks = gitea.call("owner", "GET", "/hooks", Value::Null);
    let readme = gitea.git(&["rev-parse", "HEAD"]);
    eventually("the push to be scanned", || {
        let (_, branches) = case.stack().api("GET", "/branches", &[], Value::Null);
        branches.to_string().contains(&readme).then_some(())
    });
    gitea.call(
        "owner",
        "DELETE",
        &format!("/hooks/{}", hooks[0]["id"]),
        Value::Null,
    );
    push_version(&gitea, "c");
    gitea.git(&["switch", "--create", "unheard"]);
    let head = push_version(&gitea, "never");
    let number = gitea.open("author", "unheard");
    await_applied(&case, "a bad a b c", "a b c");
    gitea.comment_once(number, &head, "success");
    gitea.call(
        "author",
        "PATCH",
        &format!("/pulls/{number}"),
        json!({"state": "closed"}),
    );

    // A force-push takes `c` back, and `sync` finds that.
    gitea.git(&["switch", "--force-create", "main", text(&merge)]);
    gitea.push("author", "acme");
    case.json(&["sync", "acme/infra"]).exits(0);
    await_applied(&case, "a bad a b c b", "a b c b");

    // A rollback stays until a release asks for main again.
    case.found(
        case.json(&["rollback", "@ID@-prod", "--detach"])
            .exits(0)
            .json(),
    )
    .approve_all();
    case.json(&["sync", "acme/infra"]).exits(0);
    assert_eq!(case.read("prod"), "a b c b c ");
    case.json(&["release", "@ID@-prod"]).exits(0);
    await_applied(&case, "a bad a b c b", "a b c b c b");
}
