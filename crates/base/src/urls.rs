//! The URLs of sources and connectors.

use crate::failure::{Code, Failure};
use url::Url;

/// Whether it names no host, and so is a path under a connector's URL.
pub fn is_relative(url: &str) -> bool {
    !url.starts_with('/') && !url.contains(':')
}

/// Whether what is sent there, and what comes back, is safe from others on the way.
pub fn is_secure(url: &str) -> bool {
    let is_loopback = |url: Url| {
        url.host_str() == Some("127.0.0.1") && url.username().is_empty() && url.password().is_none()
    };
    url.starts_with("https://")
        || url.starts_with("http://127.0.0.1:") && Url::parse(url).is_ok_and(is_loopback)
}

/// `url` made whole. A connector's credentials are for nothing outside its own `base`.
pub fn within(base: &str, url: &str) -> Result<String, Failure> {
    let stem = base.trim_end_matches('/');
    let whole = match url {
        "." => base.to_owned(),
        // Such a connector is for one repository, whatever a pipeline calls it.
        _ if is_relative(url) && stem.ends_with(".git") => base.to_owned(),
        _ if is_relative(url) => {
            format!("{stem}{}{url}", if stem.ends_with(':') { "" } else { "/" })
        }
        _ => url.to_owned(),
    };
    let inside = whole.strip_prefix(stem).is_some_and(|rest| {
        let plain = rest
            .to_lowercase()
            .replace("%2e", ".")
            .replace("%2f", "/")
            .replace("%5c", "/");
        (["", ".git"].contains(&rest) || rest.starts_with('/') || stem.ends_with(':'))
            && !plain
                .split(['/', '\\', '?', '#', ';'])
                .any(|segment| segment == "..")
            && !rest.contains(char::is_control)
    });
    if inside {
        return Ok(whole);
    }
    Err(Failure::new(
        Code::InvalidPipeline,
        format!("{whole} is not under its connector's URL, {base}"),
        "name another connector, or give a path under this one",
    ))
}

/// The host of `ssh://user@host:port/path` or of `user@host:path`.
pub fn ssh_host(url: &str) -> Option<&str> {
    let rest = url
        .strip_prefix("ssh://")
        .or(Some(url).filter(|url| !url.contains("://") && url.contains(':')))?;
    let host = rest.split(['/', ':']).next()?.rsplit('@').next()?;
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    Some(host).filter(|host| !host.is_empty() && host.bytes().all(plain))
}

/// Reads a git URL, also in the form `user@host:path`.
pub fn git_url(url: &str) -> Option<Url> {
    if url.contains("://") {
        return Url::parse(url).ok();
    }
    Url::parse(&format!(
        "ssh://{}/{}",
        ssh_host(url)?,
        url.split_once(':')?.1
    ))
    .ok()
}

/// A URL's host. The public git hosts also answer under other names, for the web and for SSH on port 443.
pub fn site_of(url: &Url) -> Option<String> {
    let host = url.host_str()?.to_lowercase();
    Some(match host.split_once('.') {
        Some((
            "www" | "ssh" | "altssh",
            site @ ("github.com" | "gitlab.com" | "bitbucket.org"),
        )) => site.to_owned(),
        _ => host,
    })
}

/// The host and the path that a git URL names. They are the same over HTTPS and SSH.
pub fn repository_of(url: &str) -> (Option<String>, String) {
    let parsed = git_url(url);
    let host = parsed.as_ref().and_then(site_of);
    let path = parsed.as_ref().map_or(url, Url::path).trim_matches('/');
    (
        host,
        path.trim_end_matches(".git")
            .trim_end_matches('/')
            .to_lowercase(),
    )
}

pub fn is_same_repository(one: &str, other: &str) -> bool {
    repository_of(one) == repository_of(other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connector_reaches_only_what_is_under_its_url() {
        let base = "https://example.com/acme";
        assert_eq!(
            within(base, "infra.git").unwrap(),
            "https://example.com/acme/infra.git"
        );
        assert_eq!(within(base, ".").unwrap(), base);
        assert_eq!(
            within("git@example.com:", "acme/infra").unwrap(),
            "git@example.com:acme/infra"
        );
        for url in [
            "https://example.com/acme-other/x",
            "../other",
            "%2E%2e/other",
            "https://example.org/acme/x",
        ] {
            assert!(within(base, url).is_err(), "{url}");
        }
        assert!(within("https://example.com", "https://example.com@example.org/x").is_err());
        assert_eq!(
            ssh_host("ssh://git@example.com:2222/acme"),
            Some("example.com")
        );
        assert_eq!(ssh_host(base), None);
    }
}
