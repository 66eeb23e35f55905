//! One build of a library, as `sealift.lock` has it.

use serde::{Deserialize, Serialize};

use super::Build;
use crate::builder::fetch::Wanted;
use crate::builder::model::{Artifact, Checksum, PublicUrl, Purl};
use crate::console::{Error, Result};
use crate::format::{BlobRef, Time};

#[derive(Clone, Serialize, Deserialize)]
pub struct File {
    pub name: String,
    pub checksum: Checksum,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<PublicUrl>,
}

/// Its line also has its library and its package's name, in front. All before `files` tells it from any other line.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry<Facts> {
    pub version: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub variant: String,
    pub files: Vec<File>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub released: Option<Time>,
    pub facts: Facts,
    /// When an update would have dropped it, if only `keep` has it here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dropped: Option<Time>,
}

/// An entry whose files are in the store, or in a base.
pub struct Stored<Facts> {
    pub entry: Entry<Facts>,
    /// One for each file.
    pub blobs: Vec<BlobRef>,
}

impl From<&File> for Wanted {
    fn from(file: &File) -> Self {
        Self { name: file.name.clone(), checksum: Some(file.checksum), size: file.size, ..Self::default() }
    }
}

impl<Facts> Entry<Facts> {
    pub(super) fn new(build: &Build, files: Vec<File>, facts: Facts) -> Self {
        let (version, variant) = (build.version.clone(), build.variant.clone());
        Self { version, variant, files, released: build.released.map(Time::from_unix), facts, dropped: None }
    }

    pub fn artifact(&self, file: &File, purl: Purl) -> Artifact {
        let File { name, checksum, size, url } = file.clone();
        let (released, dropped) = (self.released, self.dropped);
        Artifact { purl, name, checksum, size, url, released, by: Default::default(), why: None, dropped }
    }

    pub fn first_file(&self) -> Result<&File> {
        self.files.first().ok_or_else(|| Error::bad_input(format!("the lock has no file for version {}", self.version)))
    }
}

impl<Facts> Stored<Facts> {
    pub fn files(&self) -> impl Iterator<Item = (&File, BlobRef)> {
        self.entry.files.iter().zip(self.blobs.iter().copied())
    }

    /// The package's own file, which comes before any other.
    pub fn first_file(&self) -> Result<(&File, BlobRef)> {
        self.entry.first_file().map(|file| (file, self.blobs[0]))
    }
}
