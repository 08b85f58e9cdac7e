//! The shared stack's project file. Its rules catch only the tests that mean to meet them.

use std::{path::PathBuf, process::Command};

use super::{outside, outside::TRACKER_TOKEN, stack::Stack};

const PROJECT: &str = r#"
groups:
  platform: ["arn:aws:iam::*:user/alice", "arn:aws:iam::*:user/carol", "arn:aws:iam::*:role/shared-login"]
  security: ["arn:aws:iam::*:user/dave"]
  members: ["arn:aws:iam::*:user/member"]
  viewers: ["arn:aws:iam::*:user/viewer"]
  approvers: ["arn:aws:iam::*:user/approver"]
  readers: ["arn:aws:iam::*:user/reader"]
  ci: [{claims: {repository: acme/infra, ref: refs/heads/main}}]
teams:
  web: {members: [members], view: [viewers], start: [ci], approve: [approvers], read_sensitive: [readers], secrets: ["web-*"]}
  trusted: {members: [platform], roles: ["*"], secrets: ["*"], connectors: ["*"], deploy: ["*"]}
connectors:
  tracker: {url: "@URL@", username: robot, token: '<+secrets.getValue("tracker")>'}
  locked-out: {url: "@URL@", username: stranger, token: '<+secrets.getValue("tracker")>'}
policies: ./policy
checks:
  provisioner_blocks: warn
  protected: {level: deny, addresses: [terraform_data.precious]}
  deletions: {level: warn, maximum: 5}
"#;

const POLICY: &str = r#"
package main

run := data.plangate.run

changes contains change if {
    startswith(run.pipeline, "policy-")
    some change in input.resource_changes
}

deny contains sprintf("%s holds %s", [change.address, change.change.after.input]) if {
    some change in changes
    startswith(change.change.after.input, "forbidden")
}

deny_destroy contains sprintf("%s may not destroy in stage %s", [run.starter, run.stage]) if {
    run.destroy
    count(changes) > 0
}

deny_back contains "there is no going back" if {
    run.rollback
    count(changes) > 0
}

deny_remote contains "unreachable" if {
    some change in changes
    change.change.after.input == "remote"
    http.send({"method": "GET", "url": "http://127.0.0.1:1"}).status_code != 200
}

require_approval contains {"msg": "a risky change", "groups": ["security"]} if {
    some change in changes
    change.change.after.input == "risky"
}
"#;

impl Stack {
    pub(super) fn configure(&self) {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("policy")).unwrap();
        for (name, text) in
            [("project.yaml", PROJECT), ("policy/main.rego", POLICY), ("token", TRACKER_TOKEN)]
        {
            std::fs::write(folder.path().join(name), text.replace("@URL@", &outside().url)).unwrap();
        }
        for arguments in [&["configure", "project.yaml"][..], &["secret", "set", "tracker"]] {
            let token = std::fs::File::open(folder.path().join("token")).unwrap();
            let output = self
                .command(&self.exports)
                .args(arguments)
                .current_dir(&folder)
                .stdin(token)
                .output()
                .unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
    }

    /// Installs a package of conda-forge, once, and returns its prefix.
    pub fn install(&self, package: &str, version: &str) -> PathBuf {
        const SCRIPT: &str = "
import asyncio, sys, tempfile, rattler
async def main(spec, prefix):
    with tempfile.TemporaryDirectory(dir=sys.argv[3]) as cache:
        gateway = rattler.Gateway(cache_dir=cache + '/index')
        records = await rattler.solve(['conda-forge'], [spec], gateway=gateway, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install([one for one in records if spec.startswith(one.name.normalized + ' ')], prefix, cache_dir=cache, show_progress=False)
asyncio.run(main(*sys.argv[1:3]))
";
        let prefix = self.home.join(format!("packages/{package}-{version}"));
        if !prefix.join(".complete").exists() {
            let pythons = std::fs::read_dir(self.home.join("cache"))
                .unwrap()
                .map(|entry| entry.unwrap().path().join("bin/python"));
            let mut python = Command::new(pythons.into_iter().find(|python| python.exists()).unwrap());
            assert!(
                python
                    .args(["-c", SCRIPT, &format!("{package} =={version}")])
                    .args([&prefix, &self.home])
                    .status()
                    .unwrap()
                    .success()
            );
            std::fs::write(prefix.join(".complete"), "").unwrap();
        }
        prefix
    }
}
