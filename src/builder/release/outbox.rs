//! Puts a pack's files in a folder, so that the folder never shows a misleading mix.
//!
//! The files are written under hidden names. Only when all are whole is an earlier pack of the
//! same release and base removed, and the new one given its names.

use std::fs::{self, File};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::bundle::{EXTENSION, Opened, Pack, Packer, inputs};
use crate::console::{self, Error, IoContext, Progress, Result, units};
use crate::format::Release;
use crate::os::durable::{self, Pending};
use crate::os::interrupt;
use crate::store::Store;
use crate::trust::Chain;

#[derive(Serialize)]
pub struct Packed {
    pub path: PathBuf,
    pub size: u64,
}

/// A pack that is written and synced, but still hidden.
pub struct Staged {
    files: Vec<(Pending, Packed)>,
    replaced: Vec<PathBuf>,
}

/// The files that a pack replaces. Fails if the folder has another release of the same name.
fn earlier_pack(
    dir: &Path,
    pack: &Pack,
    only: Option<NonZeroU32>,
    chain: &Chain,
    release: Option<&Release>,
) -> Result<Vec<PathBuf>> {
    let mut replaced = Vec::new();
    let Some(first) = pack.parts.first() else { return Ok(replaced) };
    let ours = first.label();
    for path in inputs::in_folder(dir)? {
        let Some(opened) = File::open(&path).ok().and_then(|file| Opened::new(file).ok()) else { continue };
        let theirs = opened.label().clone();
        if theirs.release != ours.release || (release.is_none() && theirs.roots != ours.roots) {
            continue;
        }
        let signed = opened.verify_roots(chain).and_then(|roots| roots.verify_release());
        if !signed.is_ok_and(|signed| signed.as_ref().map(|(verified, _)| verified.release()) == release) {
            return Err(Error::bad_input(format!(
                "{} has this bundle's name, but is another one, or is damaged",
                path.display()
            ))
            .hint("move it away, or choose another `--out`")
            .hint("if this store is new, `sealift restore` on the old bundles brings back the count"));
        }
        // A pack that needs other channels' files never replaces one that does not.
        let needs_as_much = path.file_name().unwrap_or_default().to_string_lossy().contains(&first.needs);
        let is_sibling =
            theirs.part.pack == ours.part.pack && only.is_some_and(|only| only.get() != theirs.part.number);
        if theirs.part.base == ours.part.base && needs_as_much && !is_sibling {
            replaced.push(path);
        }
    }
    Ok(replaced)
}

/// Removes what an interrupted run left of a channel's packs. The caller holds the store's lock.
fn clear_leftovers(dir: &Path, release: &Release) -> Result<()> {
    let (start, end) = (format!(".{}.", release.channel), format!(".{EXTENSION}.partial"));
    for entry in fs::read_dir(dir).cannot("list", dir)?.flatten() {
        if entry.file_name().to_str().is_some_and(|name| name.starts_with(&start) && name.ends_with(&end)) {
            fs::remove_file(entry.path()).cannot("remove", &entry.path())?;
        }
    }
    Ok(())
}

/// With `only`, the other parts are neither written nor replaced.
pub fn stage(
    dir: &Path,
    store: &Store,
    pack: &Pack,
    only: Option<NonZeroU32>,
    chain: &Chain,
    release: Option<&Release>,
) -> Result<Staged> {
    fs::create_dir_all(dir).cannot("create", dir)?;
    let replaced = earlier_pack(dir, pack, only, chain, release)?;
    if let Some(release) = release {
        clear_leftovers(dir, release)?;
    }
    let parts: Vec<_> =
        pack.parts.iter().filter(|part| only.is_none_or(|only| only.get() == part.label().part.number)).collect();
    let (bytes, free) = (parts.iter().map(|part| part.bytes()).sum(), durable::free_bytes(dir)?);
    if bytes > free {
        let (needed, free) = (units::bytes(bytes), units::bytes(free));
        return Err(Error::failed(format!(
            "not enough space in {}: up to {needed} is needed and {free} is free",
            dir.display()
        ))
        .hint("free some space, or choose another `--out`; `--since` leaves out what an earlier release had, and `--part` writes one medium at a time"));
    }
    let progress = Progress::new("packing", bytes);
    let mut packer = Packer::new(pack, store, &progress, only.is_some());
    let mut files = Vec::new();
    for part in parts {
        let path = dir.join(part.file_name());
        let (pending, file) = Pending::create(durable::aside(&path), durable::ORDINARY)?;
        packer.write(part, &file, &path)?;
        let size = file.metadata().cannot("write", &path)?.len();
        files.push((pending, Packed { path, size }));
    }
    Ok(Staged { files, replaced })
}

impl Staged {
    pub fn publish(self) -> Result<Vec<Packed>> {
        let _all_or_none = interrupt::defer();
        self.replaced.iter().try_for_each(|path| fs::remove_file(path).cannot("replace", path))?;
        if !self.replaced.is_empty() {
            console::note(format_args!("replaced an earlier pack of {}", units::count(self.replaced.len(), "file")));
        }
        let mut files = Vec::new();
        for (pending, packed) in self.files {
            pending.rename(&packed.path)?;
            files.push(packed);
        }
        if let Some(file) = files.first() {
            durable::sync_parent(&file.path)?;
        }
        Ok(files)
    }
}
