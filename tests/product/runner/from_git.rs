//! Pipelines that are read from git, and what a push runs.

use serde_json::json;

use crate::{
    fixtures::from_git::{DISCOVERING, FILE, newest, repository, root},
    support::*,
};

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

#[test]
fn a_push_runs_each_root_that_reads_a_changed_file_however_it_comes_by_the_path() {
    let case = Case::new("paths");
    let pipeline = "
name: @ID@
triggers: {push: run}
rollout: [{environments: ['*'], approval: none}]
discover:
  - {source: {path: ..}, roots: ['@ID@/*'], exclude: '@ID@/hooked', with: {environment: all}}
  - {source: {path: ..}, roots: ['@ID@/hooked'], environments: '*.tfvars', with: {hooks: {before_plan: 'cat $(cat ../list)'}}}
";
    let output = |value: &str| format!("output \"v\" {{ value = {value} }}");
    let files = [
        (
            "joined/main.tf",
            output(r#"file(join("/", [path.module, "..", "..", "conf", "x"]))"#),
        ),
        (
            "templated/main.tf",
            output(r#"templatefile("${path.module}/t.tftpl", {})"#),
        ),
        ("templated/t.tftpl", r#"${file("../../conf/x")}"#.to_owned()),
        (
            "listed/main.tf",
            output(r#"file("${path.module}/${yamldecode(file("c.yaml")).policy}")"#),
        ),
        ("listed/c.yaml", "policy: ../../conf/x".to_owned()),
        (
            "passed/main.tf",
            "module \"m\" {\n source = \"../../modules/m\"\n base = \"${path.module}/../..\"\n}"
                .to_owned(),
        ),
        (
            "../modules/m/main.tf",
            format!(
                "variable \"base\" {{}}\n{}",
                output(r#"file("${var.base}/conf/x")"#)
            ),
        ),
        ("hooked/main.tf", "variable \"size\" {}".to_owned()),
        ("hooked/dev.tfvars", "size = 1".to_owned()),
        ("hooked/prod.tfvars", "size = 2".to_owned()),
        ("list", "../../conf/of-hook".to_owned()),
    ]
    .map(|(name, content)| (case.fill(&format!("@ID@/{name}")), content));
    let mut all = vec![(FILE, pipeline), ("conf/x", "old"), ("conf/of-hook", "old")];
    all.extend(
        files
            .iter()
            .map(|(name, content)| (name.as_str(), content.as_str())),
    );
    let git_host = repository(&case, &all);
    let mut last = case.expect("succeeded", &["run", "@ID@"]);
    let mut planned_for = |file: &str, content: &str| {
        git_host.push(&[(&case.fill(file), content)]);
        last = newest(&case, "@ID@", &last).ends("succeeded");
        let mut planned = last.planned();
        planned.sort();
        planned.join(" ").replace("@ID@-", "")
    };
    assert_eq!(
        planned_for("@ID@/hooked/dev.tfvars", "size = 3"),
        "hooked-dev"
    );
    assert_eq!(planned_for("conf/of-hook", "new"), "hooked-dev hooked-prod");
    assert_eq!(
        planned_for("conf/x", "new"),
        "joined listed passed templated"
    );
}
