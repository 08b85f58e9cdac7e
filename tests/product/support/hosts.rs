//! The team's own hosts, on loopback: `tests/servers` describes them.

use std::{
    collections::BTreeMap,
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{LazyLock, Mutex},
};

use plangate_base::Digest;
use serde_json::json;

use plangate_spec::toolchain::pinned_version;

use super::{
    folders::folder_in_home,
    programs::{TOP, install, path_with, python},
    stack,
};

pub const HOSTS_TOKEN: &str = "token-of-the-hosts";

/// A program that ends when its input does, and so with the tests at the latest.
pub struct Server {
    /// Such as `127.0.0.1:8443`.
    pub host: String,
    child: Child,
}

impl Server {
    pub fn start(script: &str, arguments: &[&dyn AsRef<std::ffi::OsStr>]) -> Self {
        Self::start_with("git", script, arguments)
    }

    /// With this `program` on its PATH.
    pub fn start_with(
        program: &str,
        script: &str,
        arguments: &[&dyn AsRef<std::ffi::OsStr>],
    ) -> Self {
        let mut python = Command::new(python());
        python.env("PATH", path_with(program));
        python
            .arg("-B")
            .arg(Path::new(TOP).join("tests/servers").join(script));
        let mut child = python
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let port = BufReader::new(child.stdout.take().unwrap())
            .lines()
            .next()
            .expect("it did not start")
            .unwrap();
        Self {
            host: format!("127.0.0.1:{port}"),
            child,
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.wait().unwrap();
    }
}

pub struct Hosts {
    pub folder: PathBuf,
    pub server: Server,
}

/// The project trusts its certificate, and has the connector `hosts` for it.
pub fn hosts() -> &'static Hosts {
    static HOSTS: LazyLock<Hosts> = LazyLock::new(|| {
        let folder = folder_in_home().join("hosts");
        fs::create_dir_all(folder.join("git")).unwrap();
        Hosts {
            server: Server::start("hosts.py", &[&folder, &HOSTS_TOKEN]),
            folder,
        }
    });
    // So that no test of the shared stack goes on while another is still setting this up.
    static TURN: Mutex<()> = Mutex::new(());
    let (hosts, stack) = (&*HOSTS, stack());
    let _turn = TURN.lock().unwrap();
    if stack.project.lock().unwrap()["ca_bundle"].is_null() {
        stack.set_secret("hosts", HOSTS_TOKEN);
        stack.amend(json!({
            "ca_bundle": hosts.folder.join("ca.pem"),
            "connectors": {"hosts": {"url": hosts.url(""), "token": "<+secrets.getValue('hosts')>"}},
            "engines": {
                "terraform": {"mirror": hosts.url("private/terraform"), "connector": "hosts"},
                "opentofu": {"mirror": hosts.url("public/opentofu")},
                "terragrunt": {"mirror": hosts.url("public/terragrunt")},
            },
        }));
    }
    hosts
}

/// Zips what `folder` holds.
pub fn zip(folder: &Path, archive: &Path) {
    let script = "import shutil, sys; shutil.move(shutil.make_archive(sys.argv[2], 'zip', sys.argv[1]), sys.argv[2])";
    fs::create_dir_all(archive.parent().unwrap()).unwrap();
    assert!(
        Command::new("python3")
            .args(["-c", script])
            .args([folder, archive])
            .status()
            .unwrap()
            .success()
    );
}

pub fn checksum(file: &Path) -> String {
    Digest::hex(&plangate_seal::digest_file(file).unwrap())
}

impl Hosts {
    pub fn url(&self, path: &str) -> String {
        format!("https://{}/{path}", self.server.host)
    }

    pub fn put(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let file = self.folder.join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, content).unwrap();
        file
    }

    /// How often a path that ends so was asked for.
    pub fn requests(&self, ending: &str) -> usize {
        fs::read_to_string(self.folder.join("requests"))
            .unwrap()
            .lines()
            .filter(|path| path.ends_with(ending))
            .count()
    }

    /// Publishes the real Terragrunt as its makers do.
    pub fn release_terragrunt(&self) {
        static DONE: std::sync::Once = std::sync::Once::new();
        DONE.call_once(|| {
            let version = pinned_version("terragrunt");
            let program = install("terragrunt", &version).join("bin/terragrunt");
            let sums = self.put(
                &format!("public/terragrunt/v{version}/SHA256SUMS"),
                format!("{}  terragrunt_linux_amd64\n", checksum(&program)),
            );
            fs::hard_link(program, sums.with_file_name("terragrunt_linux_amd64")).unwrap();
        });
    }

    /// Publishes a real engine, such as `terraform@1.5.7`, as its makers do. Returns the program.
    pub fn release(&self, engine: &str) -> PathBuf {
        static DONE: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
        let (name, version) = engine.split_once('@').unwrap();
        let publish = || {
            let (program, folder) = match name {
                "opentofu" => ("tofu", format!("public/opentofu/v{version}")),
                _ => (name, format!("private/terraform/{version}")),
            };
            let (prefix, file) = (
                install(name, version),
                format!("{program}_{version}_linux_amd64.zip"),
            );
            if !prefix.join(&file).exists() {
                zip(&prefix.join("bin"), &prefix.join(&file));
            }
            let other = format!("{}  {program}_{version}_darwin_arm64.zip", "0".repeat(64));
            self.put(
                &format!("{folder}/{program}_{version}_SHA256SUMS"),
                format!("{other}\n{}  {file}\n", checksum(&prefix.join(&file))),
            );
            fs::hard_link(prefix.join(&file), self.folder.join(folder).join(file)).unwrap();
            prefix.join("bin").join(program)
        };
        DONE.lock()
            .unwrap()
            .entry(engine.to_owned())
            .or_insert_with(publish)
            .clone()
    }
}
