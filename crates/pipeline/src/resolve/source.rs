//! Where a provisioner's files come from.

use plangate_base::{
    Digest,
    ids::{is_name, is_ref_name},
    urls::{is_relative, is_secure},
};
use plangate_spec::{Archive, GitReference, Source};

use super::scope::Scope;
use crate::{definition::join, git_host::check_git_url, syntax, yaml::Place};

type Validity = Result<(), (&'static str, &'static str)>;

struct Reader<'a> {
    source: &'a syntax::Source,
    place: &'a Place,
    scope: &'a Scope<'a>,
    connector: Option<String>,
}

/// The source, and the folder in it.
pub fn read(source: &syntax::Source, place: &Place, scope: &Scope<'_>) -> Option<(Source, String)> {
    let folder = scope.text(
        &place.at("folder"),
        source.folder.as_deref().unwrap_or_default(),
    )?;
    let connector = match &source.connector {
        Some(name) => Some(scope.text(&place.at("connector"), name)?),
        None => None,
    };
    let reader = Reader {
        source,
        place,
        scope,
        connector,
    };
    let (kind, found) = match (&source.path, &source.git, &source.s3, &source.url) {
        (Some(path), None, None, None) => ("path", reader.upload(path)),
        (None, Some(url), None, None) => {
            ("git", reader.git(url).map(|found| (found, String::new())))
        }
        (None, None, Some(url), None) => ("s3", reader.s3(url).map(|found| (found, String::new()))),
        (None, None, None, Some(url)) => {
            ("url", reader.url(url).map(|found| (found, String::new())))
        }
        _ => {
            let message = "a source needs exactly one of `path`, `git`, `s3` and `url`";
            scope.fault(
                place,
                message,
                "write {path: ./dir} or {git: URL, branch: main}",
            );
            return None;
        }
    };
    let keys: [(&str, &Option<String>, &[&str]); 7] = [
        ("branch", &source.branch, &["git"]),
        ("tag", &source.tag, &["git"]),
        ("commit", &source.commit, &["git"]),
        ("commit_or_tag", &source.commit_or_tag, &["git"]),
        ("connector", &source.connector, &["git", "s3", "url"]),
        ("sha256", &source.sha256, &["url", "s3"]),
        ("region", &source.region, &["s3"]),
    ];
    for (key, _, kinds) in keys
        .iter()
        .filter(|(_, given, kinds)| given.is_some() && !kinds.contains(&kind))
    {
        let hint = format!("remove it, or use `{}:`", kinds[0]);
        scope.fault(
            &place.at(key),
            format!("`{key}` has no meaning on a `{kind}` source"),
            hint,
        );
    }
    let (found, root) = found?;
    let folder = join(&root, &folder).filter(|_| !folder.split('/').any(|segment| segment == ".."));
    if folder.is_none() {
        scope.fault(
            &place.at("folder"),
            "`folder` must stay inside the source",
            "remove the `..`",
        );
    }
    Some((found, folder.unwrap_or_default()))
}

impl Reader<'_> {
    fn checked(&self, key: &str, text: &str, check: impl Fn(&str) -> Validity) -> Option<String> {
        let place = self.place.at(key);
        let text = self.scope.text(&place, text)?;
        check(&text)
            .map_err(|(message, hint)| self.scope.fault(&place, message, hint))
            .ok()
            .map(|()| text)
    }

    /// `check` is for a whole URL. What is under a connector's is checked against that.
    fn address(&self, key: &str, url: &str, check: impl Fn(&str) -> Validity) -> Option<String> {
        self.checked(key, url, |url| {
            let host = url
                .split_once("://")
                .and_then(|(_, rest)| rest.split('/').next());
            if host
                .and_then(|host| host.rsplit_once('@'))
                .is_some_and(|(user, _)| user.contains(':'))
            {
                return Err((
                    "the URL holds a password",
                    "use a `connector`: the URL is stored and shown with every run",
                ));
            }
            if self.connector.is_some() && is_relative(url) && !url.is_empty() {
                Ok(())
            } else {
                check(url)
            }
        })
    }

    fn upload(&self, path: &str) -> Option<(Source, String)> {
        let place = self.place.at("path");
        if path.contains("<+") {
            let hint = "it is uploaded at registration; put the part that varies in `folder`";
            self.scope
                .fault(&place, "`path` cannot hold an expression", hint);
            return None;
        }
        let upload = (self.scope.files.locate)(path);
        if upload.is_none() {
            self.scope.fault(
                &place,
                format!("there is no folder `{path}`"),
                "`path` is relative to the pipeline file",
            );
        }
        upload
    }

    fn git(&self, url: &str) -> Option<Source> {
        let url = self.address("git", url, check_git_url);
        let syntax::Source {
            branch,
            tag,
            commit,
            commit_or_tag,
            ..
        } = self.source;
        let reference = match (branch, tag, commit, commit_or_tag) {
            (None, None, None, None) => GitReference::DefaultBranch,
            (Some(branch), None, None, None) => {
                GitReference::Branch(self.checked("branch", branch, check_name)?)
            }
            (None, Some(tag), None, None) => {
                GitReference::Tag(self.checked("tag", tag, check_name)?)
            }
            (None, None, Some(commit), None) => {
                GitReference::Commit(self.checked("commit", commit, check_commit)?.to_lowercase())
            }
            (None, None, None, Some(either)) => {
                match self.checked("commit_or_tag", either, check_name)? {
                    commit if check_commit(&commit).is_ok() => {
                        GitReference::Commit(commit.to_lowercase())
                    }
                    tag => GitReference::Tag(tag),
                }
            }
            _ => {
                let message =
                    "a git source takes only one of `branch`, `tag`, `commit` and `commit_or_tag`";
                self.scope.fault(self.place, message, "keep one of them");
                return None;
            }
        };
        Some(Source::Git {
            url: url?,
            reference,
            connector: self.connector.clone(),
        })
    }

    fn archive(&self, url: Option<String>) -> Option<Archive> {
        let wrong = (
            "this is not a SHA-256 checksum",
            "give the 64 digits that `sha256sum` prints",
        );
        let sha256 = match &self.source.sha256 {
            Some(_) if url.as_ref().is_some_and(|url| url.ends_with('/')) => {
                self.scope.fault(
                    &self.place.at("sha256"),
                    "a folder has no checksum",
                    "name an archive",
                );
                None
            }
            Some(text) => Digest::from_hex(&self.checked("sha256", text, |text| {
                Digest::from_hex(text).map(drop).ok_or(wrong)
            })?),
            None => None,
        };
        Some(Archive {
            url: url?,
            connector: self.connector.clone(),
            sha256,
        })
    }

    fn s3(&self, url: &str) -> Option<Source> {
        let url = self.address("s3", url, |url| {
            match url
                .strip_prefix("s3://")
                .and_then(|rest| rest.split_once('/'))
            {
                Some((bucket, _)) if is_name(&bucket.replace('.', "")) => Ok(()),
                _ => Err((
                    "this is not an S3 URL",
                    "write s3://BUCKET/ARCHIVE.zip, or s3://BUCKET/FOLDER/",
                )),
            }
        });
        let is_region = |text: &str| {
            is_name(text)
                .then_some(())
                .ok_or(("this is not a region", "write it like eu-west-1"))
        };
        let region = self
            .source
            .region
            .as_ref()
            .and_then(|region| self.checked("region", region, is_region));
        Some(Source::S3 {
            archive: self.archive(url)?,
            region,
        })
    }

    fn url(&self, url: &str) -> Option<Source> {
        let url = self.address("url", url, |url| {
            let checked = self.source.sha256.is_some() && url.starts_with("http://");
            let hint = "use https://, or give its `sha256` with http://";
            (is_secure(url) || checked)
                .then_some(())
                .ok_or(("this is not a URL that can be trusted", hint))
        });
        Some(Source::Url(self.archive(url)?))
    }
}

fn check_name(name: &str) -> Validity {
    if !is_ref_name(name) {
        return Err((
            "git does not allow this name for a branch or tag",
            "leave out spaces, `..` and any of ~^:?*[\\",
        ));
    }
    Ok(())
}

fn check_commit(commit: &str) -> Validity {
    if (7..=40).contains(&commit.len()) && commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(());
    }
    Err((
        "this is not a commit id",
        "give 7 to 40 hex digits, or use `branch` or `tag`",
    ))
}
