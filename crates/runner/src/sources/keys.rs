//! Connectors' credentials, as git and ssh look for them. They are outside what is sealed, and are gone
//! before the engine starts any provider.

use std::{
    fs::{self, OpenOptions},
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
};

use anyhow::Result;
use plangate_base::urls::ssh_host;
use plangate_spec::network::{Connection, Network};

use crate::{sandbox::Folders, toolchain::Installed};

/// Takes them away when dropped.
pub struct GitKeys {
    folder: PathBuf,
    config: PathBuf,
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

impl GitKeys {
    pub fn offer(network: &Network, folders: &Folders, installed: &Installed) -> Result<Self> {
        let keys = Self {
            folder: folders.private("keys"),
            config: folders.home().join(".gitconfig"),
        };
        fs::create_dir(&keys.folder)?;
        let (mut git, mut ssh, mut hosts) = (String::new(), String::new(), String::new());
        // Git asks helpers in order, so the most particular URL goes first.
        let mut connections: Vec<&Connection> = network.connections.values().collect();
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
                // GitHub and GitLab take a token as the password of any user.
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
                ssh += &format!("Host {host}\nIdentityFile \"{file}\"\n");
            }
            hosts.extend(known_hosts.iter().map(|lines| format!("{lines}\n")));
        }
        if !ssh.is_empty() {
            git += &format!(
                "[core]\nsshCommand = {}\n[ssh]\nvariant = ssh\n",
                quoted(&keys.ssh_command(&ssh, &hosts, installed)?)
            );
        }
        fs::write(&keys.config, git)?;
        Ok(keys)
    }

    fn ssh_command(&self, identities: &str, hosts: &str, installed: &Installed) -> Result<String> {
        let hosts = self.write("known_hosts", hosts)?;
        let config = self.write(
            "ssh_config",
            &format!(
                "BatchMode yes\nIdentitiesOnly yes\nStrictHostKeyChecking yes\nUpdateHostKeys no\nConnectTimeout 20\n\
                 GlobalKnownHostsFile /dev/null\nUserKnownHostsFile \"{hosts}\"\n{identities}"
            ),
        )?;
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
        let wrapper = installed.git.with_file_name("../lib/libnss_wrapper.so");
        Ok(format!(
            "LD_PRELOAD='{}' NSS_WRAPPER_PASSWD='{users}' NSS_WRAPPER_GROUP='{groups}' ssh -F '{config}'",
            wrapper.display()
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
