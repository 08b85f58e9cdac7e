//! Checks a detached OpenPGP signature (RFC 9580) of the kind that releases have: version 4, by RSA, over a binary file.
//!
//! The file of keys is trusted whole. So every RSA key and subkey in it counts, and no expiry or revocation is read.

use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::signature::{
    RSA_PKCS1_2048_8192_SHA256, RSA_PKCS1_2048_8192_SHA384, RSA_PKCS1_2048_8192_SHA512,
    RsaPublicKeyComponents,
};
use base64::{Engine, prelude::BASE64_STANDARD};

const SIGNATURE_PACKET: u8 = 2;
const KEY_PACKETS: [u8; 2] = [6, 14];
const VERSION: u8 = 4;
const OF_BINARY_FILE: u8 = 0;
const RSA: u8 = 1;

type PublicKey<'a> = RsaPublicKeyComponents<&'a [u8]>;

/// `keys` is in ASCII armor. `signature` may be too.
pub fn verify(document: &[u8], signature: &[u8], keys: &str) -> Result<()> {
    let keys = dearmor(keys).context("the key cannot be read")?;
    let keys = rsa_keys(&keys).context("the key cannot be read")?;
    ensure!(!keys.is_empty(), "the key is not an RSA key");
    let signature = match str::from_utf8(signature) {
        Ok(text) => dearmor(text)?,
        Err(_) => signature.to_vec(),
    };
    for packet in packets(&signature)? {
        if packet.kind == SIGNATURE_PACKET && is_signed(document, packet.body, &keys)? {
            return Ok(());
        }
    }
    bail!("it is not that of a trusted key over this list")
}

fn is_signed(document: &[u8], packet: &[u8], keys: &[PublicKey<'_>]) -> Result<bool> {
    let mut reader = Reader(packet);
    let [VERSION, OF_BINARY_FILE, RSA, hash] = *reader.take(4)? else {
        bail!("it is not a version 4 RSA signature of a binary file");
    };
    let algorithm = match hash {
        8 => &RSA_PKCS1_2048_8192_SHA256,
        9 => &RSA_PKCS1_2048_8192_SHA384,
        10 => &RSA_PKCS1_2048_8192_SHA512,
        _ => bail!("its hash is not SHA-256, SHA-384 or SHA-512"),
    };
    let _hashed_subpackets = reader.counted(2)?;
    let hashed = &packet[..packet.len() - reader.0.len()];
    let _unhashed_subpackets = reader.counted(2)?;
    let _start_of_hash = reader.take(2)?;
    let value = reader.integer()?;

    let length = u32::try_from(hashed.len())?.to_be_bytes();
    let signed = [document, hashed, &[VERSION, 0xff], &length].concat();
    Ok(keys.iter().any(|key| {
        // OpenPGP leaves out an integer's leading zeros, and RSA needs them.
        let zeros = vec![0; key.n.len().saturating_sub(value.len())];
        key.verify(algorithm, &signed, &[&zeros, value].concat())
            .is_ok()
    }))
}

fn rsa_keys(bytes: &[u8]) -> Result<Vec<PublicKey<'_>>> {
    let mut keys = Vec::new();
    for packet in packets(bytes)? {
        // Four bytes say when it was made.
        if let [VERSION, _, _, _, _, RSA, numbers @ ..] = packet.body
            && KEY_PACKETS.contains(&packet.kind)
        {
            let mut reader = Reader(numbers);
            keys.push(PublicKey {
                n: reader.integer()?,
                e: reader.integer()?,
            });
        }
    }
    Ok(keys)
}

/// The bytes of all its blocks, one after another.
fn dearmor(text: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for block in text.split("-----BEGIN PGP").skip(1) {
        let lines = block.lines().skip(1).map(str::trim);
        let encoded: String = lines
            .take_while(|line| !line.starts_with("-----END"))
            .filter(|line| !is_header_or_checksum(line))
            .collect();
        bytes.extend(BASE64_STANDARD.decode(encoded)?);
    }
    ensure!(!bytes.is_empty(), "it holds no OpenPGP data");
    Ok(bytes)
}

fn is_header_or_checksum(line: &str) -> bool {
    line.contains(':') || line.starts_with('=') && line.len() == 5
}

struct Packet<'a> {
    kind: u8,
    body: &'a [u8],
}

fn packets(bytes: &[u8]) -> Result<Vec<Packet<'_>>> {
    let mut reader = Reader(bytes);
    let mut packets = Vec::new();
    while !reader.0.is_empty() {
        packets.push(reader.packet()?);
    }
    Ok(packets)
}

/// What is left to read.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).context("it is cut short")
    }

    fn number(&mut self, width: usize) -> Result<usize> {
        let bytes = self.take(width)?.iter();
        Ok(bytes.fold(0, |number, byte| (number << 8) | usize::from(*byte)))
    }

    /// Bytes that follow their count.
    fn counted(&mut self, width: usize) -> Result<&'a [u8]> {
        let count = self.number(width)?;
        self.take(count)
    }

    /// A multiprecision integer, which follows its count of bits.
    fn integer(&mut self) -> Result<&'a [u8]> {
        let bits = self.number(2)?;
        self.take(bits.div_ceil(8))
    }

    fn packet(&mut self) -> Result<Packet<'a>> {
        let header = self.take(1)?[0];
        let (kind, length) = match header >> 6 {
            0b11 => (header & 0x3f, self.length()?),
            // The legacy format, which GnuPG writes.
            0b10 if header & 3 != 3 => ((header >> 2) & 0x0f, self.number(1 << (header & 3))?),
            _ => bail!("it holds no OpenPGP data"),
        };
        let body = self.take(length)?;
        Ok(Packet { kind, body })
    }

    fn length(&mut self) -> Result<usize> {
        match self.number(1)? {
            short @ ..192 => Ok(short),
            first @ 192..224 => Ok(((first - 192) << 8) + self.number(1)? + 192),
            255 => self.number(4),
            _ => bail!("it has a packet in parts"),
        }
    }
}

#[cfg(test)]
mod tests {
    use plangate_spec::engine::EngineName;

    use super::*;

    #[test]
    fn each_key_and_subkey_of_the_makers_is_read() {
        for (engine, count) in [(EngineName::Terraform, 2), (EngineName::OpenTofu, 1)] {
            let bytes = dearmor(engine.signing_key()).unwrap();
            assert_eq!(rsa_keys(&bytes).unwrap().len(), count);
        }
    }
}
