//! Connectors' credentials, as git and ssh look for them. They are outside what is sealed, and are gone
//! before the engine starts any provider.

use std::{
    fs::{self, OpenOptions},
    io::Write,
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::Result;
use plangate_base::urls::{git_url, ssh_host};
use plangate_spec::network::Connection;

use crate::sandbox::Folders;

/// One connector's key.
struct SshKey {
    host: String,
    /// The repository, or the owner of the repositories, that it is for.
    path: String,
    file: String,
}

/// Takes them away when dropped.
pub struct GitKeys {
    folder: PathBuf,
    config: PathBuf,
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

impl GitKeys {
    /// `program` is git.
    pub fn offer<'a>(
        connections: impl IntoIterator<Item = &'a Connection>,
        folders: &Folders,
        program: &Path,
    ) -> Result<Self> {
        let keys = Self {
            folder: folders.private("keys"),
            config: folders.home().join(".gitconfig"),
        };
        fs::create_dir_all(&keys.folder)?;
        let (mut git, mut ssh, mut hosts) = (String::new(), Vec::new(), String::new());
        // Git asks helpers in order, so the most particular URL goes first.
        let mut connections: Vec<&Connection> = connections.into_iter().collect();
        connections.sort_by_key(|connection| std::cmp::Reverse(connection.url.len()));
        for (
            index,
            Connection {
                url,
                username,
                token,
                ssh_key,
                known_hosts,
                ..
            },
        ) in connections.into_iter().enumerate()
        {
            if let Some(token) = token {
                // GitHub, GitLab and Gitea take a token as the password of any user.
                let user = username.as_deref().unwrap_or("x-access-token");
                let answer = keys.write(
                    &format!("token-{index}"),
                    &format!("username={user}\npassword={}\n", token.expose().trim()),
                )?;
                let helper = quoted(&format!(
                    "!f() {{ [ \"$1\" != get ] || cat '{answer}'; }}; f"
                ));
                let stem = url.trim_end_matches('/');
                let repository = (stem.matches('/').count() > 2).then(|| format!("{stem}.git"));
                for url in [stem.to_owned()].into_iter().chain(repository) {
                    git += &format!("[credential {}]\nhelper = {helper}\n", quoted(&url));
                }
            }
            if let Some((key, host)) = ssh_key.as_ref().zip(ssh_host(url)) {
                let file = keys.write(
                    &format!("key-{index}"),
                    &format!("{}\n", key.expose().trim().replace('\r', "")),
                )?;
                let path = git_url(url).map(|url| {
                    url.path()
                        .trim_matches('/')
                        .trim_end_matches(".git")
                        .to_owned()
                });
                ssh.push(SshKey {
                    host: host.to_owned(),
                    path: path.unwrap_or_default(),
                    file,
                });
            }
            hosts.extend(known_hosts.iter().map(|lines| format!("{lines}\n")));
        }
        if !ssh.is_empty() {
            // Terraform 1.5.7 sets GIT_SSH_COMMAND to `ssh`, which beats any setting of git's.
            fs::write(
                folders.ssh_wrapper(),
                keys.ssh_wrapper(&ssh, &hosts, program)?,
            )?;
            fs::set_permissions(folders.ssh_wrapper(), fs::Permissions::from_mode(0o700))?;
        }
        fs::write(&keys.config, git)?;
        Ok(keys)
    }

    /// A deploy key opens one repository, and ssh stops at the first key that the host knows. So the key is chosen by
    /// the repository that git asks for, and all of a host's are tried only if none is meant for it.
    fn ssh_wrapper(&self, keys: &[SshKey], hosts: &str, git: &Path) -> Result<String> {
        let hosts = self.write("known_hosts", hosts)?;
        let write_config = |name: &str, keys: &[SshKey]| {
            let identities: String = keys
                .iter()
                .map(|key| format!("Host {}\nIdentityFile \"{}\"\n", key.host, key.file))
                .collect();
            self.write(name, &format!(
                "BatchMode yes\nIdentitiesOnly yes\nStrictHostKeyChecking yes\nUpdateHostKeys no\nConnectTimeout 20\n\
                 GlobalKnownHostsFile /dev/null\nUserKnownHostsFile \"{hosts}\"\n{identities}"
            ))
        };
        let mut choices = String::new();
        for (index, key) in keys
            .iter()
            .enumerate()
            .filter(|(_, key)| !key.path.is_empty())
        {
            let config = write_config(&format!("ssh_config-{index}"), std::slice::from_ref(key))?;
            let (host, path) = (&key.host, key.path.replace('\'', ""));
            choices += &format!(
                "*'{host} '*[\\'/]'{path}'[\\'/]* | *'{host} '*[\\'/]'{path}.git'*) config='{config}' ;;\n"
            );
        }
        let config = write_config("ssh_config", keys)?;
        // ssh refuses a user who is not in /etc/passwd, and Lambda's may not be.
        let (user, group) = (
            rustix::process::getuid().as_raw(),
            rustix::process::getgid().as_raw(),
        );
        let users = self.write(
            "passwd",
            &format!(
                "runner:x:{user}:{group}::{}:/bin/sh\n",
                self.folder.display()
            ),
        )?;
        let groups = self.write("group", &format!("runner:x:{group}:\n"))?;
        let library = git.with_file_name("../lib/libnss_wrapper.so");
        Ok(format!(
            "#!/bin/sh\ncase \"$*\" in\n{choices}*) config='{config}' ;;\nesac\n\
             LD_PRELOAD='{}' NSS_WRAPPER_PASSWD='{users}' NSS_WRAPPER_GROUP='{groups}' exec '{}' -F \"$config\" \"$@\"\n",
            library.display(),
            git.with_file_name("ssh").display(),
        ))
    }

    /// Returns the file's path.
    fn write(&self, name: &str, content: &str) -> Result<String> {
        let path = self.folder.join(name);
        OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&path)?
            .write_all(content.as_bytes())?;
        Ok(path.display().to_string())
    }
}

impl Drop for GitKeys {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.folder);
        _ = fs::remove_file(&self.config);
    }
}
