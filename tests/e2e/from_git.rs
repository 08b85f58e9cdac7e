//! Pipelines that are read from git, and what a push runs.

use serde_json::{Value, json};

use crate::support::*;

const FILE: &str = "pipelines/main.yaml";
const DISCOVERING: &str = "
name: @ID@
triggers: {pull_request: preview, push: run}
discover:
  - {source: {path: ..}, roots: ['@ID@/*'], with: {approval: {minimum: 1, groups: [@ID@]}}}
";

fn root(value: &str) -> String {
    format!(
        "resource \"terraform_data\" \"x\" {{ input = \"{value}\" }}\noutput \"value\" {{ value = \"{value}\" }}"
    )
}

fn repository<'a>(case: &'a Case, files: &[(&str, &str)]) -> GitHost<'a> {
    let git_host = GitHost::start(case, "github");
    git_host.commit(files);
    let entry = json!({"git": "infra", "connector": case.id, "team": "trusted", "pipelines": ["pipelines/*.yaml"]});
    stack().amend(json!({"repositories": {&case.id: entry}}));
    case.json(&["sync", "@ID@"]).exits(0);
    git_host
}

/// The run that has been started since `before`.
fn newest<'a>(case: &'a Case, pipeline: &str, before: &Run<'_>) -> Run<'a> {
    case.await_run(pipeline, |run| {
        text(&run["id"]) > before.id.as_str() && run["intent"]["options"]["preview"] != true
    })
}

#[test]
fn a_pipeline_in_git_is_changed_nowhere_else_and_a_pull_request_shows_a_weakened_gate_first() {
    let case = Case::with("gitpipe", &trusted(PIPELINE), "");
    let folder = case.fill("@ID@/a/main.tf");
    let quiet = DISCOVERING.replace(", push: run", "");
    let git_host = repository(&case, &[(FILE, &quiet), (&folder, &root("one"))]);
    let first = git_host.git(&["rev-parse", "HEAD"]);
    for command in [["register", "pipeline.yaml"], ["unregister", "@ID@"]] {
        assert_eq!(case.json(&command).refusal(), "forbidden");
    }

    let broken = git_host.push(&[(FILE, &quiet.replace("roots", "rots"))]);
    git_host.comments_once(0, &broken, &["failure"]);
    assert_has(
        case.plangate(&["sync", "@ID@"]).exits(1).stderr,
        "unknown key `rots`",
    );
    assert_eq!(
        case.json(&["pipeline", "@ID@"]).exits(0).json()["commit"],
        first
    );
    let mended = git_host.push(&[(FILE, &format!("{quiet}description: mended\n"))]);
    let shown = case.json(&["pipeline", "@ID@"]).exits(0).json();
    assert_eq!(
        [&shown["version"], &shown["commit"], &shown["updated_by"]],
        [&json!(2), &json!(mended), &json!("github:author")]
    );
    assert_eq!(
        case.json(&["pipeline", "@ID@", "--version", "1"])
            .exits(0)
            .json()["text"],
        case.fill(&quiet)
    );

    git_host.git(&["switch", "--create", "looser"]);
    let head = git_host.commit(&[
        (FILE, &quiet.replace(", groups: [@ID@]", "")),
        (&case.fill("@ID@/b/main.tf"), &root("new")),
    ]);
    git_host.pull_request(3, json!({"branch": "looser"}));
    git_host.announce(3, &head);
    let comment = git_host.comments_once(3, &head, &["success"]).remove(0);
    let place = |words: &str| {
        comment
            .find(&case.fill(words))
            .unwrap_or_else(|| panic!("no {words} in {comment}"))
    };
    assert!(
        place("@ID@-a needed 1 of @ID@, and would need 1 of anyone")
            < place("- description: mended")
    );
    assert!(place("- description: mended") < place("| `@ID@-b` | 1 to create"));
    assert!(!comment.contains(&case.fill("`@ID@-a`")));
}

#[test]
fn a_push_runs_what_has_changed_since_the_last_apply_and_leaves_alone_what_was_rolled_back() {
    let case = Case::new("pushes");
    let [a, b] = ["a", "b"].map(|name| case.fill(&format!("@ID@/{name}/main.tf")));
    let reads_a_file = "output \"text\" { value = file(\"${path.module}/../../shared/text\") }";
    let git_host = repository(
        &case,
        &[
            (FILE, DISCOVERING),
            (&a, &root("one")),
            (&b, reads_a_file),
            ("shared/text", "old"),
        ],
    );
    let first = case
        .expect("awaiting_approval", &["run", "@ID@"])
        .approve_all();

    // The webhook of this commit is lost.
    git_host.commit(&[(&a, &root("two"))]);
    git_host.push(&[("README.md", "one")]);
    let waiting = newest(&case, "@ID@", &first).reaches("awaiting_approval");
    assert_eq!(waiting.planned(), ["@ID@-a"]);
    git_host.push(&[("README.md", "two")]);
    assert_eq!(case.runs_of("@ID@").len(), 2);
    git_host.push(&[(&a, &root("three"))]);
    assert_has(waiting.ends("cancelled").message(), "superseded");
    newest(&case, "@ID@", &waiting).approve_all();

    let back = case
        .expect("awaiting_approval", &["rollback", "@ID@-a"])
        .approve_all();
    git_host.push(&[("shared/text", "new")]);
    let other = newest(&case, "@ID@", &back).approve_all();
    assert_eq!(other.planned(), ["@ID@-b"]);
    assert_eq!(case.outputs_of("@ID@-a"), json!({"value": "one"}));
    case.json(&["release", "@ID@-a"]).exits(0);
    git_host.push(&[("README.md", "three")]);
    let again = newest(&case, "@ID@", &other).reaches("awaiting_approval");
    assert_eq!(again.planned(), ["@ID@-a"]);
    case.json(&["cancel", &again.id]).exits(0);
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn pipelines_wait_for_each_other_and_a_changed_output_reaches_its_reader() {
    let case = Case::new("across");
    let pipeline = |name: &str| {
        format!(
            "name: @ID@-{name}\ntriggers: {{push: run}}\nprovisioners: {{@ID@-{name}: {{source: {{path: ../{name}}}}}}}"
        )
    };
    let reader = "data \"terraform_remote_state\" \"net\" {\n backend = \"local\"\n config = { path = \"../net/terraform.tfstate\" }\n}\n\
                  output \"seen\" { value = data.terraform_remote_state.net.outputs.value }";
    let git_host = repository(
        &case,
        &[
            ("pipelines/app.yaml", &pipeline("app")),
            ("pipelines/net.yaml", &pipeline("net")),
            ("app/main.tf", reader),
            ("net/main.tf", &root("one")),
        ],
    );
    git_host.push(&[("README.md", "")]);
    let net = case
        .await_run("@ID@-net", |_| true)
        .reaches("awaiting_approval");
    assert_eq!(case.runs_of("@ID@-app"), [Value::Null; 0]);
    net.approve_all();
    let app = case.await_run("@ID@-app", |_| true).approve_all();

    git_host.push(&[("net/main.tf", &root("two"))]);
    newest(&case, "@ID@-net", &net).approve_all();
    newest(&case, "@ID@-app", &app).approve_all();
    assert_eq!(
        (case.outputs_of("@ID@-app"), case.runs_of("@ID@-app").len()),
        (json!({"seen": "two"}), 2)
    );
}

#[test]
fn a_provisioner_moves_between_two_files_in_one_commit() {
    let case = Case::new("moving");
    let pipeline = |name: &str, own: &str| {
        format!("name: @ID@-{name}\nprovisioners: {{@ID@-{own}: {{source: {{path: ../tf}}}}}}")
    };
    let files = ["pipelines/a.yaml", "pipelines/b.yaml"];
    let git_host = repository(
        &case,
        &[
            (files[0], &pipeline("a", "one")),
            (files[1], &pipeline("b", "two")),
            ("tf/main.tf", ""),
        ],
    );
    git_host.commit(&[
        (files[0], &pipeline("a", "two")),
        (files[1], &pipeline("b", "three")),
    ]);
    case.json(&["sync", "@ID@"]).exits(0);
    assert_has(
        case.plangate(&["pipeline", "@ID@-a"]).exits(0).stdout,
        &case.fill("@ID@-two"),
    );
}

#[test]
fn someone_who_may_only_start_previews_their_working_tree_under_the_registered_pipeline() {
    let case = Case::new("tree");
    let starter = case.fill("@ID@");
    stack().amend(json!({"groups": {&case.id: [format!("arn:aws:iam::*:user/{starter}")]}, "teams": {&case.id: {"start": [case.id]}}}));
    let pipeline = "name: @ID@\nteam: @ID@\nprovisioners: {@ID@: {source: {git: '@DIR@/repo', folder: app}, vars: {size: registered}}}";
    case.write("repo/pipeline.yaml", pipeline);
    case.write("repo/app/main.tf", "variable \"size\" {}");
    case.commit();
    let registered = case
        .json(&["register", "repo/pipeline.yaml"])
        .exits(0)
        .json();
    case.write("repo/app/new.tf", "output \"size\" { value = var.size }");
    case.write(
        "repo/pipeline.yaml",
        &pipeline.replace("registered", "edited"),
    );

    let size = |exports, name: &str| {
        let mut command = case.command(exports, &["--json", "preview", name]);
        command.current_dir(case.path("repo"));
        let run = case.found(case.finish(command).exits(0).json());
        run.show()["plans"][0]["summary"]["outputs"][0]["after"].clone()
    };
    let exports = stack().exports_of(&starter);
    assert_eq!(
        [
            size(&exports, "@ID@"),
            size(&stack().exports, "pipeline.yaml")
        ],
        ["\"registered\"", "\"edited\""]
    );
    assert_eq!(
        case.json(&["pipeline", "@ID@"]).exits(0).json()["history"][0]["digest"],
        registered["digest"]
    );
}
