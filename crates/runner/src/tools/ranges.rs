//! Unpacks or saves an object while it arrives, in ranges over several connections. One connection to S3 is slower than a disk.

use std::{
    fs::File,
    io::{self, BufWriter, Cursor, Read, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use backon::{ConstantBuilder, Retryable};
use futures::{StreamExt, TryStreamExt, stream};
use plangate_base::Digest;
use plangate_seal::{archive, decompress, digest_while};
use plangate_store::{Objects, Tampered, ports::Part};
use tokio::{
    sync::mpsc,
    task::{JoinSet, spawn_blocking},
};

use crate::download;

/// The least that S3's guide suggests.
const RANGE_BYTES: u64 = 8 << 20;
/// Together they bring more than one core can unpack.
const CONNECTIONS: usize = 4;

/// Where an object of the bucket is had from.
#[derive(Clone)]
pub enum Origin {
    Key(Objects, String),
    /// A signed link, for a runner that has no job and so no credentials.
    Link(reqwest::Client, String),
}

struct Range {
    bytes: Vec<u8>,
    size_of_whole: u64,
}

impl Origin {
    /// Fails unless the archive has `digest`, if that is given. What `into` holds after a failure is not to be used.
    pub async fn unpack(&self, digest: Option<&Digest>, into: &Path) -> Result<()> {
        let into = into.to_owned();
        let unpack =
            move |bytes: &mut dyn Read| archive::unpack(&mut decompress(Box::new(bytes))?, &into);
        self.read(digest, unpack).await
    }

    /// The same for a file that is kept as it is.
    pub async fn save(&self, digest: &Digest, path: &Path) -> Result<()> {
        let mut file = BufWriter::with_capacity(1 << 18, File::create(path)?);
        let save =
            move |bytes: &mut dyn Read| io::copy(bytes, &mut file).and_then(|_| file.flush());
        self.read(Some(digest), save).await
    }

    async fn read(
        &self,
        digest: Option<&Digest>,
        mut consume: impl FnMut(&mut dyn Read) -> io::Result<()> + Send + 'static,
    ) -> Result<()> {
        let (sender, ranges) = mpsc::channel(1);
        let reading = spawn_blocking(move || {
            let mut arriving = Arriving {
                ranges,
                current: Cursor::default(),
            };
            digest_while(&mut arriving, &mut consume)
        });
        let sent = self.send_ranges(sender).await;
        let (found, consumed) = reading.await??;
        sent?;
        ensure!(
            digest.is_none_or(|digest| *digest == found),
            Tampered(self.name().to_owned())
        );
        Ok(consumed?)
    }

    /// The query of a link is a secret.
    fn name(&self) -> &str {
        match self {
            Self::Key(_, key) => key,
            Self::Link(_, url) => url.split('?').next().unwrap_or_default(),
        }
    }

    async fn send_ranges(&self, sender: mpsc::Sender<Vec<u8>>) -> Result<()> {
        let first = self.range(0).await?;
        let later = (RANGE_BYTES..first.size_of_whole).step_by(RANGE_BYTES as usize);
        sender.send(first.bytes).await?;
        // Each has a task of its own, so that it goes on arriving while an earlier one waits to be unpacked.
        let fetch = |start: u64| {
            let (origin, mut task) = (self.clone(), JoinSet::new());
            task.spawn(async move { origin.range(start).await });
            async move { task.join_next().await.context("the range has no task")?? }
        };
        let mut ranges = stream::iter(later).map(fetch).buffered(CONNECTIONS);
        while let Some(range) = ranges.try_next().await? {
            sender.send(range.bytes).await?;
        }
        Ok(())
    }

    /// The SDK retries a request, but not a body that breaks off or stalls. Nothing else retries a link.
    async fn range(&self, start: u64) -> Result<Range> {
        let may_pass = |error: &anyhow::Error| error.is::<BrokenOff>() || download::may_pass(error);
        (|| self.try_range(start))
            .retry(ConstantBuilder::new().with_max_times(2))
            .when(may_pass)
            .await
            .with_context(|| format!("fetching {}", self.name()))
    }

    async fn try_range(&self, start: u64) -> Result<Range> {
        let end = start + RANGE_BYTES - 1;
        match self {
            Self::Key(objects, key) => {
                let object = objects.open(key, Part::Range(start..=end)).await?;
                Ok(Range {
                    size_of_whole: object.size,
                    bytes: object.bytes().await.context(BrokenOff)?,
                })
            }
            Self::Link(client, url) => {
                let wanted = format!("bytes={start}-{end}");
                let answer = client.get(url).header("range", wanted).send().await;
                let answer = answer
                    .and_then(reqwest::Response::error_for_status)
                    .map_err(reqwest::Error::without_url)?;
                let header = answer.headers().get("content-range");
                let range = header.map_or(Ok(""), |text| text.to_str())?;
                let (_, size) = range.rsplit_once('/').context("the answer is no range")?;
                let size_of_whole = size.parse()?;
                let body = answer.bytes().await.map_err(reqwest::Error::without_url);
                Ok(Range {
                    size_of_whole,
                    bytes: body.context(BrokenOff)?.into(),
                })
            }
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the answer broke off")]
struct BrokenOff;

/// The ranges as one stream, for a thread that may block.
struct Arriving {
    ranges: mpsc::Receiver<Vec<u8>>,
    current: Cursor<Vec<u8>>,
}

impl Read for Arriving {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64 {
            self.current = Cursor::new(self.ranges.blocking_recv().unwrap_or_default());
        }
        self.current.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use std::{
        fs,
        io::{BufRead, BufReader},
        net::TcpListener,
        path::PathBuf,
        time::Duration,
    };

    use plangate_seal::archive::Style;
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    #[derive(Clone, Copy)]
    enum Mishap {
        StopsHalfway,
        NeverComes,
        Status(u16),
    }

    /// Serves `archive` in ranges. The first answers for its second range have the `mishaps`.
    fn serve(archive: Vec<u8>, mishaps: &[Mishap]) -> Origin {
        let mut mishaps = Vec::from(mishaps).into_iter();
        let mut unanswered = Vec::new();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/tool?signed", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                let asked = head
                    .iter()
                    .find_map(|line| line.strip_prefix("range: bytes="));
                let (start, end) = asked.unwrap().split_once('-').unwrap();
                let start: usize = start.parse().unwrap();
                let end = end.parse::<usize>().unwrap().min(archive.len() - 1);
                let mut body = &archive[start..=end];
                let head = format!(
                    "HTTP/1.1 206 Partial Content\r\nconnection: close\r\ncontent-length: {}\r\ncontent-range: bytes {start}-{end}/{}\r\n\r\n",
                    body.len(),
                    archive.len()
                );
                match (start as u64 == RANGE_BYTES)
                    .then(|| mishaps.next())
                    .flatten()
                {
                    None => {}
                    Some(Mishap::StopsHalfway) => body = &body[..body.len() / 2],
                    Some(Mishap::NeverComes) => {
                        unanswered.push(stream);
                        continue;
                    }
                    Some(Mishap::Status(status)) => {
                        _ = write!(stream, "HTTP/1.1 {status} No\r\nconnection: close\r\n\r\n");
                        continue;
                    }
                }
                _ = stream.write_all(&[head.as_bytes(), body].concat());
            }
        });
        let client = reqwest::Client::builder().no_proxy();
        let client = client.read_timeout(Duration::from_secs(3));
        Origin::Link(client.build().unwrap(), url)
    }

    #[tokio::test]
    async fn a_range_is_asked_for_again_after_a_stall_or_a_slow_down_but_not_after_a_refusal() {
        let content = vec![7; RANGE_BYTES as usize + 1];
        let (digest, file) = (
            Digest::of(&content),
            tempfile::NamedTempFile::new().unwrap(),
        );
        let save = async |mishaps| {
            serve(content.clone(), mishaps)
                .save(&digest, file.path())
                .await
        };
        save(&[Mishap::NeverComes, Mishap::Status(503)])
            .await
            .unwrap();
        let refusal = save(&[Mishap::Status(403)]).await.unwrap_err();
        assert!(format!("{refusal:#}").contains("403"), "{refusal:#}");
    }

    #[tokio::test]
    async fn an_archive_of_several_ranges_is_whole_after_a_break_and_is_refused_if_it_is_another() {
        let top = tempfile::tempdir().unwrap();
        let mut content = vec![0; 2 * RANGE_BYTES as usize + 1000];
        SmallRng::seed_from_u64(0).fill_bytes(&mut content);
        fs::write(top.path().join("program"), &content).unwrap();
        let mut packed = Vec::new();
        let members = [PathBuf::from("program")];
        plangate_seal::compress(&mut packed, &mut |out| {
            archive::pack(top.path(), &members, &|_| false, Style::Reproducible, out)
        })
        .unwrap();
        let digest = Digest::of(&packed);
        let unpack = async |origin: Origin, name: &str| {
            origin.unpack(Some(&digest), &top.path().join(name)).await
        };

        unpack(serve(packed.clone(), &[Mishap::StopsHalfway]), "whole")
            .await
            .unwrap();
        assert!(fs::read(top.path().join("whole/program")).unwrap() == content);

        let error = unpack(serve(packed.clone(), &[Mishap::StopsHalfway; 3]), "cut").await;
        let words = format!("{:#}", error.unwrap_err());
        assert!(
            words.contains("broke off") && !words.contains("signed"),
            "{words}"
        );

        let file = top.path().join("as-it-is");
        serve(packed.clone(), &[Mishap::StopsHalfway])
            .save(&digest, &file)
            .await
            .unwrap();
        assert!(fs::read(&file).unwrap() == packed);

        packed[0] ^= 1;
        let error = serve(packed.clone(), &[]).save(&digest, &file).await;
        assert!(error.unwrap_err().is::<Tampered>());
        let error = unpack(serve(packed, &[]), "other").await.unwrap_err();
        assert!(error.is::<Tampered>(), "{error:#}");
    }
}
