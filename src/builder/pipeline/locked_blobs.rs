//! The blobs that each `sealift.lock` names, noted in the store so that `gc` keeps them before any release lists them.
//!
//! Some cannot be had again: git packs differ each time they are made, and an upstream may change a plain file.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::lock;
use crate::builder::project::HashCache;
use crate::console::{Error, IoContext, Result};
use crate::format::{Channel, Digest, encode_line};
use crate::os::durable;
use crate::store::{Store, Writer};

/// A folder of the store, with a note for each lock, named by the digest of the lock's path.
const NOTES: &str = "locks";

#[derive(Serialize, Deserialize)]
struct Note {
    channel: Channel,
    lock: String,
    blobs: BTreeSet<Digest>,
    /// Their files are too many to note, and are read from the lock itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    libraries: Vec<String>,
}

fn add_libraries(note: &Note, hash_cache: &HashCache, blobs: &mut HashSet<Digest>) -> Result<()> {
    if note.libraries.is_empty() {
        return Ok(());
    }
    let mut stored = lock::read(Path::new(&note.lock))?.unwrap_or_default();
    for (_, lines) in note.libraries.iter().filter_map(|id| stored.take_library(id)) {
        lines.each::<serde::de::IgnoredAny>(|_, entries| {
            let files = entries.iter().flat_map(|entry| &entry.files);
            blobs.extend(files.filter_map(|file| hash_cache.sha256_of(&file.checksum)));
            Ok(())
        })?;
    }
    Ok(())
}

/// Replaces what an earlier lock at this path named.
pub fn note(
    writer: &Writer,
    channel: &Channel,
    lock: &Path,
    blobs: BTreeSet<Digest>,
    libraries: Vec<String>,
) -> Result<()> {
    let lock = lock.canonicalize().cannot("find", lock)?;
    let folder = writer.dir().join(NOTES);
    let path = folder.join(Digest::of(lock.as_os_str().as_encoded_bytes()).to_string());
    let bytes = encode_line(&Note { channel: channel.clone(), lock: lock.to_string_lossy().into(), blobs, libraries });
    if fs::read(&path).is_ok_and(|stored| stored == bytes) {
        return Ok(());
    }
    fs::create_dir_all(&folder).cannot("create", &folder)?;
    durable::write(&path, &bytes, durable::READ_ONLY)
}

/// Newest first.
fn note_files(store: &Store) -> Result<Vec<(SystemTime, PathBuf)>> {
    let (folder, mut files) = (store.dir().join(NOTES), Vec::new());
    if !fs::exists(&folder).cannot("list", &folder)? {
        return Ok(files);
    }
    for entry in fs::read_dir(&folder).cannot("list", &folder)? {
        let entry = entry.cannot("list", &folder)?;
        if entry.file_name().to_string_lossy().parse::<Digest>().is_ok() {
            files
                .push((entry.metadata().and_then(|file| file.modified()).cannot("read", &entry.path())?, entry.path()));
        }
    }
    files.sort_by(|a, b| b.cmp(a));
    Ok(files)
}

/// What the locks name. A lock that is gone may only have moved, so it counts until its channel is locked again.
/// With a writer, the notes that no longer count are removed.
pub fn blobs(store: &Store, writer: Option<&Writer>) -> Result<HashSet<Digest>> {
    let (mut blobs, mut newest, hash_cache) = (HashSet::new(), HashMap::new(), HashCache::in_store(store));
    for (noted, path) in note_files(store)? {
        let note: Note = serde_json::from_slice(&fs::read(&path).cannot("read", &path)?).map_err(|cause| {
            Error::failed(format!("{} is damaged, so what a lock needs is unknown: {cause}", path.display()))
                .hint("run `sealift lock` in each project, and remove that file if it is still damaged")
        })?;
        let is_newest = *newest.entry(note.channel.clone()).or_insert(noted) == noted;
        if is_newest || fs::exists(&note.lock).unwrap_or(true) {
            add_libraries(&note, &hash_cache, &mut blobs)?;
            blobs.extend(note.blobs);
        } else if writer.is_some() {
            fs::remove_file(&path).cannot("remove", &path)?;
        }
    }
    Ok(blobs)
}
