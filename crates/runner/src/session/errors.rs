//! What a run records of an error.

use std::path::Path;

use plangate_base::{Code, Failure, utf8::NotUtf8};
use plangate_spec::terragrunt::CACHE;
use plangate_store::Tampered;

pub fn failure(error: anyhow::Error) -> Failure {
    if let Some(error) = error.chain().find_map(NotUtf8::within) {
        return error.failure(Code::SourceFailed);
    }
    match error.downcast::<Failure>() {
        Ok(failure) => failure,
        Err(error) if error.is::<Tampered>() => Failure::new(
            Code::PlanRefused,
            format!("nothing was applied: {error}"),
            "find out who can write to plangate's bucket, then start a new run",
        ),
        Err(error) => Failure::internal(error),
    }
}

/// A message with each path as its reader knows it: from the top of the `source`, and a unit's for its copy in a cache.
pub fn with_paths_from(source: &Path, message: &str) -> String {
    let top = source.display().to_string();
    let plain = message.replace(&format!("{top}/"), "").replace(&top, ".");
    let mut pieces = plain.split(CACHE);
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| {
        // Two digests follow the name of the cache.
        let names: Vec<&str> = piece.splitn(4, '/').collect();
        match names[..] {
            ["", one, other, rest] if !one.contains(' ') && one.len() == other.len() => text + rest,
            _ => text + CACHE + piece,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_has_no_path_of_the_runner() {
        let message = "/tmp/s/live/app/terragrunt.hcl:3 and /tmp/s/live/app/.terragrunt-cache/aB-1/cD_2/main.tf, in /tmp/s";
        assert_eq!(
            with_paths_from(Path::new("/tmp/s"), message),
            "live/app/terragrunt.hcl:3 and live/app/main.tf, in ."
        );
    }
}
