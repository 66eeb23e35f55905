//! The few OpenPGP packets that a signed repository needs: a version 4 Ed25519 key, and a cleartext signature.
//!
//! Section numbers are those of RFC 9580. Locks hold signatures over these bytes, so their spelling can never change.

use base64::Engine;
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};
use sha2::Digest;

use crate::format::{hex, unhex};

/// When the key and every signature claim to be from: 2020-01-01, which no sandbox's clock is before.
const CREATED: [u8; 4] = 1_577_836_800_u32.to_be_bytes();
const USER_ID: &[u8] = b"sealift";
/// The version of keys and signatures.
const VERSION: u8 = 4;
/// The algorithms EdDSALegacy (section 9.1) and SHA2-512 (section 9.5).
const EDDSA: u8 = 22;
const SHA512: u8 = 10;
/// Section 9.2.
const ED25519_OID: [u8; 9] = [0x2b, 0x06, 0x01, 0x04, 0x01, 0xda, 0x47, 0x0f, 0x01];
/// Starts a point in its curve's own encoding (section 11.2.2).
const NATIVE_POINT: u8 = 0x40;

/// The bits that start a packet (section 4.2), and the types of packets (section 5).
const PACKET: u8 = 0xc0;
const SIGNATURE_PACKET: u8 = 2;
const PUBLIC_KEY_PACKET: u8 = 6;
const USER_ID_PACKET: u8 = 13;

/// The types of signatures (section 5.2.1).
const OF_TEXT: u8 = 0x01;
const POSITIVE_CERTIFICATION: u8 = 0x13;

/// The types of a signature's subpackets (section 5.2.3.7).
const CREATION_TIME: u8 = 2;
const ISSUER_KEY_ID: u8 = 16;
const KEY_FLAGS: u8 = 27;
const ISSUER_FINGERPRINT: u8 = 33;
/// Section 5.2.3.29.
const MAY_CERTIFY_AND_SIGN: u8 = 0x03;
/// A key's id is the end of its fingerprint (section 5.5.4.2).
const KEY_ID_BYTES: usize = 8;

/// What comes before a key, a user id and the trailer's length when they are hashed (section 5.2.4).
const HASHED_KEY: u8 = 0x99;
const HASHED_USER_ID: u8 = 0xb4;
const HASHED_TRAILER: u8 = 0xff;

/// The checksum of armor (section 6.1.1).
const CRC24_START: u32 = 0xb7_04ce;
const CRC24_GENERATOR: u32 = 0x186_4cfb;
const CRC24_TOP_BIT: u32 = 0x80_0000;
/// This many bytes fill a line of 64 characters.
const ARMOR_LINE_BYTES: usize = 48;

/// A public key, its signature on itself, and its signature on one text. Each is raw Ed25519, in hexadecimal.
#[derive(Clone, Serialize, Deserialize)]
pub struct TextSignature {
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

impl TextSignature {
    pub fn new(secret: &SigningKey, text: &str) -> Self {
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

    /// The key as clients import it. `None` unless its signature holds.
    pub fn certificate(&self) -> Option<String> {
        let key = self.key()?;
        let certification = key.signature_packet(Subject::OwnKey, &self.certification)?;
        Some(armor(
            "PUBLIC KEY BLOCK",
            &[packet(PUBLIC_KEY_PACKET, &key.body()), packet(USER_ID_PACKET, USER_ID), certification].concat(),
        ))
    }

    /// `None` unless this is a signature of that text, in which no line may start with a dash or end with a space.
    pub fn clearsigned(&self, text: &str) -> Option<String> {
        let signature = self.key()?.signature_packet(Subject::Text(text), &self.signature)?;
        Some(format!("-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA512\n\n{text}{}", armor("SIGNATURE", &signature)))
    }
}

struct Key(VerifyingKey);

impl Key {
    /// Sections 5.5.2.2 and 5.5.5.5.
    fn body(&self) -> Vec<u8> {
        let point = integer(&[&[NATIVE_POINT][..], self.0.as_bytes()].concat());
        [&[VERSION][..], &CREATED, &[EDDSA, ED25519_OID.len() as u8], &ED25519_OID, &point].concat()
    }

    /// The public key as fingerprints and signatures hash it.
    fn framed(&self) -> Vec<u8> {
        let body = self.body();
        [&[HASHED_KEY][..], &two_byte_length(&body), &body].concat()
    }

    fn fingerprint(&self) -> [u8; 20] {
        sha1::Sha1::digest(self.framed()).into()
    }

    /// The part of a signature packet that is itself signed (section 5.2.3).
    fn signed_fields(&self, subject: Subject<'_>) -> Vec<u8> {
        let (kind, key_flags) = match subject {
            Subject::OwnKey => (POSITIVE_CERTIFICATION, subpacket(KEY_FLAGS, &[MAY_CERTIFY_AND_SIGN])),
            Subject::Text(_) => (OF_TEXT, Vec::new()),
        };
        let issuer = subpacket(ISSUER_FINGERPRINT, &[&[VERSION][..], &self.fingerprint()].concat());
        let subpackets = [subpacket(CREATION_TIME, &CREATED), issuer, key_flags].concat();
        [&[VERSION, kind, EDDSA, SHA512][..], &two_byte_length(&subpackets), &subpackets].concat()
    }

    /// Section 5.2.4.
    fn digest(&self, subject: Subject<'_>) -> [u8; 64] {
        let data = match subject {
            Subject::OwnKey => [&self.framed()[..], &[HASHED_USER_ID], &four_byte_length(USER_ID), USER_ID].concat(),
            Subject::Text(text) => text.lines().collect::<Vec<_>>().join("\r\n").into_bytes(),
        };
        let fields = self.signed_fields(subject);
        let trailer = [&[VERSION, HASHED_TRAILER][..], &four_byte_length(&fields)].concat();
        sha2::Sha512::digest([data, fields, trailer].concat()).into()
    }

    /// Section 5.2.3.
    fn signature_packet(&self, subject: Subject<'_>, signature: &str) -> Option<Vec<u8>> {
        let (signature, digest) = (Signature::from_bytes(&unhex(signature)?), self.digest(subject));
        self.0.verify_strict(&digest, &signature).ok()?;
        let unsigned = subpacket(ISSUER_KEY_ID, self.fingerprint().last_chunk::<KEY_ID_BYTES>()?);
        let digest_start: [u8; 2] = *digest.first_chunk()?;
        let (r, s) = (integer(signature.r_bytes()), integer(signature.s_bytes()));
        let body = [&self.signed_fields(subject)[..], &two_byte_length(&unsigned), &unsigned, &digest_start, &r, &s];
        Some(packet(SIGNATURE_PACKET, &body.concat()))
    }
}

fn two_byte_length(bytes: &[u8]) -> [u8; 2] {
    (bytes.len() as u16).to_be_bytes()
}

fn four_byte_length(bytes: &[u8]) -> [u8; 4] {
    (bytes.len() as u32).to_be_bytes()
}

/// Its length counts its type (section 5.2.3.7).
fn subpacket(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[body.len() as u8 + 1, kind][..], body].concat()
}

/// A length in bits, then the number without leading zeros (section 3.2).
fn integer(bytes: &[u8]) -> Vec<u8> {
    let bytes = &bytes[bytes.iter().take_while(|byte| **byte == 0).count()..];
    let bits = bytes.first().map_or(0, |first| bytes.len() as u16 * 8 - first.leading_zeros() as u16);
    [&bits.to_be_bytes()[..], bytes].concat()
}

/// Every body here is under 192 bytes, so its length takes one (section 4.2.1.1).
fn packet(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[PACKET | tag, body.len() as u8][..], body].concat()
}

/// Section 6. The checksum is optional there, but gpgv can misread armor without one.
fn armor(label: &str, bytes: &[u8]) -> String {
    let base64 = |bytes: &[u8]| base64::engine::general_purpose::STANDARD.encode(bytes) + "\n";
    let step = |crc: u32, _| if crc & CRC24_TOP_BIT == 0 { crc << 1 } else { (crc << 1) ^ CRC24_GENERATOR };
    let crc = bytes.iter().fold(CRC24_START, |crc, byte| (0..8).fold(crc ^ (u32::from(*byte) << 16), step));
    let lines: String = bytes.chunks(ARMOR_LINE_BYTES).map(base64).collect();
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
        let verdict = |signature: &TextSignature, document: String| {
            std::fs::write(dir.path().join("key"), signature.certificate().unwrap()).unwrap();
            std::fs::write(dir.path().join("text"), document).unwrap();
            let script = "gpg --homedir . --dearmor <key >key.gpg && gpgv --homedir . --keyring ./key.gpg text";
            Command::new("sh").args(["-c", script]).current_dir(&dir).output().unwrap().status.success()
        };
        for zero_at in [0, 64] {
            let mut signed_texts =
                (0..).map(|n| format!("A: {n}\nB: c\n")).map(|text| (TextSignature::new(&secret, &text), text));
            let (signature, text) =
                signed_texts.find(|(signature, _)| signature.signature[zero_at..].starts_with("00")).unwrap();
            let signed = signature.clearsigned(&text).unwrap();
            assert!(verdict(&signature, signed.clone()));
            assert!(!verdict(&signature, signed.replace("B: c", "B: d")));
            assert_eq!(signature.clearsigned("A: other\n"), None);
        }
    }
}
