//! Where a provisioner's files come from.

use super::scope::Scope;
use crate::{
    pipeline,
    spec::{GitReference, Source},
    yaml::Place,
};

/// The source, and the root module's folder in it.
pub fn read(source: &pipeline::Source, place: &Place, scope: &Scope<'_>) -> Option<(Source, String)> {
    let folder = scope.text(&place.at("folder"), source.folder.as_deref().unwrap_or_default())?;
    let (found, root) = match (&source.path, &source.git) {
        (Some(path), None) => upload(source, path, place, scope)?,
        (None, Some(url)) => (git(source, url, place, scope)?, String::new()),
        _ => {
            scope.fault(
                place,
                "a source needs exactly one of `path` and `git`",
                "write {path: ./dir} or {git: URL, branch: main}",
            );
            return None;
        }
    };
    let segments: Vec<&str> =
        root.split('/').chain(folder.split('/')).filter(|segment| !["", "."].contains(segment)).collect();
    if segments.contains(&"..") || folder.contains('\0') {
        scope.fault(&place.at("folder"), "`folder` must stay inside the source", "remove the `..`");
    }
    Some((found, segments.join("/")))
}

fn upload(
    source: &pipeline::Source,
    path: &str,
    place: &Place,
    scope: &Scope<'_>,
) -> Option<(Source, String)> {
    if source.branch.is_some() || source.tag.is_some() || source.commit.is_some() {
        scope.fault(
            place,
            "`branch`, `tag` and `commit` belong to a git source",
            "remove them, or use `git:`",
        );
    }
    let place = place.at("path");
    if path.contains("<+") {
        let hint = "it is uploaded at registration; put the part that varies in `folder`";
        scope.fault(&place, "`path` cannot hold an expression", hint);
        return None;
    }
    let upload = (scope.uploads)(path);
    if upload.is_none() {
        scope.fault(
            &place,
            format!("there is no folder `{path}`"),
            "`path` is relative to the pipeline file",
        );
    }
    upload.map(|upload| (Source::Upload(upload.digest), upload.root))
}

fn git(source: &pipeline::Source, url: &str, place: &Place, scope: &Scope<'_>) -> Option<Source> {
    let checked = |key: &str, text: &str, check: fn(&str) -> Result<(), (&'static str, &'static str)>| {
        let place = place.at(key);
        let text = scope.text(&place, text)?;
        check(&text).map_err(|(message, hint)| scope.fault(&place, message, hint)).ok().map(|()| text)
    };
    let url = checked("git", url, check_url);
    let reference = match (&source.branch, &source.tag, &source.commit) {
        (None, None, None) => GitReference::DefaultBranch,
        (Some(branch), None, None) => GitReference::Branch(checked("branch", branch, check_name)?),
        (None, Some(tag), None) => GitReference::Tag(checked("tag", tag, check_name)?),
        (None, None, Some(commit)) => {
            GitReference::Commit(checked("commit", commit, check_commit)?.to_lowercase())
        }
        _ => {
            scope.fault(
                place,
                "a git source takes only one of `branch`, `tag` and `commit`",
                "keep one of them",
            );
            return None;
        }
    };
    Some(Source::Git { url: url?, reference })
}

type Verdict = Result<(), (&'static str, &'static str)>;

fn check_url(url: &str) -> Verdict {
    let known = match url.split_once("://") {
        Some((scheme, rest)) => {
            let user = rest.split('/').next().and_then(|host| host.rsplit_once('@')).map(|(user, _)| user);
            if user.is_some_and(|user| user.contains(':')) {
                return Err((
                    "the git URL holds a password",
                    "take it out: the URL is stored and shown with every run",
                ));
            }
            ["https", "http", "ssh", "git", "file"].contains(&scheme)
        }
        None => url.starts_with('/') || url.contains('@') && url.contains(':') && !url.contains("::"),
    };
    if known && !url.starts_with('-') && !url.contains(char::is_control) {
        return Ok(());
    }
    Err(("this is not a git URL", "write it as https://host/path, ssh://host/path or user@host:path"))
}

/// The rules of `git check-ref-format`.
pub(super) fn check_name(name: &str) -> Verdict {
    let bad_character = |character: char| character.is_ascii_control() || " ~^:?*[\\".contains(character);
    let bad_part = |part: &str| part.is_empty() || part.starts_with('.') || part.ends_with(".lock");
    if name.contains(bad_character)
        || name.contains("..")
        || name.contains("@{")
        || name.ends_with('.')
        || name.split('/').any(bad_part)
    {
        return Err((
            "git does not allow this name for a branch or tag",
            "leave out spaces, `..` and any of ~^:?*[\\",
        ));
    }
    Ok(())
}

fn check_commit(commit: &str) -> Verdict {
    if (7..=40).contains(&commit.len()) && commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(());
    }
    Err(("this is not a commit id", "give 7 to 40 hex digits, or use `branch` or `tag`"))
}
