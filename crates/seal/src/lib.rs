//! Archives, digests and streaming encryption.
//!
//! Nothing here is generic, so that the hashing, cipher and compression code is
//! compiled in this crate, which is optimised in every profile.

pub mod archive;
mod cipher;
pub mod foreign;

use std::{
    fs::File,
    io::{self, Read, Write},
    path::Path,
};

use plangate_base::{Digest, sealed::DataKey};
use sha2::{Digest as _, Sha256};

use self::cipher::{Opener, Sealer};

/// Fast enough that compressing is quicker than sending the difference.
const LEVEL: i32 = 3;

/// Compresses what `produce` writes into `out`.
pub fn compress(
    out: &mut dyn Write,
    produce: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut encoder = zstd::Encoder::new(out, LEVEL)?;
    produce(&mut encoder)?;
    encoder.finish()?.flush()
}

pub fn decompress<'a>(input: Box<dyn Read + 'a>) -> io::Result<Box<dyn Read + 'a>> {
    Ok(Box::new(zstd::Decoder::new(input)?))
}

/// Compresses and encrypts what `produce` writes into `out`, bound to the name `object`.
pub fn seal(
    key: &DataKey,
    object: &str,
    out: &mut dyn Write,
    produce: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut sealer = Sealer::new(key, object, out)?;
    compress(&mut sealer, produce)?;
    sealer.finish()
}

/// The content of a sealed object. Reading fails at the first chunk that is not authentic.
pub fn open<'a>(
    key: &DataKey,
    object: &str,
    input: &'a mut dyn Read,
) -> io::Result<Box<dyn Read + 'a>> {
    decompress(Box::new(Opener::new(key, object, input)?))
}

pub fn digest_file(path: &Path) -> io::Result<Digest> {
    let (mut file, mut hasher, mut buffer) = (File::open(path)?, Sha256::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(Digest(hasher.finalize().into())),
            count => hasher.update(&buffer[..count]),
        }
    }
}

/// The digest of all of `input`, however much of it `consume` reads, and what came of `consume`.
pub fn digest_while(
    input: &mut dyn Read,
    consume: &mut dyn FnMut(&mut dyn Read) -> io::Result<()>,
) -> io::Result<(Digest, io::Result<()>)> {
    let mut input = Digesting {
        input,
        hasher: Sha256::new(),
    };
    let consumed = consume(&mut input);
    io::copy(&mut input, &mut io::sink())?;
    Ok((Digest(input.hasher.finalize().into()), consumed))
}

struct Digesting<'a> {
    input: &'a mut dyn Read,
    hasher: Sha256,
}

impl Read for Digesting<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        Ok(count)
    }
}
