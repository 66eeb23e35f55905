//! The two X.509 certificates of stand-in mode (RFC 5280), in DER. They are only written, never parsed.

use std::net::IpAddr;

use ring::error::Unspecified;
use ring::rand::SystemRandom;
use ring::signature::{EcdsaKeyPair, KeyPair};

use crate::format::{Digest, hex};

const BOOLEAN: u8 = 0x01;
const INTEGER: u8 = 0x02;
const BITS: u8 = 0x03;
const OCTETS: u8 = 0x04;
const OID: u8 = 0x06;
const UTF8: u8 = 0x0c;
const UTC_TIME: u8 = 0x17;
const GENERALIZED_TIME: u8 = 0x18;
const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;
/// Added to a field's number, for a field that holds bytes or other fields.
const IMPLICIT: u8 = 0x80;
const EXPLICIT: u8 = 0xa0;

const ECDSA_WITH_SHA256: &[u8] = &[0x2a, 0x86, 0x48, 0xce, 0x3d, 0x04, 0x03, 0x02];
const EC_PUBLIC_KEY: &[u8] = &[0x2a, 0x86, 0x48, 0xce, 0x3d, 0x02, 0x01];
const P256: &[u8] = &[0x2a, 0x86, 0x48, 0xce, 0x3d, 0x03, 0x01, 0x07];
const SERVER_AUTH: &[u8] = &[0x2b, 0x06, 0x01, 0x05, 0x05, 0x07, 0x03, 0x01];
const COMMON_NAME: &[u8] = &[0x55, 0x04, 0x03];

/// By their last arc under 2.5.29.
#[derive(Clone, Copy)]
enum Extension {
    SubjectKeyId = 14,
    KeyUsage = 15,
    SubjectAltName = 17,
    BasicConstraints = 19,
    AuthorityKeyId = 35,
    ExtendedKeyUsage = 37,
}

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let value = parts.concat();
    let length: Vec<u8> = value.len().to_be_bytes().into_iter().skip_while(|byte| *byte == 0).collect();
    match value.len() {
        short @ ..0x80 => [&[tag, short as u8], &value[..]].concat(),
        _ => [&[tag, 0x80 | length.len() as u8], &length[..], &value].concat(),
    }
}

fn extension(kind: Extension, value: &[u8]) -> Vec<u8> {
    let is_critical = matches!(kind, Extension::KeyUsage | Extension::BasicConstraints);
    let critical = if is_critical { der(BOOLEAN, &[&[0xff]]) } else { Vec::new() };
    der(SEQUENCE, &[&der(OID, &[&[0x55, 0x1d, kind as u8]]), &critical, &der(OCTETS, &[value])])
}

fn key_id(key: &EcdsaKeyPair) -> Vec<u8> {
    Digest::of(key.public_key().as_ref()).as_bytes()[..20].to_vec()
}

/// Each key has a name of its own, so that a client can trust several authorities at once.
pub fn name_of(key: &EcdsaKeyPair) -> Vec<u8> {
    let name = format!("sealift stand-in {}", hex(&key_id(key)[..8]));
    der(SEQUENCE, &[&der(SET, &[&der(SEQUENCE, &[&der(OID, &[COMMON_NAME]), &der(UTF8, &[name.as_bytes()])])])])
}

/// An authority that can vouch for servers, and for no further authority.
pub fn authority(key: &EcdsaKeyPair) -> Result<Vec<u8>, Unspecified> {
    let constraints = der(SEQUENCE, &[&der(BOOLEAN, &[&[0xff]]), &der(INTEGER, &[&[0]])]);
    let signs_certificates = der(BITS, &[&[2, 0b0000_0100]]);
    let extensions =
        [extension(Extension::BasicConstraints, &constraints), extension(Extension::KeyUsage, &signs_certificates)];
    issue(key, key, &extensions.concat())
}

/// `host` is a name or an IP address.
pub fn server(authority: &EcdsaKeyPair, key: &EcdsaKeyPair, host: &str) -> Result<Vec<u8>, Unspecified> {
    let name = match host.trim_matches(['[', ']']).parse() {
        Ok(IpAddr::V4(address)) => der(IMPLICIT + 7, &[&address.octets()]),
        Ok(IpAddr::V6(address)) => der(IMPLICIT + 7, &[&address.octets()]),
        Err(_) => der(IMPLICIT + 2, &[host.trim_end_matches('.').as_bytes()]),
    };
    let signs_handshakes = der(BITS, &[&[7, 0b1000_0000]]);
    let extensions = [
        extension(Extension::SubjectAltName, &der(SEQUENCE, &[&name])),
        extension(Extension::KeyUsage, &signs_handshakes),
        extension(Extension::ExtendedKeyUsage, &der(SEQUENCE, &[&der(OID, &[SERVER_AUTH])])),
    ];
    issue(authority, key, &extensions.concat())
}

fn issue(issuer: &EcdsaKeyPair, subject: &EcdsaKeyPair, extensions: &[u8]) -> Result<Vec<u8>, Unspecified> {
    let serial = Digest::of(&[subject.public_key().as_ref(), extensions].concat());
    let algorithm = der(SEQUENCE, &[&der(OID, &[ECDSA_WITH_SHA256])]);
    let key_kind = der(SEQUENCE, &[&der(OID, &[EC_PUBLIC_KEY]), &der(OID, &[P256])]);
    let key_ids = [
        extension(Extension::SubjectKeyId, &der(OCTETS, &[&key_id(subject)])),
        extension(Extension::AuthorityKeyId, &der(SEQUENCE, &[&der(IMPLICIT, &[&key_id(issuer)])])),
    ];
    let signed = der(
        SEQUENCE,
        &[
            // Version 3.
            &der(EXPLICIT, &[&der(INTEGER, &[&[2]])]),
            &der(INTEGER, &[&[1], &serial.as_bytes()[..15]]),
            &algorithm,
            &name_of(issuer),
            // An isolated host's clock may be anywhere. The second time is the RFC's way to say "no expiry".
            &der(SEQUENCE, &[&der(UTC_TIME, &[b"700101000000Z"]), &der(GENERALIZED_TIME, &[b"99991231235959Z"])]),
            &name_of(subject),
            &der(SEQUENCE, &[&key_kind, &der(BITS, &[&[0], subject.public_key().as_ref()])]),
            &der(EXPLICIT + 3, &[&der(SEQUENCE, &[extensions, &key_ids.concat()])]),
        ],
    );
    let signature = issuer.sign(&SystemRandom::new(), &signed)?;
    Ok(der(SEQUENCE, &[&signed, &algorithm, &der(BITS, &[&[0], signature.as_ref()])]))
}
