use std::path::PathBuf;

use anyhow::Result;
use plangate_scan::configuration::normalize;

use super::Engine;
use crate::sandbox::process::OnStop;

impl Engine {
    /// Those of `files` that `fmt` would change.
    pub async fn unformatted(&self, files: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        let mut listed = Vec::new();
        // In batches, to stay within the length of an argument list.
        for batch in files.chunks(500) {
            let mut command = self.command(&["fmt", "-no-color", "-check", "-list=true"]);
            command.args(batch);
            self.supervisor
                .run(command, OnStop::Interrupt, None, &mut |line| {
                    listed.push(normalize(&self.module.join(line)))
                })
                .await?;
        }
        Ok(files
            .into_iter()
            .filter(|file| listed.contains(file))
            .collect())
    }
}
