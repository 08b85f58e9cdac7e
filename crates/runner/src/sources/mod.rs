//! Brings a source's files to the runner.

mod git;
mod keys;
mod s3;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use plangate_base::{Code, Failure};
use plangate_seal::foreign::{self, MOST_BYTES};
use plangate_spec::{Archive, Source, layout};

use crate::{
    download::{self, Absent, Download},
    sandbox::Folders,
    session::job::Job,
    tools::{ranges::Origin, toolchain::Installed},
};

pub use self::{git::Git, keys::GitKeys};
pub struct Fetcher<'a> {
    pub job: &'a Job,
    pub folders: &'a Folders,
    pub installed: &'a Installed,
}

#[derive(Default)]
pub struct Fetched {
    pub commit: Option<String>,
    /// The folders of submodules that could not be fetched, with why.
    pub missing: Vec<(PathBuf, String)>,
}

/// How much of a source is needed.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    /// All of it, at the run's own ref if it has one.
    Whole(Option<&'a str>),
    /// With none, the source is one file, and is saved as [`ONLY_FILE`]. Those that it lacks are left out.
    Files(&'a [String]),
}

pub const ONLY_FILE: &str = "file";

impl Fetcher<'_> {
    pub async fn fetch(&self, source: &Source, part: Part<'_>, into: &Path) -> Result<Fetched> {
        let (job, scratch) = (self.job, self.folders.private("incoming"));
        let network = &job.assignment.network;
        fs::create_dir_all(into)?;
        let Archive {
            url,
            connector,
            sha256,
        } = match source {
            Source::Upload(digest) => {
                let origin = Origin::Key(job.objects.clone(), layout::source(digest));
                origin.unpack(Some(digest), into).await?;
                return Ok(Fetched::default());
            }
            Source::Git {
                url,
                reference,
                connector,
            } => {
                let (url, _) = network.locate(url, connector.as_deref())?;
                let wanted = if let Part::Whole(wanted) = part {
                    wanted
                } else {
                    None
                };
                return git::check_out(job, self.installed, into, &url, reference, wanted).await;
            }
            Source::S3 { archive, .. } | Source::Url(archive) => archive,
        };
        let (url, connection) = network.locate(url, connector.as_deref())?;
        let work = async {
            let digest = if let Source::S3 { region, .. } = source {
                let bucket = s3::Bucket::open(job, &url, connection, region.as_deref()).await?;
                if url.ends_with('/') {
                    return bucket.copy_folder(part, into).await;
                }
                bucket.copy_object(&scratch).await?;
                download::verify(&scratch, *sha256)?
            } else {
                let download = Download {
                    url: &url,
                    connection,
                    most_bytes: MOST_BYTES,
                    sha256: *sha256,
                };
                download
                    .save(&download::client(&network.ca_bundle)?.build()?, &scratch)
                    .await?
            };
            job.log.line(&format!("Fetched {url}, which is {digest}"));
            if let Part::Files([]) = part {
                return only_file(&scratch, into);
            }
            ensure!(
                foreign::unpack(&scratch, into)?,
                "it is not a zip, or a tar that is plain or under gzip or zstd"
            );
            Ok(fs::remove_file(&scratch)?)
        };
        match job.supervisor.unless_stopped(work).await? {
            Err(error) if !(error.is::<Absent>() && matches!(part, Part::Files([]))) => {
                let hint = "check the URL, the connector and the archive, and that the runner can reach the host";
                Err(Failure::new(
                    Code::SourceFailed,
                    format!("{url} cannot be used: {error:#}"),
                    hint,
                )
                .into())
            }
            _ => Ok(Fetched::default()),
        }
    }
}

/// Saves `download`, or the one file in it if it is an archive.
fn only_file(download: &Path, into: &Path) -> Result<()> {
    let mut file = download.to_owned();
    if foreign::unpack(download, into)? {
        let mut files = walkdir::WalkDir::new(into)
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_type().is_file());
        let (Some(only), None) = (files.next(), files.next()) else {
            anyhow::bail!("it is an archive of several files, so `paths` must name them")
        };
        file = only.into_path();
    }
    Ok(fs::rename(file, into.join(ONLY_FILE))?)
}
