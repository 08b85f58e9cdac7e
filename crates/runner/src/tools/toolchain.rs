//! Fetches pinned archives from the bucket, and keeps them while the runner is warm.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use plangate_base::{Code, Digest, Failure};
use plangate_spec::{
    layout,
    toolchain::{Package, Tools},
};
use plangate_store::Objects;

use super::ranges::Origin;
use crate::{
    sandbox::{Environment, Folders, bash},
    session::job::Job,
};

/// Of providers that are fetched.
const AT_ONCE: usize = 4;

/// Where Go, git, the AWS SDKs, curl, Python and Node look for certificates.
const TRUST: [&str; 6] = [
    "SSL_CERT_FILE",
    "GIT_SSL_CAINFO",
    "AWS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
];

/// Unpacks an archive that an admin pushed. It fails unless that has `digest`.
pub async fn unpack(objects: &Objects, digest: &Digest, into: &Path) -> Result<()> {
    let origin = Origin::Key(objects.clone(), layout::tool(digest));
    origin.unpack(Some(digest), into).await
}

/// The cache's folder of this name. `fill` is given a file for its own use, and the folder to make.
pub async fn cached(
    folders: &Folders,
    name: &str,
    fill: impl AsyncFnOnce(&Path, &Path) -> Result<()>,
) -> Result<PathBuf> {
    let staging = folders.private(name);
    folders
        .cache
        .get(name, &staging, async || {
            fill(&staging.with_extension("download"), &staging).await
        })
        .await
}

/// The folder of an archive that an admin pushed.
async fn fetch(objects: &Objects, folders: &Folders, digest: &Digest) -> Result<PathBuf> {
    cached(folders, &digest.hex(), async |_, into| {
        unpack(objects, digest, into).await
    })
    .await
}

/// The folder that holds the package's programs.
async fn fetch_package(objects: &Objects, folders: &Folders, package: &Package) -> Result<PathBuf> {
    let origin = Origin::Key(objects.clone(), layout::download(&package.digest));
    keep_package(folders, package, async |file| {
        origin.save(&package.digest, file).await
    })
    .await
}

/// In the cache.
fn name_of(Package { name, digest, bin }: &Package) -> String {
    Digest::of(format!("{digest} {name} {bin}")).hex()
}

/// As [`fetch_package`], with a way of its own to `download` it.
pub async fn keep_package(
    folders: &Folders,
    package: &Package,
    download: impl AsyncFnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let Package { name, bin, .. } = package;
    let unusable = |cause: &dyn std::fmt::Display| {
        Failure::new(
            Code::ToolchainMissing,
            format!("`{name}` cannot be installed: {cause}"),
            "check its `url` and `bin` in the project file",
        )
    };
    let fill = async |scratch: &Path, into: &Path| {
        download(scratch).await?;
        match plangate_seal::foreign::unpack(scratch, into).map_err(|error| unusable(&error))? {
            true => fs::remove_file(scratch)?,
            false => fs::rename(scratch, into.join(name))?,
        }
        // A download, and a zip that was made on Windows, have no modes.
        for entry in fs::read_dir(into.join(bin))
            .map_err(|_| unusable(&format!("it has no folder `{bin}`")))?
        {
            fs::set_permissions(entry?.path(), Permissions::from_mode(0o755))?;
        }
        Ok(())
    };
    Ok(cached(folders, &name_of(package), fill).await?.join(bin))
}

pub struct Installed {
    pub engine: PathBuf,
    pub git: PathBuf,
    /// Finds both and the job's tools, lets git find its own parts, and trusts the project's certificates.
    pub environment: Environment,
}

/// The engine as its makers have published it, unless it is one that an admin pushed.
fn released_engine(tools: &Tools) -> Option<Package> {
    tools.released.then(|| Package {
        name: tools.engine_name.program().to_owned(),
        digest: tools.engine,
        bin: String::new(),
    })
}

/// Puts the engine and the job's tools where [`locate`] says that they are.
pub async fn fetch_programs(
    job: &Job,
    folders: &Folders,
    tools: &Tools,
    with_git: bool,
) -> Result<()> {
    let objects = &job.objects;
    let engine = async {
        match released_engine(tools) {
            Some(package) => fetch_package(objects, folders, &package).await,
            None => fetch(objects, folders, &tools.engine).await,
        }
    };
    let packages = async {
        for package in &tools.packages {
            fetch_package(objects, folders, package).await?;
        }
        Ok(())
    };
    let git = async {
        if with_git {
            fetch(objects, folders, &tools.git).await?;
        }
        Ok(())
    };
    tokio::try_join!(engine, packages, git).map(drop)
}

/// Where the job's programs are, once they have been fetched. With a `ca_bundle`, git's archive must be there already.
pub fn locate(job: &Job, folders: &Folders, tools: &Tools) -> Result<Installed> {
    let cache = &folders.cache;
    let programs_of = |package: &Package| cache.place_of(&name_of(package)).join(&package.bin);
    let engine = match released_engine(tools) {
        Some(package) => programs_of(&package),
        None => cache.place_of(&tools.engine.hex()).join("bin"),
    };
    let path = tools
        .packages
        .iter()
        .map(programs_of)
        .chain([engine.clone()]);
    let git = cache.place_of(&tools.git.hex());
    Ok(Installed {
        engine: engine.join(tools.engine_name.program()),
        git: git.join("bin/git"),
        environment: environment(
            folders,
            path.collect(),
            &git,
            &job.assignment.network.ca_bundle,
        )?,
    })
}

/// `path` has the folders of the tools, and `git` is that of git's archive.
pub fn environment(
    folders: &Folders,
    mut path: Vec<PathBuf>,
    git: &Path,
    ca_bundle: &str,
) -> Result<Environment> {
    path.push(git.join("bin"));
    let mut environment = folders.environment(&path, &git.join("utilities"));
    bash::offer_process_substitution(folders, &mut environment)?;
    environment.set("GIT_EXEC_PATH", git.join("libexec/git-core").display());
    environment.set(
        "GIT_TEMPLATE_DIR",
        git.join("share/git-core/templates").display(),
    );
    environment.set("GIT_CONFIG_NOSYSTEM", "1");
    environment.set("GIT_TERMINAL_PROMPT", "0");
    let usual = git.join("ssl/cacert.pem");
    let for_git = environment.0.entry("GIT_SSL_CAINFO".to_owned());
    for_git.or_insert(usual.display().to_string());
    if !ca_bundle.is_empty() {
        trust(folders, &mut environment, &usual, ca_bundle)?;
    }
    Ok(environment)
}

/// Has every program trust the project's `ca_bundle`, beside the `usual` authorities and those that the host passes on.
fn trust(
    folders: &Folders,
    environment: &mut Environment,
    usual: &Path,
    ca_bundle: &str,
) -> Result<()> {
    let of_the_host = TRUST.iter().filter_map(|name| environment.take(name));
    let files: BTreeSet<PathBuf> = of_the_host
        .map(PathBuf::from)
        .chain([usual.to_owned()])
        .collect();
    let mut all = ca_bundle.to_owned();
    for file in files {
        all += "\n";
        all += &fs::read_to_string(&file).with_context(|| format!("reading {}", file.display()))?;
    }
    let file = folders.private("ca.pem");
    fs::write(&file, all)?;
    for name in TRUST {
        environment.set(name, file.display());
    }
    Ok(())
}

/// Links into `mirror` each provider of the toolchain whose path there is `wanted`. Returns how many were new.
pub async fn link_providers(
    objects: &Objects,
    folders: &Folders,
    tools: &Tools,
    mirror: &Path,
    wanted: impl Fn(&str) -> bool,
) -> Result<usize> {
    let is_missing = |path: &str| wanted(path) && !mirror.join(path).exists();
    let providers = tools.providers.iter();
    let missing: Vec<(&String, &Digest)> = providers.filter(|(path, _)| is_missing(path)).collect();
    // One archive may serve under two registries.
    let digests: BTreeSet<&Digest> = missing.iter().map(|(_, digest)| *digest).collect();
    let mut archives = BTreeMap::new();
    for some in Vec::from_iter(digests).chunks(AT_ONCE) {
        let fetches: Vec<_> = (some.iter())
            .map(|digest| fetch(objects, folders, digest))
            .collect();
        archives.extend(some.iter().copied().zip(try_join_all(fetches).await?));
    }
    for (path, digest) in &missing {
        let link = mirror.join(path);
        let name = link.file_name().context("a provider's path is empty")?;
        let provider = archives[digest].join(name);
        fs::create_dir_all(link.parent().unwrap_or(mirror))?;
        // The engine follows a link to a folder in a mirror, but passes over a link to a zip.
        if provider.is_dir() {
            symlink(provider, link)?
        } else {
            fs::hard_link(provider, link)?
        }
    }
    Ok(missing.len())
}

/// The provider's type in a mirror path, which is `HOST/NAMESPACE/TYPE/...`.
pub fn provider_type(path: &str) -> &str {
    path.split('/').nth(2).unwrap_or_default()
}
