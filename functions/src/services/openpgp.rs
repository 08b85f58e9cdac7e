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
    use std::{fs, process::Command};

    use plangate_spec::engine::EngineName;

    use super::*;

    const LIST: &[u8] = b"0123  tofu.zip\n";

    /// The real GnuPG, with a keyring of its own.
    struct Gpg(tempfile::TempDir);

    impl Gpg {
        fn with_key(algorithm: &str) -> Self {
            let gpg = Self(tempfile::tempdir().unwrap());
            fs::write(gpg.0.path().join("list"), LIST).unwrap();
            gpg.run(&["--quick-generate-key", "tests@example.com", algorithm]);
            gpg
        }

        fn command(&self, arguments: &[&str]) -> Command {
            let mut command = Command::new("gpg");
            command.args(["--homedir=.", "--batch", "--passphrase=", "--output=-"]);
            command.args(arguments).current_dir(&self.0);
            command
        }

        fn run(&self, arguments: &[&str]) -> Vec<u8> {
            let output = self.command(arguments).output().unwrap();
            assert!(output.status.success(), "{output:?}");
            output.stdout
        }

        fn text(&self, arguments: &[&str]) -> String {
            String::from_utf8(self.run(arguments)).unwrap()
        }

        fn key(&self) -> String {
            self.text(&["--armor", "--export"])
        }

        fn sign(&self, option: &str) -> Vec<u8> {
            self.run(&[option, "--detach-sign", "list"])
        }

        fn accepts(&self, signature: &[u8]) -> bool {
            fs::write(self.0.path().join("signature"), signature).unwrap();
            let mut check = self.command(&["--verify", "signature", "list"]);
            check.output().unwrap().status.success()
        }
    }

    /// The fingerprints in one of gpg's listings.
    fn fingerprints(listing: &str) -> Vec<&str> {
        let records = listing.lines().filter_map(|line| line.strip_prefix("fpr:"));
        records.map(|record| record.trim_matches(':')).collect()
    }

    #[test]
    fn what_gpg_signs_holds_for_that_list_and_that_key_alone() {
        let (signer, stranger) = (Gpg::with_key("rsa2048"), Gpg::with_key("rsa2048"));
        let before_the_subkey = signer.key();
        for option in [
            "--digest-algo=SHA256",
            "--digest-algo=SHA384",
            "--digest-algo=SHA512",
            "--armor",
        ] {
            let signature = signer.sign(option);
            verify(LIST, &signature, &signer.key()).unwrap();
            verify(
                LIST,
                &signature,
                &(stranger.key() + &signer.key()).replace('\n', "\r\n"),
            )
            .unwrap();
            assert!(verify(b"4567  tofu.zip\n", &signature, &signer.key()).is_err());
            assert!(verify(LIST, &signature, &stranger.key()).is_err());
        }

        let listing = signer.text(&["--with-colons", "--list-keys"]);
        signer.run(&[
            "--quick-add-key",
            fingerprints(&listing)[0],
            "rsa3072",
            "sign",
        ]);
        let by_subkey = signer.sign("--no-armor");
        verify(LIST, &by_subkey, &signer.key()).unwrap();
        assert!(verify(LIST, &by_subkey, &before_the_subkey).is_err());
    }

    #[test]
    fn a_signature_that_is_cut_or_changed_holds_only_if_all_that_it_signs_is_whole() {
        let signer = Gpg::with_key("rsa2048");
        let (signature, key) = (signer.sign("--no-armor"), signer.key());
        assert!(signer.accepts(&signature));
        let hashed_end = 3 + 6 + usize::from(signature[8]);
        // The issuer's id, which is a hint, and two bytes of the hash.
        let unsigned = hashed_end + 2..hashed_end + 2 + 10 + 2;
        for place in 0..signature.len() {
            assert!(verify(LIST, &signature[..place], &key).is_err());
            let mut changed = signature.clone();
            changed[place] ^= 0x10;
            let holds = verify(LIST, &changed, &key).is_ok();
            assert_eq!(holds, unsigned.contains(&place), "byte {place}");
            if !holds && place % 16 == 0 {
                assert!(!signer.accepts(&changed), "byte {place}");
            }
        }
    }

    #[test]
    fn a_weak_hash_another_kind_of_key_and_a_web_page_are_each_named() {
        let (signer, elliptic) = (Gpg::with_key("rsa2048"), Gpg::with_key("ed25519"));
        let cause =
            |signature: &[u8], key: String| verify(LIST, signature, &key).unwrap_err().to_string();
        assert!(cause(&signer.sign("--digest-algo=SHA1"), signer.key()).contains("its hash"));
        assert!(cause(&elliptic.sign("--no-armor"), elliptic.key()).contains("not an RSA key"));
        assert!(cause(b"<html>Sign in</html>", signer.key()).contains("no OpenPGP data"));
    }

    #[test]
    fn the_makers_keys_have_the_fingerprints_that_they_publish() {
        let gpg = Gpg(tempfile::tempdir().unwrap());
        let terraform = [
            "C874011F0AB405110D02105534365D9472D7468F",
            "374EC75B485913604A831CC7C820C6D5CD27AB87",
        ];
        let opentofu = ["E3E6E43D84CB852EADB0051D0C0AF313E5FD9F80"];
        for (engine, published) in [
            (EngineName::Terraform, &terraform[..]),
            (EngineName::OpenTofu, &opentofu),
        ] {
            fs::write(gpg.0.path().join("key"), engine.signing_key()).unwrap();
            let listing = gpg.text(&["--with-colons", "--show-keys", "key"]);
            assert_eq!(fingerprints(&listing), published);
            let bytes = dearmor(engine.signing_key()).unwrap();
            assert_eq!(rsa_keys(&bytes).unwrap().len(), published.len());
        }
    }
}
