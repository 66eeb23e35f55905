//! The names of a bundle's members. They are parsed into these types and never used as paths.

use std::fmt;

use super::name::decimal;
use super::{Digest, hex, limits, unhex};

/// A file inside a bundle, as its name identifies it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Member {
    Label,
    Root { version: u32 },
    Release,
    RootSignature { version: u32, number: u32 },
    ReleaseSignature { number: u32 },
    Payload(Payload, Encoding),
}

/// What follows the signed head.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payload {
    Snapshot(Digest),
    Page(Digest),
    Blob(Digest),
    Piece { blob: Digest, index: u32, checksum: PieceChecksum },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Plain,
    Zstd,
}

/// The start of a piece's SHA-256. It finds accidents; only the whole blob's digest finds forgery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PieceChecksum([u8; 8]);

impl PieceChecksum {
    pub fn of(piece: &[u8]) -> Self {
        let digest = Digest::of(piece);
        Self(std::array::from_fn(|index| digest.as_bytes()[index]))
    }
}

/// How many pieces a blob has on the fixed grid.
pub fn piece_count(blob_size: u64) -> u32 {
    u32::try_from(blob_size.div_ceil(limits::PIECE_BYTES)).unwrap_or(u32::MAX)
}

/// The length of one piece; zero beyond the blob's end.
pub fn piece_length(blob_size: u64, index: u32) -> u64 {
    blob_size.saturating_sub(u64::from(index) * limits::PIECE_BYTES).min(limits::PIECE_BYTES)
}

impl Member {
    pub fn parse(name: &str) -> Option<Self> {
        let (stem, encoding) = name.strip_suffix(".zst").map_or((name, Encoding::Plain), |stem| (stem, Encoding::Zstd));
        let payload = match stem.split(['/', '.']).collect::<Vec<_>>()[..] {
            ["snapshot", digest] => Payload::Snapshot(digest.parse().ok()?),
            ["pages", digest] => Payload::Page(digest.parse().ok()?),
            ["blobs", digest] => Payload::Blob(digest.parse().ok()?),
            ["pieces", blob, index, checksum] => Payload::Piece {
                blob: blob.parse().ok()?,
                index: decimal(index)?,
                checksum: PieceChecksum(unhex(checksum)?),
            },
            ["label"] => return Self::Label.if_written_as(name),
            ["release", "json"] => return Self::Release.if_written_as(name),
            ["release", number, "sig"] => {
                return Self::ReleaseSignature { number: decimal(number)? }.if_written_as(name);
            }
            ["roots", version, "root", "json"] => return Self::Root { version: decimal(version)? }.if_written_as(name),
            ["roots", version, number, "sig"] => {
                return Self::RootSignature { version: decimal(version)?, number: decimal(number)? }
                    .if_written_as(name);
            }
            _ => return None,
        };
        Self::Payload(payload, encoding).if_written_as(name)
    }

    /// Refuses every spelling but the one that `Display` writes.
    fn if_written_as(self, name: &str) -> Option<Self> {
        (self.to_string() == name).then_some(self)
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Label => f.write_str("label"),
            Self::Root { version } => write!(f, "roots/{version}/root.json"),
            Self::Release => f.write_str("release.json"),
            Self::RootSignature { version, number } => write!(f, "roots/{version}/{number}.sig"),
            Self::ReleaseSignature { number } => write!(f, "release.{number}.sig"),
            Self::Payload(payload, Encoding::Plain) => payload.fmt(f),
            Self::Payload(payload, Encoding::Zstd) => write!(f, "{payload}.zst"),
        }
    }
}

impl fmt::Display for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Snapshot(digest) => write!(f, "snapshot/{digest}"),
            Self::Page(digest) => write!(f, "pages/{digest}"),
            Self::Blob(digest) => write!(f, "blobs/{digest}"),
            Self::Piece { blob, index, checksum } => write!(f, "pieces/{blob}.{index}.{}", hex(&checksum.0)),
        }
    }
}
