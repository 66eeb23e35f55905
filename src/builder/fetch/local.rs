//! Finds wanted files on this machine, and copies them into staging.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::{Arrived, Held, Wanted};
use crate::builder::model::MultiHasher;
use crate::builder::project::folders::files_under;
use crate::builder::project::{HashCache, Project};
use crate::console::{Error, IoContext, Progress, Result, units};
use crate::format::BlobRef;
use crate::os::durable::{WriteBehind, sync_if_needed};
use crate::parallel;
use crate::store::Writer;

/// How many files are staged before they are handed on.
const ROUND: usize = 2048;
/// Up to this size they wait in memory.
const SMALL_FILE: u64 = 32 << 10;

pub(super) struct Local<'a> {
    writer: &'a Writer,
    hash_cache: &'a HashCache,
    from: &'a [PathBuf],
    by_name: OnceLock<Result<HashMap<String, Vec<PathBuf>>>>,
}

impl<'a> Local<'a> {
    pub fn new(writer: &'a Writer, project: &'a Project) -> Self {
        Self { writer, hash_cache: &project.hash_cache, from: &project.from, by_name: OnceLock::new() }
    }

    pub fn in_store(&self, wanted: &Wanted) -> Option<BlobRef> {
        self.writer.find_blob(self.hash_cache.sha256_of(wanted.checksum.as_ref()?)?)
    }

    /// The same for each, asked in the order that suits the disk.
    pub fn each_in_store(&self, wanted: &[Wanted]) -> Vec<Option<BlobRef>> {
        let digests: Vec<_> = wanted.iter().map(|one| self.hash_cache.sha256_of(one.checksum.as_ref()?)).collect();
        let present = self.writer.find_blobs(digests.iter().flatten().copied().collect());
        let find = |digest| Some(present[present.binary_search_by_key(&digest, |blob| blob.sha256).ok()?]);
        digests.into_iter().map(|digest| find(digest?)).collect()
    }

    fn by_name(&self) -> Result<&HashMap<String, Vec<PathBuf>>> {
        let list = || {
            let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
            for path in self.from.iter().map(|top| files_under(top)).collect::<Result<Vec<_>>>()?.concat() {
                by_name
                    .entry(path.file_name().unwrap_or_default().to_string_lossy().into_owned())
                    .or_default()
                    .push(path);
            }
            Ok(by_name)
        };
        self.by_name.get_or_init(list).as_ref().map_err(Error::clone)
    }

    /// Looks for the wanted files at these indices: under their names first, and only then among all that `from` holds.
    pub fn search(
        &self,
        wanted: &[Wanted],
        absent: Vec<usize>,
        progress: Option<&Progress>,
        mut found: impl FnMut(usize, Arrived) -> Result<()>,
    ) -> Result<()> {
        if absent.is_empty() {
            return Ok(());
        }
        let by_name = self.by_name()?;
        let mut absent = self.copy_all(wanted, absent, progress, &mut found, |one| {
            let named = by_name.get(&one.name).filter(|_| one.checksum.is_some());
            named.into_iter().flatten().chain(&one.local).cloned().collect()
        })?;
        absent.retain(|index| wanted[*index].checksum.is_some());
        if absent.is_empty() || by_name.is_empty() {
            return Ok(());
        }
        let all_sums = absent.iter().any(|index| wanted[*index].checksum.is_some_and(|pin| pin.sha256().is_none()));
        let files: Vec<_> = by_name.values().flatten().collect();
        let scanned = parallel::read(&files, |path| Ok((self.hash_cache.scan(path, all_sums)?.sha256, *path)));
        let by_digest = scanned.into_iter().collect::<Result<HashMap<_, _>>>()?;
        self.copy_all(wanted, absent, progress, &mut found, |one| {
            let digest = one.checksum.and_then(|pin| self.hash_cache.sha256_of(&pin));
            digest.and_then(|digest| by_digest.get(&digest)).map(|path| (*path).clone()).into_iter().collect()
        })
        .map(drop)
    }

    /// Gives the indices for which no candidate matched.
    fn copy_all(
        &self,
        wanted: &[Wanted],
        absent: Vec<usize>,
        progress: Option<&Progress>,
        found: &mut impl FnMut(usize, Arrived) -> Result<()>,
        candidates: impl Fn(&Wanted) -> Vec<PathBuf> + Sync,
    ) -> Result<Vec<usize>> {
        let known_bytes = absent.iter().filter_map(|index| wanted[*index].size).fold(0, u64::saturating_add);
        let own;
        let progress = match progress {
            Some(shared) => shared,
            None => {
                let files = units::count(absent.len(), "file");
                own = Progress::new(&format!("looking on this machine for {files}"), known_bytes);
                &own
            }
        };
        let mut still_absent = Vec::new();
        for round in absent.chunks(ROUND) {
            let copies = parallel::read(round, |index| {
                let one = &wanted[*index];
                candidates(one).iter().find_map(|path| self.copy(path, one, progress).transpose()).transpose()
            });
            for (index, copy) in round.iter().zip(copies) {
                match copy? {
                    Some(arrived) => found(*index, arrived)?,
                    None => still_absent.push(*index),
                }
            }
        }
        Ok(still_absent)
    }

    /// Hashes the very bytes that it copies. `None` if the file is absent, unreadable or another.
    fn copy(&self, path: &Path, wanted: &Wanted, progress: &Progress) -> Result<Option<Arrived>> {
        let Some(size) = fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|file| file.len()) else {
            return Ok(None);
        };
        let Ok(source) = File::open(path) else { return Ok(None) };
        let mut hasher = MultiHasher::like(wanted.checksum.as_ref());
        // Its size may have changed since, so only the reading tells.
        let mut start = Vec::with_capacity(size.min(SMALL_FILE) as usize + 1);
        (&source).take(SMALL_FILE + 1).read_to_end(&mut start).cannot("copy into the store", path)?;
        let held = if start.len() as u64 <= SMALL_FILE {
            hasher.update(&start);
            progress.advance(start.len() as u64);
            Held::Memory(start)
        } else {
            let (file, staged) = self.writer.stage()?;
            let mut output = WriteBehind::new(&staged);
            let copied = hasher.read_all(start.as_slice().chain(source), |chunk| {
                progress.advance(chunk.len() as u64);
                output.write_all(chunk)
            });
            copied.cannot("copy into the store", path)?;
            sync_if_needed(&staged, file.path())?;
            Held::File(file)
        };
        let sums = hasher.finish();
        if !wanted.accepts(&sums) {
            tracing::debug!("{} is passed over, since it has another checksum", path.display());
            return Ok(None);
        }
        tracing::debug!("copied {} into the store", path.display());
        Ok(Some(Arrived { held, sums }))
    }
}
