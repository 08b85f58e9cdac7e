//! Git over HTTPS and SSH, with submodules and private modules.

use serde_json::json;

use crate::support::*;

#[test]
#[ignore = "slow: .ci/release runs it"]
fn each_repository_of_a_host_gets_its_own_deploy_key_even_from_the_oldest_terraform() {
    hosts().release("terraform@1.5.7");
    let case = Case::new("deploykeys");
    let openssh = install("openssh", "10.5p1");
    let wrapper = installed("libnss_wrapper");
    let server = Server::start("ssh.py", &[&openssh, &wrapper, &case.path("")]);
    let base = case.fill(&format!("ssh://git@{}@DIR@", server.host));
    let known_hosts = format!(
        "[{} {}",
        server.host.replace(':', "]:"),
        case.read("host.pub")
    );

    // As on a git host, every key logs in, and each opens one repository.
    case.write(
        "only",
        r#"case $SSH_ORIGINAL_COMMAND in *"/$1'") eval "$SSH_ORIGINAL_COMMAND" ;; *) echo "Repository not found" >&2; exit 1 ;; esac"#,
    );
    let mut authorized = String::new();
    for name in ["repo", "private"] {
        let mut keygen = std::process::Command::new(openssh.join("bin/ssh-keygen"));
        keygen
            .args(["-q", "-t", "ed25519", "-N", "", "-f"])
            .arg(case.path(&format!("{name}-key")));
        case.finish(keygen).exits(0);
        authorized += &format!(
            "command=\"/bin/sh @DIR@/only {name}\" {}",
            case.read(&format!("{name}-key.pub"))
        );
        case.create_secret(name, &case.read(&format!("{name}-key")));
        let id = format!("{}-{name}", case.id);
        let connector = json!({
            "url": format!("{base}/{name}"), "ssh_key": format!("<+secrets.getValue('{id}')>"), "known_hosts": known_hosts,
        });
        stack().amend(json!({"connectors": {id: connector}}));
    }
    case.write("user.pub", &authorized);

    case.write("private/main.tf", r#"output "text" { value = "private" }"#);
    case.commit_in("private");
    let root = format!(
        "module \"m\" {{ source = \"git::{base}/private?ref=main\" }}\noutput \"text\" {{ value = module.m.text }}"
    );
    case.write("repo/main.tf", &root);
    case.commit();
    let keys = format!(
        "source: {{git: '{base}/repo', connector: @ID@-repo}}\nconnectors: [@ID@-private]\nengine: terraform@1.5.7"
    );
    case.write("pipeline.yaml", &applying(&keys));
    case.run("succeeded", &[]);
    assert_eq!(case.outputs(), json!({"text": "private"}));
}
