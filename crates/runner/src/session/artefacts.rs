//! What a job leaves in the bucket, and takes from it.
//!
//! To save is to wait until the bucket has it. To send is to go on meanwhile, and the job waits for all at its end.

use std::{
    fs::{self, File},
    io::{BufReader, BufWriter},
    path::{Path, PathBuf},
};

use anyhow::Result;
use plangate_base::sealed::{DataKey, Sealed};
use plangate_seal::archive::{self, Style};
use plangate_spec::{layout, report::Artefact};
use serde::Serialize;

use super::{job::Job, retry::persist};
use crate::sandbox::Folders;

/// A larger folder is not held in memory.
const MOST_SENT_BYTES: u64 = 16 << 20;

impl Job {
    pub async fn save<T: Serialize>(&mut self, artefact: Artefact, value: &T) -> Result<()> {
        let object = layout::artefact(self.step(), artefact);
        let save = || {
            self.objects
                .put_sealed(&object, &self.assignment.key, value)
        };
        // Once something is applied, giving up would leave it off the record.
        let digest = if self.report.applied {
            persist(save).await?
        } else {
            save().await?
        };
        self.report.artefacts.insert(artefact, digest);
        Ok(())
    }

    pub fn send<T: Serialize>(&mut self, artefact: Artefact, value: &T) -> Result<()> {
        let object = layout::artefact(self.step(), artefact);
        let sealed = plangate_store::seal(&object, &self.assignment.key, value)?;
        self.send_bytes(artefact, sealed);
        Ok(())
    }

    /// For what is sealed already, or holds nothing sensitive.
    pub fn send_bytes(&mut self, artefact: Artefact, bytes: Vec<u8>) {
        let object = layout::artefact(self.step(), artefact);
        let objects = self.objects.clone();
        self.uploads
            .spawn(async move { Ok((artefact, objects.put(&object, bytes).await?)) });
    }

    /// Seals the folder `root`, without what `skip` says. Once this returns, nothing on the disk can change what is sent.
    pub async fn send_folder(
        &mut self,
        folders: &Folders,
        artefact: Artefact,
        root: &Path,
        skip: impl Fn(&Path) -> bool,
    ) -> Result<()> {
        let object = layout::artefact(self.step(), artefact);
        let file = folders.private("outgoing");
        plangate_seal::seal(
            &self.assignment.key,
            &object,
            &mut BufWriter::new(File::create(&file)?),
            &mut |out| archive::pack(root, &[PathBuf::new()], &skip, Style::Exact, out),
        )?;
        if file.metadata()?.len() <= MOST_SENT_BYTES {
            self.send_bytes(artefact, fs::read(&file)?);
        } else {
            let digest = self.objects.upload(&object, &file).await?;
            self.report.artefacts.insert(artefact, digest);
        }
        Ok(fs::remove_file(file)?)
    }

    /// Waits for all that was sent, and puts it in the report.
    pub async fn finish_sending(&mut self) -> Result<()> {
        while let Some(sent) = self.uploads.join_next().await {
            let (artefact, digest) = sent??;
            self.report.artefacts.insert(artefact, digest);
        }
        Ok(())
    }

    pub async fn restore_folder(
        &self,
        folders: &Folders,
        sealed: &Sealed<DataKey>,
        into: &Path,
    ) -> Result<()> {
        let file = folders.private("incoming");
        self.objects
            .download(&sealed.object, &sealed.digest, &file)
            .await?;
        archive::unpack(
            &mut plangate_seal::open(
                &sealed.key,
                &sealed.object,
                &mut BufReader::new(File::open(&file)?),
            )?,
            into,
        )?;
        Ok(fs::remove_file(file)?)
    }
}
