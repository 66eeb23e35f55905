//! A pinned file, and the places that ask for things.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Checksum, PublicUrl, Purl};
use crate::format::{BlobRef, Time};

/// A file and a line that asked for something.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// The file's path, as the user would name it from the manifest's folder.
    pub file: Arc<str>,
    pub line: Option<usize>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// One file to carry, such as a wheel, a crate or an image's layer.
///
/// It is a line of `sealift.lock`, and says enough to find the file again and to know it by its checksum. A package
/// may have many. The lock is sorted as text, so the order of these fields is the order of its lines.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Artifact {
    pub purl: Purl,
    /// Its usual file name, by which it is first looked for in `from` folders.
    pub name: String,
    pub checksum: Checksum,
    /// Only if an input or the upstream states it, so that a lock does not depend on a store.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<PublicUrl>,
    /// When the upstream published it, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub released: Option<Time>,
    /// The files that asked for it.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub by: BTreeSet<String>,
    /// Why it was added, if none of those files names it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    /// When an update would have dropped it, if only `keep` has it here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dropped: Option<Time>,
}

impl Artifact {
    pub fn new(purl: Purl, name: impl Into<String>, checksum: Checksum, asked_at: &Place) -> Self {
        let by = BTreeSet::from([asked_at.file.to_string()]);
        Self { purl, name: name.into(), checksum, size: None, url: None, released: None, by, why: None, dropped: None }
    }

    /// A file whose bytes have been seen, pinned by their SHA-256 and size.
    pub fn of_blob(purl: Purl, name: impl Into<String>, blob: BlobRef, asked_at: &Place) -> Self {
        Self { size: Some(blob.size), ..Self::new(purl, name, Checksum::Sha256(blob.sha256), asked_at) }
    }

    /// Two artifacts with one identity are one line of the lock.
    pub fn identity(&self) -> impl Ord + '_ {
        (&self.purl, &self.name, &self.checksum, &self.url)
    }

    /// Takes in what a second request for the same file knows.
    pub fn absorb(&mut self, other: &mut Self) {
        self.by.append(&mut other.by);
        self.size = self.size.or(other.size);
        self.released = self.released.or(other.released);
        self.why = self.why.take().zip(other.why.take()).map(|(ours, theirs)| ours.min(theirs));
    }
}

/// An artifact whose bytes are in the store.
pub struct Fetched<'a, Facts> {
    pub artifact: &'a Artifact,
    pub facts: &'a Facts,
    pub blob: BlobRef,
}
