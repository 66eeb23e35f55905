//! A release's index: all that a builder needs of a base in order to write a delta, and none of its files.
//!
//! It is a bundle with the release, its snapshot and its pages, then the snapshot's notes as a zstd frame, then the
//! frame's length in eight bytes. The release's signatures cover all of it, since the snapshot has the notes' digest.

use std::fs::{self, File};
use std::io::{Read, Take, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::outbox::Packed;
use crate::builder::fetch::notes;
use crate::builder::pipeline::overview;
use crate::builder::toolkit::archive::{self, Compression};
use crate::bundle::{Pack, Packer};
use crate::console::{Error, IoContext, Progress, Result};
use crate::format::{BlobRef, Digest};
use crate::os::durable::{self, Pending};
use crate::store::Store;
use crate::trust::{Chain, VerifiedRelease};

/// No import or `send` of a folder takes a file with this ending.
const EXTENSION: &str = "sealift-index";

pub fn is_one(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case(EXTENSION))
}

pub fn write(dir: &Path, store: &Store, chain: &Chain, verified: &VerifiedRelease) -> Result<Packed> {
    let (release, pack) = (verified.release(), Pack::of_index(store, chain, verified)?);
    let path = dir.join(format!("{}.{EXTENSION}", release.name()));
    fs::create_dir_all(dir).cannot("create", dir)?;
    let (pending, mut file) = Pending::create(durable::aside(&path), durable::ORDINARY)?;
    let progress = Progress::new("writing the index", pack.parts.iter().map(|part| part.bytes()).sum());
    let mut packer = Packer::new(&pack, store, &progress, false);
    pack.parts.iter().try_for_each(|part| packer.write(part, &file, &path))?;
    let notes = overview::notes(store, release.snapshot)?.map(|digest| notes::read(store, digest)).transpose()?;
    let frame = zstd::bulk::compress(&notes.flatten().unwrap_or_default(), zstd::DEFAULT_COMPRESSION_LEVEL)
        .cannot("write", &path)?;
    file.write_all(&[&frame[..], &(frame.len() as u64).to_le_bytes()].concat())
        .and_then(|()| file.sync_all())
        .cannot("write", &path)?;
    let size = file.metadata().cannot("write", &path)?.len();
    pending.rename(&path)?;
    durable::sync_parent(&path).map(|()| Packed { path, size })
}

/// The notes of an index, not yet checked.
pub struct Notes(File, u64);

/// Gives the bundle, and the notes that follow it.
pub fn open(path: &Path) -> Result<(Take<File>, Notes)> {
    let (file, mut length) = (File::open(path).cannot("open", path)?, [0; 8]);
    let cut_short = || Error::refused("it is no whole index").hint("copy the file again from its source");
    let end = file.metadata().cannot("read", path)?.len().checked_sub(8).ok_or_else(cut_short)?;
    file.read_exact_at(&mut length, end).cannot("read", path)?;
    let start = end.checked_sub(u64::from_le_bytes(length)).ok_or_else(cut_short)?;
    Ok((file.try_clone().cannot("open", path)?.take(start), Notes(file, end - start)))
}

impl Notes {
    /// The bundle before them must have been read to its end.
    pub fn keep(self, store: &Store, snapshot: BlobRef) -> Result<()> {
        let mut bytes = Vec::new();
        let read = archive::unpack(self.0.take(self.1), Compression::Zstd, notes::NOTES_BYTES)
            .and_then(|mut notes| notes.read_to_end(&mut bytes));
        match overview::notes(store, snapshot)? {
            _ if read.is_ok() && bytes.is_empty() => Ok(()),
            Some(digest) if read.is_ok() && digest == Digest::of(&bytes) => notes::write(store, &bytes).map(drop),
            _ => Err(Error::refused("its notes are not those that its release has signed")
                .hint("copy the file again from its source; if it is still refused, treat it as tampered with")),
        }
    }
}
