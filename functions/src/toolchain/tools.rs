//! The programs of a job. An engine or a tool that the bucket lacks is fetched here, and not by a runner, since
//! nothing that runs users' code may write what other provisioners run.

use anyhow::{Context, Result};
use plangate_base::{Code, Digest, Failure, utf8};
use plangate_pipeline::project::Releases;
use plangate_runner::download::{self, Download};
use plangate_spec::{
    engine::{Choice, Release, ReleaseUrls, checksum},
    layout, terragrunt,
    toolchain::{Package, Toolchain, Tools, not_pushed},
};

use super::openpgp;
use crate::control::{Configured, Control};

/// It has to fit on the function's disk.
const MOST_BYTES: u64 = 480 << 20;

struct ToolFetcher<'a> {
    control: &'a Control,
    configured: &'a Configured,
    toolchain: &'a Toolchain,
}

/// One version of a program, where its makers publish it.
struct Published<'a> {
    name: String,
    version: &'a str,
    /// Its name in the list of checksums.
    file: String,
    urls: ReleaseUrls,
    makers_key: Option<&'a str>,
    releases: &'a Releases,
}

impl Control {
    pub async fn terragrunt(&self, configured: &Configured) -> Result<Package> {
        ToolFetcher {
            control: self,
            configured,
            toolchain: &Toolchain::default(),
        }
        .terragrunt()
        .await
    }
    pub async fn tools(&self, engine: &Choice, names: &[String]) -> Result<Tools> {
        let (toolchain, configured) =
            tokio::try_join!(self.records.get_or(Toolchain::default()), self.configured())?;
        let (fetcher, git) = (
            ToolFetcher {
                control: self,
                configured: &configured,
                toolchain: &toolchain,
            },
            toolchain.git.ok_or_else(not_pushed)?,
        );
        let release = fetcher.choose(engine)?;
        let (engine, released) = match toolchain.pushed(&release) {
            Some(pushed) => (pushed, false),
            None => (fetcher.engine(&release).await?, true),
        };
        let mut packages = Vec::new();
        for name in names {
            packages.extend(fetcher.package(name, &release).await?);
        }
        let Release {
            name: engine_name,
            version: engine_version,
        } = release;
        Ok(Tools {
            engine_name,
            engine_version,
            engine,
            released,
            git,
            providers: toolchain.providers.clone(),
            packages,
        })
    }
}

impl ToolFetcher<'_> {
    fn choose(&self, Choice { name, version }: &Choice) -> Result<Release, Failure> {
        let configured = self.configured.project.engines.of(*name).default.as_deref();
        let version = version
            .as_deref()
            .or(configured)
            .or(self.toolchain.default_version(*name));
        Ok(Release {
            name: *name,
            version: version.ok_or_else(not_pushed)?.to_owned(),
        })
    }

    /// `None` for the job's own engine, which is there anyway.
    async fn package(&self, name: &str, own: &Release) -> Result<Option<Package>> {
        if let Ok(choice) = name.parse::<Choice>() {
            let release = self.choose(&choice)?;
            if release == *own || choice.version.is_none() && choice.name == own.name {
                return Ok(None);
            }
            let name = release.name.program().to_owned();
            return Ok(Some(Package {
                name,
                digest: self.engine(&release).await?,
                bin: String::new(),
            }));
        }
        Ok(Some(if name == terragrunt::NAME {
            self.terragrunt().await?
        } else {
            self.declared(name).await?
        }))
    }

    async fn declared(&self, name: &str) -> Result<Package> {
        let tool = self.configured.project.tool(name)?;
        let digest = Digest::from_hex(&tool.sha256).context("the project file was not checked")?;
        self.keep(name, &tool.url, tool.connector.as_deref(), digest)
            .await?;
        Ok(Package {
            name: name.to_owned(),
            digest,
            bin: tool.bin.clone(),
        })
    }

    /// An entry under `tools` goes over its makers' release.
    async fn terragrunt(&self) -> Result<Package> {
        let (project, name) = (&self.configured.project, terragrunt::NAME.to_owned());
        if project.tools.contains_key(&name) {
            return self.declared(&name).await;
        }
        let releases = &project.engines.terragrunt;
        let pinned = plangate_spec::toolchain::pinned_version(terragrunt::NAME);
        let version = releases.default.as_deref().unwrap_or(&pinned);
        let urls = terragrunt::urls(version, releases.mirror.as_deref());
        let digest = self
            .published(Published {
                name: name.clone(),
                version,
                file: terragrunt::ASSET.to_owned(),
                urls,
                makers_key: None,
                releases,
            })
            .await?;
        Ok(Package {
            name,
            digest,
            bin: String::new(),
        })
    }

    async fn engine(&self, release: &Release) -> Result<Digest> {
        release.check()?;
        let releases = self.configured.project.engines.of(release.name);
        let urls = release.urls(releases.mirror.as_deref());
        self.published(Published {
            name: release.name.to_string(),
            version: &release.version,
            file: release.archive(),
            urls,
            makers_key: Some(release.name.signing_key()),
            releases,
        })
        .await
    }

    /// A version keeps the checksum that it first had, unless the project file gives another.
    async fn published(&self, published: Published<'_>) -> Result<Digest> {
        let Published {
            name,
            version,
            urls,
            releases,
            ..
        } = &published;
        let (objects, record) = (&self.control.objects, layout::release(name, version));
        let (name, connector) = (format!("{name}@{version}"), releases.connector.as_deref());
        if let Some(pinned) = releases
            .checksums
            .get(*version)
            .and_then(|text| Digest::from_hex(text))
        {
            return self
                .keep(&name, &urls.file, connector, pinned)
                .await
                .map(|()| pinned);
        }
        if !objects.exists(&record).await? {
            let digest = self.listed_checksum(&name, &published).await?;
            self.keep(&name, &urls.file, connector, digest).await?;
            objects
                .put_new(&record, plangate_store::encode(&digest)?.into_bytes())
                .await?;
        }
        objects.get_document(&record).await
    }

    /// `name` has the version in it.
    async fn listed_checksum(&self, name: &str, published: &Published<'_>) -> Result<Digest> {
        let Published {
            file,
            urls,
            makers_key,
            releases,
            ..
        } = published;
        let read = async |url: &str| -> Result<Vec<u8>> {
            let fetched = self.fetch(name, url, releases.connector.as_deref(), None);
            Ok(std::fs::read(fetched.await?)?)
        };
        let list = read(&urls.checksums).await?;
        if let Some(key) = releases.signing_key(*makers_key) {
            openpgp::verify(&list, &read(&urls.signature).await?, key).map_err(|cause| {
                Failure::new(
                    Code::ToolchainMissing,
                    format!("{name} is not used, since the signature {} does not hold: {cause:#}", urls.signature),
                    "if its key has changed, an admin gives the new one as `signed_by` under `engines`, or pins the checksum there",
                )
            })?;
        }
        let lacks_build = || {
            unavailable(
                name,
                &urls.checksums,
                "it lists no build for Linux on x86-64",
            )
        };
        let list = utf8::decode("it", &list)
            .map_err(|error| unavailable(name, &urls.checksums, &error.to_string()))?;
        Ok(checksum(list, file).ok_or_else(lacks_build)?)
    }

    /// Sees that the bucket has the file with this digest.
    async fn keep(
        &self,
        name: &str,
        url: &str,
        connector: Option<&str>,
        digest: Digest,
    ) -> Result<()> {
        let (objects, key) = (&self.control.objects, layout::download(&digest));
        if !objects.exists(&key).await? {
            objects
                .upload(
                    &key,
                    self.fetch(name, url, connector, Some(digest)).await?.path(),
                )
                .await?;
        }
        Ok(())
    }

    async fn fetch(
        &self,
        name: &str,
        url: &str,
        connector: Option<&str>,
        sha256: Option<Digest>,
    ) -> Result<tempfile::NamedTempFile> {
        let connection = match connector {
            Some(name) => Some(
                self.control
                    .connection(self.configured.project.connector(name)?)
                    .await?,
            ),
            None => None,
        };
        let url = match &connection {
            Some(connection) => plangate_base::urls::within(&connection.url, url)?,
            None => url.to_owned(),
        };
        let client = download::client(&self.configured.configuration.ca_bundle)?.build()?;
        let file = tempfile::NamedTempFile::new()?;
        let download = Download {
            url: &url,
            connection: connection.as_ref(),
            most_bytes: MOST_BYTES,
            sha256,
        };
        download
            .save(&client, file.path())
            .await
            .map_err(|error| unavailable(name, &url, &format!("{error:#}")))?;
        Ok(file)
    }
}

fn unavailable(name: &str, url: &str, cause: &str) -> Failure {
    Failure::new(
        Code::ToolchainMissing,
        format!("{name} cannot be fetched from {url}: {cause}"),
        "check the version, or the entry under `tools` or `engines` in the project file",
    )
}
