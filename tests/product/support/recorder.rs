//! Has the scripted runner do what [`super::RECORDER`] does.

use std::{collections::BTreeMap, fs::File, io::Write, path::PathBuf, sync::Mutex, time::Duration};

use async_trait::async_trait;
use plangate_in_process::runners::{Ending, Job, Script};

use super::text;

#[derive(Default)]
pub struct Recorder {
    /// The folder of each case, by its identifier.
    pub folders: Mutex<BTreeMap<String, PathBuf>>,
}

#[async_trait]
impl Script for Recorder {
    async fn work(&self, job: &Job) -> Ending {
        let Some((value, provisioner)) = job.creates.as_ref().zip(job.provisioner.as_ref()) else {
            return Ending::Done;
        };
        let folders = self.folders.lock().unwrap().clone();
        let of_case = folders
            .iter()
            .find(|(id, _)| provisioner.as_str().contains(*id));
        let (_, folder) = of_case.expect("the provisioner is not named for its case");
        let Ok(mut applied) = File::options()
            .create(true)
            .append(true)
            .open(folder.join("applied"))
        else {
            return Ending::Failed;
        };
        writeln!(applied, "{}", text(value)).unwrap();
        while folder.join("hold").exists() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ending::Done
    }
}
