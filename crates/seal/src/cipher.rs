//! The sealed format: `PGSEAL`, a version byte, a 7-byte nonce, then 64 KiB chunks
//! under AES-256-GCM in the STREAM construction. The last chunk is the only short
//! one, and is marked, so that a cut or a reordering is noticed.

use std::io::{self, Read, Write};

use aead_stream::{DecryptorBE32, EncryptorBE32};
use aes_gcm::{Aes256Gcm, KeyInit};
use base64::{Engine, prelude::BASE64_STANDARD};
use plangate_base::sealed::DataKey;

const MAGIC: &[u8; 7] = b"PGSEAL\x01";
const NONCE: usize = 7;
const CHUNK: usize = 64 << 10;
const TAG: usize = 16;

fn invalid(message: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message)
}

fn cipher(key: &DataKey) -> io::Result<Aes256Gcm> {
    let bytes = BASE64_STANDARD
        .decode(key.plaintext.expose())
        .unwrap_or_default();
    Aes256Gcm::new_from_slice(&bytes).map_err(|_| invalid("the data key is not 256 bits"))
}

pub struct Sealer<'a> {
    encryptor: EncryptorBE32<Aes256Gcm>,
    binding: String,
    chunk: Vec<u8>,
    out: &'a mut dyn Write,
}

impl<'a> Sealer<'a> {
    pub fn new(key: &DataKey, object: &str, out: &'a mut dyn Write) -> io::Result<Self> {
        let nonce: [u8; NONCE] = rand::random();
        out.write_all(MAGIC)?;
        out.write_all(&nonce)?;
        let encryptor = EncryptorBE32::from_aead(cipher(key)?, &nonce.into());
        Ok(Self {
            encryptor,
            binding: key.binding(object),
            chunk: Vec::with_capacity(CHUNK + TAG),
            out,
        })
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.encryptor
            .encrypt_last_in_place(self.binding.as_bytes(), &mut self.chunk)
            .map_err(|_| invalid("too large to seal"))?;
        self.out.write_all(&self.chunk)?;
        self.out.flush()
    }
}

impl Write for Sealer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(CHUNK - self.chunk.len());
        self.chunk.extend_from_slice(&bytes[..taken]);
        if self.chunk.len() == CHUNK {
            self.encryptor
                .encrypt_next_in_place(self.binding.as_bytes(), &mut self.chunk)
                .map_err(|_| invalid("too large to seal"))?;
            self.out.write_all(&self.chunk)?;
            self.chunk.clear();
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Opener<'a> {
    /// `None` once the last chunk is read.
    decryptor: Option<DecryptorBE32<Aes256Gcm>>,
    binding: String,
    chunk: io::Cursor<Vec<u8>>,
    input: &'a mut dyn Read,
}

impl<'a> Opener<'a> {
    pub fn new(key: &DataKey, object: &str, input: &'a mut dyn Read) -> io::Result<Self> {
        let (mut magic, mut nonce) = ([0; MAGIC.len()], [0; NONCE]);
        input.read_exact(&mut magic)?;
        if magic != *MAGIC {
            return Err(invalid(
                "not a sealed object in a format that this release knows",
            ));
        }
        input.read_exact(&mut nonce)?;
        let decryptor = Some(DecryptorBE32::from_aead(cipher(key)?, &nonce.into()));
        Ok(Self {
            decryptor,
            binding: key.binding(object),
            chunk: io::Cursor::default(),
            input,
        })
    }

    fn refill(&mut self, mut decryptor: DecryptorBE32<Aes256Gcm>) -> io::Result<()> {
        let mut chunk = Vec::with_capacity(CHUNK + TAG);
        (&mut self.input)
            .take((CHUNK + TAG) as u64)
            .read_to_end(&mut chunk)?;
        let opened = if chunk.len() == CHUNK + TAG {
            let opened = decryptor.decrypt_next_in_place(self.binding.as_bytes(), &mut chunk);
            self.decryptor = Some(decryptor);
            opened
        } else {
            decryptor.decrypt_last_in_place(self.binding.as_bytes(), &mut chunk)
        };
        opened.map_err(|_| invalid("the sealed object was changed, or belongs elsewhere"))?;
        self.chunk = io::Cursor::new(chunk);
        Ok(())
    }
}

impl Read for Opener<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64
            && let Some(decryptor) = self.decryptor.take()
        {
            self.refill(decryptor)?;
        }
        self.chunk.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use plangate_base::{
        Secret, StepKey,
        sealed::{Protects, Scope},
    };

    use super::*;

    fn key(run: &str) -> DataKey {
        let step = StepKey {
            run: run.parse().unwrap(),
            stage: "s".parse().unwrap(),
            step: "plan".parse().unwrap(),
        };
        let scope = Scope {
            protects: Protects::Job,
            step,
            provisioner: Some("net".parse().unwrap()),
        };
        DataKey {
            plaintext: Secret::new(BASE64_STANDARD.encode([7; 32])),
            scope,
        }
    }

    fn sealed(content: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        let mut sealer = Sealer::new(&key("a"), "plans/a/plan", &mut out).unwrap();
        sealer.write_all(content).unwrap();
        sealer.finish().unwrap();
        out
    }

    fn opened(key: &DataKey, object: &str, mut bytes: &[u8]) -> io::Result<Vec<u8>> {
        let mut content = Vec::new();
        Opener::new(key, object, &mut bytes)?.read_to_end(&mut content)?;
        Ok(content)
    }

    #[test]
    fn every_length_around_a_chunk_comes_back_whole() {
        for length in [0, 1, CHUNK - 1, CHUNK, CHUNK + 1, 3 * CHUNK] {
            let content: Vec<u8> = (0..length).map(|index| index as u8).collect();
            assert_eq!(
                opened(&key("a"), "revisions/1/plan", &sealed(&content)).unwrap(),
                content
            );
        }
    }

    #[test]
    fn a_changed_cut_or_misplaced_object_does_not_open() {
        let bytes = sealed(&vec![1; 2 * CHUNK]);
        for index in [0, 6, 10, 20, CHUNK + 100, bytes.len() - 1] {
            let mut changed = bytes.clone();
            changed[index] ^= 1;
            assert!(opened(&key("a"), "plan", &changed).is_err(), "byte {index}");
        }
        for length in [
            3,
            MAGIC.len() + NONCE,
            MAGIC.len() + NONCE + CHUNK + TAG,
            bytes.len() - TAG,
        ] {
            assert!(
                opened(&key("a"), "plan", &bytes[..length]).is_err(),
                "length {length}"
            );
        }
        assert!(opened(&key("another-run"), "plan", &bytes).is_err());
        assert!(opened(&key("a"), "source", &bytes).is_err());
    }
}
