//! The SHA-1 of each file, remembered in the store so that a file is read once and not at every build.

use std::collections::BTreeMap;
use std::fs;

use super::Blobs;
use crate::builder::model::{Checksum, MultiHasher};
use crate::console::{self, Result};
use crate::format::{BlobRef, Digest};
use crate::os::durable;
use crate::parallel;
use crate::store::Store;

/// A file in the builder's store: pairs of a SHA-256 and a SHA-1, then a CRC-32 of them all. Losing it costs only time.
const FILE: &str = "maven-sha1";
const PAIR: usize = 32 + 20;

type Sha1 = [u8; 20];

fn decode(bytes: &[u8]) -> Option<BTreeMap<Digest, Sha1>> {
    let (pairs, _) = bytes.split_last_chunk().filter(|(pairs, crc)| crc32fast::hash(pairs).to_le_bytes() == **crc)?;
    let read = |pair: &[u8; PAIR]| Some((Digest::from_bytes(*pair.first_chunk()?), *pair.last_chunk()?));
    pairs.as_chunks().0.iter().map(read).collect()
}

fn encode(known: &BTreeMap<Digest, Sha1>) -> Vec<u8> {
    let mut bytes: Vec<u8> =
        known.iter().flat_map(|(sha256, sha1)| sha256.as_bytes().iter().chain(sha1)).copied().collect();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

fn compute(blob: BlobRef, reader: Blobs<'_>, store: &Store) -> Result<Sha1> {
    let like = Checksum::Sha1(Sha1::default());
    match reader.sums(blob, MultiHasher::like(Some(&like)))?.like(&like) {
        Checksum::Sha1(sha1) => Ok(sha1),
        _ => Err(store.damaged_blob(blob)),
    }
}

/// One for each blob, in order. The caller holds the store's lock.
pub fn sha1_of_each(blobs: &[BlobRef], reader: Blobs<'_>, store: &Store) -> Result<Vec<Sha1>> {
    let path = store.dir().join(FILE);
    let mut known = fs::read(&path).ok().and_then(|bytes| decode(&bytes)).unwrap_or_default();
    let sums = parallel::map(blobs, |blob| {
        reader
            .noted("sha1", *blob, || known.get(&blob.sha256).copied().map_or_else(|| compute(*blob, reader, store), Ok))
    });
    let sums = sums.into_iter().collect::<Result<Vec<_>>>()?;
    let before = known.len();
    known.extend(blobs.iter().map(|blob| blob.sha256).zip(sums.iter().copied()));
    if known.len() > before
        && let Err(error) = durable::write(&path, &encode(&known), durable::ORDINARY)
    {
        console::warn(format_args!("{error}; some files will be read again"));
    }
    Ok(sums)
}
