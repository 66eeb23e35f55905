//! The digests that lock files pin files with.

use std::fmt;
use std::str::FromStr;

use sha2::Digest as _;

use crate::format::{BlobRef, Digest, Hasher, hex, text_type, unhex};

/// What a lock file or an index pins a file by, in whichever algorithm it uses. It is written as `ALGORITHM:HEX`.
///
/// The store knows files only by SHA-256, so a file with another checksum is checked as it is fetched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Checksum {
    Sha256(Digest),
    Sha512([u8; 64]),
    Sha1([u8; 20]),
}

impl Checksum {
    /// Reads hexadecimal in either case. `None` for another algorithm or a wrong length.
    pub fn from_hex(algorithm: &str, digits: &str) -> Option<Self> {
        let digits = digits.trim().to_ascii_lowercase();
        match algorithm.to_ascii_lowercase().as_str() {
            "sha256" => digits.parse().ok().map(Self::Sha256),
            "sha512" => unhex(&digits).map(Self::Sha512),
            "sha1" => unhex(&digits).map(Self::Sha1),
            _ => None,
        }
    }

    pub fn sha256(&self) -> Option<Digest> {
        if let Self::Sha256(digest) = self { Some(*digest) } else { None }
    }

    /// The first 160 bits of one that is no SHA-256. A route has it, so that a pin's blob can be told without the bytes.
    pub fn short_form(&self) -> Option<String> {
        match self {
            Self::Sha256(_) => None,
            Self::Sha512(bytes) => Some(format!("sha512:{}", hex(&bytes[..20]))),
            Self::Sha1(_) => Some(self.to_string()),
        }
    }
}

impl FromStr for Checksum {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.split_once(':')
            .and_then(|(algorithm, digits)| Self::from_hex(algorithm, digits))
            .ok_or_else(|| format!("`{text}` is not a sha256, sha512 or sha1 checksum"))
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sha256(digest) => write!(f, "sha256:{digest}"),
            Self::Sha512(bytes) => write!(f, "sha512:{}", hex(bytes)),
            Self::Sha1(bytes) => write!(f, "sha1:{}", hex(bytes)),
        }
    }
}

text_type!(Checksum);

/// Computes SHA-256, and the other checksums where they are asked for.
#[derive(Clone, Default)]
pub struct MultiHasher {
    sha256: Hasher,
    sha512: Option<sha2::Sha512>,
    sha1: Option<sha1::Sha1>,
}

/// What a [`MultiHasher`] found.
#[derive(Clone, Debug)]
pub struct Sums {
    pub blob: BlobRef,
    pub others: Vec<Checksum>,
}

impl MultiHasher {
    pub fn all() -> Self {
        Self { sha256: Hasher::default(), sha512: Some(sha2::Sha512::new()), sha1: Some(sha1::Sha1::new()) }
    }

    /// Enough to check one pin.
    pub fn like(pin: Option<&Checksum>) -> Self {
        Self {
            sha256: Hasher::default(),
            sha512: matches!(pin, Some(Checksum::Sha512(_))).then(sha2::Sha512::new),
            sha1: matches!(pin, Some(Checksum::Sha1(_))).then(sha1::Sha1::new),
        }
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.sha256.update(bytes);
        if let Some(state) = &mut self.sha512 {
            state.update(bytes);
        }
        if let Some(state) = &mut self.sha1 {
            state.update(bytes);
        }
    }

    /// Takes in everything that is left in a reader, and shows each chunk to `also`.
    pub fn read_all(
        &mut self,
        reader: impl std::io::Read,
        mut also: impl FnMut(&[u8]) -> std::io::Result<()>,
    ) -> std::io::Result<()> {
        use std::io::BufRead;

        let mut reader = std::io::BufReader::with_capacity(128 << 10, reader);
        loop {
            let chunk = reader.fill_buf()?;
            let length = chunk.len();
            if length == 0 {
                return Ok(());
            }
            self.update(chunk);
            also(chunk)?;
            reader.consume(length);
        }
    }

    pub fn size(&self) -> u64 {
        self.sha256.size()
    }

    pub fn finish(self) -> Sums {
        let sha512 = self.sha512.map(|state| Checksum::Sha512(state.finalize().into()));
        let sha1 = self.sha1.map(|state| Checksum::Sha1(state.finalize().into()));
        Sums { blob: self.sha256.finish(), others: sha512.into_iter().chain(sha1).collect() }
    }
}

impl Sums {
    /// Our checksum of the same algorithm as a pin.
    pub fn like(&self, pin: &Checksum) -> Checksum {
        let same_kind = |ours: &&Checksum| std::mem::discriminant(*ours) == std::mem::discriminant(pin);
        self.others.iter().find(same_kind).copied().unwrap_or(Checksum::Sha256(self.blob.sha256))
    }
}

/// Any one digest of all that is left in a reader, for algorithms that pin nothing in `sealift.lock`.
pub fn digest_of<Algorithm: sha2::Digest>(
    mut reader: impl std::io::Read,
) -> std::io::Result<sha2::digest::Output<Algorithm>> {
    let (mut hasher, mut chunk) = (Algorithm::new(), vec![0; 64 << 10]);
    loop {
        match reader.read(&mut chunk)? {
            0 => return Ok(hasher.finalize()),
            length => hasher.update(&chunk[..length]),
        }
    }
}
