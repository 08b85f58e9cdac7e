//! The check of a release's signature, against the real GnuPG.

use std::{fs, process::Command};

use plangate_functions::openpgp::verify;
use plangate_spec::engine::EngineName;

use crate::support::program;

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
        let mut command = Command::new(program("gpg"));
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
    }
}
