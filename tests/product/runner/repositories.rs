//! Git over HTTPS and SSH, with submodules and private modules.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::*;

/// Makes the repositories `repo`, `library` and `private` under `@DIR@`, which `base` must lead to.
fn repositories(case: &Case, base: &str) {
    case.write(
        "library/main.tf",
        r#"output "text" { value = "from a submodule" }"#,
    );
    case.commit_in("library");
    case.write(
        "private/main.tf",
        r#"output "text" { value = "from a private module" }"#,
    );
    case.commit_in("private");
    let configuration = r#"
        variable "region" { default = "none" }
        module "library" { source = "../vendor/the library" }
        module "private" { source = "git::BASE/private?ref=main" }
        data "local_command" "look" {
          command   = "sh"
          arguments = ["-c", "cp -r $HOME/.. @DIR@/planning"]
        }
        output "all" { value = [module.library.text, module.private.text, var.region] }
    "#;
    case.write("repo/live/main.tf", &configuration.replace("BASE", base));
    case.commit();
    case.add_submodule("library", "vendor/the library");
}

/// Nothing that the plan's providers could read, which takes in all that is sealed, holds `secret`.
fn assert_kept_from(case: &Case, run: &Run, secret: &str) {
    let files = walkdir::WalkDir::new(case.path("planning"))
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file());
    let texts: Vec<String> = files
        .map(|file| String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).into())
        .collect();
    assert!(
        texts
            .iter()
            .any(|text| text.contains("from a private module"))
    );
    assert!(
        !texts
            .iter()
            .chain([&run.logs(), &run.history().to_string()])
            .any(|text| text.contains(secret))
    );
}

#[test]
fn https_sources_submodules_modules_and_var_files_share_a_connector_whose_token_stays_out() {
    let case = Case::new("https");
    symlink(case.path(""), hosts().folder.join("git").join(&case.id)).unwrap();
    let base = hosts().url("git/@ID@");
    stack().set_secret(&case.id, &format!("{HOSTS_TOKEN}\n"));
    let connector =
        json!({"url": case.fill(&base), "token": case.fill("<+secrets.getValue('@ID@')>")});
    stack().amend(json!({"connectors": {&case.id: connector}}));
    repositories(&case, &base);
    case.write("settings/eu/prod.tfvars", "region = \"eu\"");
    let (commit, settings) = (case.commit(), case.commit_in("settings"));
    let pipeline = applying(
        "source: {git: repo, connector: @ID@, branch: main, folder: live}
var_files: [{id: settings, source: {git: settings, connector: @ID@, folder: eu}, paths: [prod.tfvars]}]",
    );
    let steps = "[{apply: @ID@}, {script: 'echo <+steps.plan.outputs.commit> <+steps.plan.outputs.commits.settings> > @DIR@/commits'}]";
    case.write("pipeline.yaml", &pipeline.replace("[{apply: @ID@}]", steps));
    // A registry's token is for the engine, so this team has none.
    stack().amend(json!({"teams": {&case.id: {"connectors": [case.id]}}}));
    case.write(
        "pipeline.yaml",
        &case.read("pipeline.yaml").replace("trusted", &case.id),
    );

    let run = case.run("succeeded", &[]);
    assert_eq!(
        case.outputs()["all"],
        json!(["from a submodule", "from a private module", "eu"])
    );
    assert_eq!(case.read("commits"), format!("{commit} {settings}\n"));
    assert_kept_from(&case, &run, HOSTS_TOKEN);

    let granted = case.read("pipeline.yaml");
    for (from, to, code) in [
        (
            "git: repo",
            "git: 'https://example.com/repo'",
            "invalid_pipeline",
        ),
        (
            "repo, connector: @ID@",
            "repo, connector: hosts",
            "forbidden",
        ),
    ] {
        case.write("pipeline.yaml", &granted.replace(&case.fill(from), to));
        assert_eq!(case.json(&["run", "pipeline.yaml"]).refusal(), code);
    }
    case.write(
        "pipeline.yaml",
        &applying(&format!("source: {{git: '{base}/repo', folder: live}}")),
    );
    assert_eq!(case.run("failed", &[]).code(), "source_failed");
}

#[test]
fn ssh_takes_the_connectors_key_and_trusts_only_its_host() {
    let case = Case::new("ssh");
    let (openssh, wrapper) = (install("openssh", "10.5p1"), installed("libnss_wrapper"));
    let server = Server::start("ssh.py", &[&openssh, &wrapper, &case.path("")]);
    let base = case.fill(&format!("ssh://git@{}@DIR@", server.host));
    stack().set_secret(&case.id, &case.read("user").replace('\n', "\r\n"));
    let trust = |key: &str| {
        let known_hosts = format!("[{} {}", server.host.replace(':', "]:"), case.read(key));
        let connector = json!({"url": base, "ssh_key": case.fill("<+secrets.getValue('@ID@')>"), "known_hosts": known_hosts});
        stack().amend(json!({"connectors": {&case.id: connector}}));
    };
    repositories(&case, &base);
    case.commit();
    case.write(
        "pipeline.yaml",
        &applying("source: {git: repo, connector: @ID@, folder: live}"),
    );

    trust("user.pub");
    assert_has(
        case.run("failed", &[]).message(),
        "Host key verification failed",
    );
    trust("host.pub");
    let run = case.run("succeeded", &[]);
    assert_eq!(
        case.outputs()["all"],
        json!(["from a submodule", "from a private module", "none"])
    );
    assert_kept_from(&case, &run, case.read("user").lines().nth(4).unwrap());
}

#[test]
fn a_force_push_is_followed_and_a_lost_submodule_matters_only_if_it_may_be_used() {
    let case = Case::with(
        "forced",
        &applying("source: {git: '@DIR@/repo', branch: team/main, folder: app}"),
        "",
    );
    case.write("library/main.tf", "");
    case.commit_in("library");
    case.write("repo/app/main.tf", r#"output "from" { value = "first" }"#);
    case.commit();
    case.git(&["switch", "--create", "team/main"]);
    case.add_submodule("library", "library");
    case.commit();
    std::fs::remove_dir_all(case.path("library")).unwrap();
    assert_has(
        case.run("succeeded", &[]).logs(),
        "Nothing here reads it, but the submodule `library` could not be fetched",
    );

    // To the engine, the empty folder would be a module with nothing in it.
    case.write(
        "repo/app/main.tf",
        r#"module "library" { source = "../library" }"#,
    );
    case.git(&["commit", "--all", "--amend", "--message=rewritten"]);
    assert_has(
        case.run("failed", &[]).message(),
        "the submodule `library` could not be fetched",
    );
}
