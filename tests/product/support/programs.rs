//! The programs that tests need. Each is fetched once, with no root, and kept in the target folder.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use super::folders::shared_folder;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_plangate");
/// The checkout.
pub const TOP: &str = env!("CARGO_MANIFEST_DIR");

/// Those that take the place of the machine's own, by the package of conda-forge that has them.
const PACKAGES: [(&[&str], &str, &str); 5] = [
    (&["git"], "git", "2.56.0"),
    (&["curl"], "curl", "8.23.0"),
    (&["gpg", "gpgconf"], "gnupg", "2.5.18"),
    (&["tar"], "tar", "1.35"),
    (&["node", "npm"], "nodejs", "24"),
];

const INSTALL: &str = "
import asyncio, os, sys, rattler
async def main(prefix, cache, *specs):
    gateway = rattler.Gateway(cache_dir=cache + '/index')
    records = await rattler.solve(['conda-forge'], specs, gateway=gateway, virtual_packages=rattler.VirtualPackage.detect())
    # A provider asks for an engine, which tests choose for themselves.
    wanted = [one for one in records if one.name.normalized != 'terraform' or specs[0].startswith('terraform ')]
    await rattler.install(wanted, prefix, cache_dir=cache, show_progress=False)
asyncio.run(main(*sys.argv[1:]))
# rattler's threads can crash the interpreter while it shuts down.
os._exit(0)
";

/// What is installed there is kept from one test run to the next.
pub fn home_named(name: &str) -> PathBuf {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(&home).unwrap();
    home
}

pub fn home() -> PathBuf {
    home_named("home")
}

/// The launcher's, which has the emulator and the package fetcher.
pub fn python() -> &'static Path {
    static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| {
        // It installs the launcher first, whether or not there is a stack to tell of.
        let mut command = Command::new(PROGRAM);
        command.args(["local", "env"]).env("PLANGATE_HOME", home());
        let said = command.output().unwrap().stderr;
        let cached = fs::read_dir(home().join("cache")).unwrap().flatten();
        let newest = cached
            .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"python-"))
            .map(|entry| entry.path())
            .filter(|folder| folder.join(".complete").exists())
            .max_by_key(|folder| folder.metadata().unwrap().modified().unwrap());
        let folder = newest.unwrap_or_else(|| panic!("{}", String::from_utf8_lossy(&said)));
        folder.join("bin/python")
    });
    &PYTHON
}

/// The folder `name` of the home, which `fill` has made.
fn once(name: &str, fill: impl FnOnce(&Path) -> Command) -> PathBuf {
    let folder = home().join(name);
    fs::create_dir_all(&folder).unwrap();
    let turn = File::create(folder.join(".lock")).unwrap();
    turn.lock().unwrap();
    if !folder.join(".complete").exists() {
        assert!(
            fill(&folder).status().unwrap().success(),
            "{name} could not be fetched"
        );
        fs::write(folder.join(".complete"), "").unwrap();
    }
    folder
}

/// Installs a package of conda-forge with the libraries that it needs, and returns its prefix.
pub fn install(package: &str, version: &str) -> PathBuf {
    install_with(package, version, &[])
}

/// The same with `more` packages, which it needs and does not ask for.
pub fn install_with(package: &str, version: &str, more: &[&str]) -> PathBuf {
    let downloads = tempfile::tempdir_in(home()).unwrap();
    once(&format!("packages/{package}-{version}"), |prefix| {
        let mut command = Command::new(python());
        command
            .args(["-c", INSTALL])
            .args([prefix, downloads.path()]);
        command.arg(format!("{package} ={version}")).args(more);
        command
    })
}

pub fn program(name: &str) -> PathBuf {
    let (_, package, version) = PACKAGES
        .iter()
        .find(|(names, ..)| names.contains(&name))
        .unwrap();
    install(package, version).join("bin").join(name)
}

/// The machine's PATH, with the folder of this program before it.
pub fn path_with(name: &str) -> OsString {
    let (folder, usual) = (
        program(name).with_file_name(""),
        env::var_os("PATH").unwrap(),
    );
    env::join_paths([folder].into_iter().chain(env::split_paths(&usual))).unwrap()
}

/// Returns its prefix.
pub fn npm_package(package: &str) -> PathBuf {
    once(&format!("cache/{}", package.replace('/', "-")), |prefix| {
        let mut npm = Command::new(program("npm"));
        npm.args([
            "install",
            "--silent",
            "--ignore-scripts",
            package,
            "--prefix",
        ])
        .arg(prefix);
        npm.env("PATH", path_with("node"));
        npm
    })
}

/// A file with one authority's certificate. Reading all those of the machine is half the work of a short command.
pub fn one_certificate() -> &'static Path {
    static FILE: LazyLock<PathBuf> = LazyLock::new(|| {
        let all = program("curl").with_file_name("../ssl/cacert.pem");
        let (all, end) = (
            fs::read_to_string(all).unwrap(),
            "-----END CERTIFICATE-----\n",
        );
        let file = shared_folder().join("authority.pem");
        fs::write(&file, all.split_inclusive(end).next().unwrap()).unwrap();
        file
    });
    &FILE
}

/// The installed binary of one of the demo's providers.
pub fn provider(name: &str) -> PathBuf {
    installed(&format!("terraform-provider-{name}_v"))
}

/// A file of the toolchain, by how its name starts. It is there once a deployment has been started.
pub fn installed(start: &str) -> PathBuf {
    let folders = fs::read_dir(home().join("cache"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let files = folders
        .filter(|folder| folder.join("opentofu").exists())
        .flat_map(walkdir::WalkDir::new)
        .flatten();
    let mut paths = files.map(walkdir::DirEntry::into_path);
    paths
        .find(|path| {
            path.file_name()
                .unwrap()
                .to_string_lossy()
                .starts_with(start)
        })
        .unwrap()
}
