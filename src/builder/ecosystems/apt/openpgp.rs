//! The few OpenPGP packets that apt needs (RFC 9580): a version 4 Ed25519 key, and a cleartext signature.
//!
//! Locks hold signatures over these bytes, so their spelling can never change.

use base64::Engine;
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};
use sha2::Digest;

use crate::console::{self, Error, IoContext, Result};
use crate::format::{hex, unhex};
use crate::os::durable;
use crate::os::file::read_capped;
use crate::store::Writer;

/// In the builder's store.
pub const KEY_FILE: &str = "apt-key";

/// When the key and every signature claim to be from: 2020-01-01, which no sandbox's clock is before.
const CREATED: [u8; 4] = 1_577_836_800_u32.to_be_bytes();
const USER_ID: &[u8] = b"sealift";
const EDDSA: u8 = 22;
const SHA512: u8 = 10;
/// With its length before it.
const ED25519_OID: [u8; 10] = [9, 0x2b, 0x06, 0x01, 0x04, 0x01, 0xda, 0x47, 0x0f, 0x01];

/// A public key, its signature on itself, and its signature on one text. Each is raw Ed25519, in hexadecimal.
#[derive(Serialize, Deserialize)]
pub struct Seal {
    key: String,
    certification: String,
    signature: String,
}

/// What a signature is about.
#[derive(Clone, Copy)]
enum Subject<'a> {
    OwnKey,
    Text(&'a str),
}

impl Seal {
    pub fn sign(text: &str, store: &Writer) -> Result<Self> {
        Ok(Self::with_key(&stored_key(store)?, text))
    }

    fn with_key(secret: &SigningKey, text: &str) -> Self {
        let key = Key(secret.verifying_key());
        let sign = |subject| hex(&secret.sign(&key.digest(subject)).to_bytes());
        Self { key: hex(key.0.as_bytes()), certification: sign(Subject::OwnKey), signature: sign(Subject::Text(text)) }
    }

    pub fn has_key_of(&self, other: &Self) -> bool {
        self.key == other.key
    }

    fn key(&self) -> Option<Key> {
        VerifyingKey::from_bytes(&unhex(&self.key)?).ok().map(Key)
    }

    /// The key as apt takes it. `None` unless its signature holds.
    pub fn certificate(&self) -> Option<String> {
        let key = self.key()?;
        let certification = key.signature_packet(Subject::OwnKey, &self.certification)?;
        Some(armor("PUBLIC KEY BLOCK", &[packet(6, &key.body()), packet(13, USER_ID), certification].concat()))
    }

    /// `None` unless this is a signature of that text, in which no line may start with a dash or end with a space.
    pub fn in_release(&self, text: &str) -> Option<String> {
        let signature = self.key()?.signature_packet(Subject::Text(text), &self.signature)?;
        Some(format!("-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA512\n\n{text}{}", armor("SIGNATURE", &signature)))
    }
}

fn stored_key(store: &Writer) -> Result<SigningKey> {
    let path = store.dir().join(KEY_FILE);
    if let Some(text) = read_capped(&path, 1024)? {
        let seed = unhex(String::from_utf8_lossy(&text).trim()).ok_or_else(|| {
            Error::failed(format!("{} is damaged: it is not 64 hexadecimal digits", path.display()))
                .hint("put a copy back, or remove it to get a new key, after which sandboxes must run setup.sh again")
        })?;
        return Ok(SigningKey::from_bytes(&seed));
    }
    let mut seed = [0; 32];
    // The kernel never cuts a request of this size short.
    rustix::rand::getrandom(&mut seed, rustix::rand::GetRandomFlags::empty()).cannot("get random bytes for", &path)?;
    durable::write(&path, format!("{}\n", hex(&seed)).as_bytes(), 0o600)?;
    console::note(format_args!("made a new key for the apt repository; keep a copy of {}", path.display()));
    Ok(SigningKey::from_bytes(&seed))
}

struct Key(VerifyingKey);

impl Key {
    /// Section 5.5.5.5.
    fn body(&self) -> Vec<u8> {
        [&[4][..], &CREATED, &[EDDSA], &ED25519_OID, &integer(&[&[0x40][..], self.0.as_bytes()].concat())].concat()
    }

    /// As fingerprints and signatures hash it.
    fn framed(&self) -> Vec<u8> {
        let body = self.body();
        [&[0x99, 0, body.len() as u8][..], &body].concat()
    }

    fn fingerprint(&self) -> [u8; 20] {
        sha1::Sha1::digest(self.framed()).into()
    }

    /// The part of a signature packet that is itself signed (section 5.2.3).
    fn signed_fields(&self, subject: Subject<'_>) -> Vec<u8> {
        let (kind, key_flags): (u8, &[u8]) = match subject {
            Subject::OwnKey => (0x13, &[2, 27, 0x03]),
            Subject::Text(_) => (0x01, &[]),
        };
        let subpackets = [&[5, 2][..], &CREATED, &[22, 33, 4], &self.fingerprint(), key_flags].concat();
        [&[4, kind, EDDSA, SHA512, 0, subpackets.len() as u8][..], &subpackets].concat()
    }

    /// Section 5.2.4.
    fn digest(&self, subject: Subject<'_>) -> [u8; 64] {
        let data = match subject {
            Subject::OwnKey => [&self.framed()[..], &[0xb4, 0, 0, 0, USER_ID.len() as u8], USER_ID].concat(),
            Subject::Text(text) => text.lines().collect::<Vec<_>>().join("\r\n").into_bytes(),
        };
        let fields = self.signed_fields(subject);
        sha2::Sha512::digest([&data[..], &fields, &[4, 0xff, 0, 0, 0, fields.len() as u8]].concat()).into()
    }

    fn signature_packet(&self, subject: Subject<'_>, signature: &str) -> Option<Vec<u8>> {
        let (signature, digest) = (Signature::from_bytes(&unhex(signature)?), self.digest(subject));
        self.0.verify_strict(&digest, &signature).ok()?;
        let issuer = [&[0, 10, 9, 16][..], &self.fingerprint()[12..]].concat();
        let (r, s) = (integer(signature.r_bytes()), integer(signature.s_bytes()));
        Some(packet(2, &[&self.signed_fields(subject)[..], &issuer, &digest[..2], &r, &s].concat()))
    }
}

/// A length in bits, then the number without leading zeros (section 3.2).
fn integer(bytes: &[u8]) -> Vec<u8> {
    let bytes = &bytes[bytes.iter().take_while(|byte| **byte == 0).count()..];
    let bits = bytes.first().map_or(0, |first| bytes.len() as u16 * 8 - first.leading_zeros() as u16);
    [&bits.to_be_bytes()[..], bytes].concat()
}

/// Every body here is under 192 bytes, so its length takes one (section 4.2.1.1).
fn packet(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[0xc0 | tag, body.len() as u8][..], body].concat()
}

/// Section 6. The checksum is optional there, but gpgv can misread armor without one.
fn armor(label: &str, bytes: &[u8]) -> String {
    let base64 = |bytes: &[u8]| base64::engine::general_purpose::STANDARD.encode(bytes) + "\n";
    let step = |crc: u32, _| if crc & 0x80_0000 == 0 { crc << 1 } else { (crc << 1) ^ 0x186_4cfb };
    let crc = bytes.iter().fold(0xb7_04ce, |crc, byte| (0..8).fold(crc ^ (u32::from(*byte) << 16), step));
    let lines: String = bytes.chunks(48).map(base64).collect();
    format!("-----BEGIN PGP {label}-----\n\n{lines}={}-----END PGP {label}-----\n", base64(&crc.to_be_bytes()[1..]))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// One signature in 128 has a half that starts with a zero byte, and is shorter for it.
    #[test]
    fn gpg_accepts_signatures_of_every_length_and_no_other_text() {
        let secret = SigningKey::from_bytes(&[7; 32]);
        let dir = tempfile::tempdir().unwrap();
        let verdict = |seal: &Seal, document: String| {
            std::fs::write(dir.path().join("key"), seal.certificate().unwrap()).unwrap();
            std::fs::write(dir.path().join("text"), document).unwrap();
            let script = "gpg --homedir . --dearmor <key >key.gpg && gpgv --homedir . --keyring ./key.gpg text";
            Command::new("sh").args(["-c", script]).current_dir(&dir).output().unwrap().status.success()
        };
        for zero_at in [0, 64] {
            let mut sealed =
                (0..).map(|n| format!("A: {n}\nB: c\n")).map(|text| (Seal::with_key(&secret, &text), text));
            let (seal, text) = sealed.find(|(seal, _)| seal.signature[zero_at..].starts_with("00")).unwrap();
            let signed = seal.in_release(&text).unwrap();
            assert!(verdict(&seal, signed.clone()));
            assert!(!verdict(&seal, signed.replace("B: c", "B: d")));
            assert_eq!(seal.in_release("A: other\n"), None);
        }
    }
}
