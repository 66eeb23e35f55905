//! Puts wanted files in the store, from wherever is nearest.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::download::Download;
use super::http::Http;
use super::ways::Indexes;
use super::{Arrived, DOWNLOADS, Fetcher, Held, Wanted, Ways};
use crate::builder::model::PublicUrl;
use crate::console::{self, Error, IoContext, Progress, Result, units};
use crate::format::{BlobRef, Digest};
use crate::store::Batch;

/// A run that is killed loses the small and the unpinned downloads of no longer than this. The others are resumed.
const BETWEEN_COMMITS: Duration = Duration::from_secs(10);

type Found = Vec<Option<Result<BlobRef>>>;

fn absent(found: &Found) -> Vec<usize> {
    (0..found.len()).filter(|index| found[*index].is_none()).collect()
}

impl Fetcher<'_> {
    /// Puts each wanted file in the store. `locate` is asked, by index, only about those that must be downloaded.
    ///
    /// The outer error is a fault of the store; an inner one says why that file could not be had.
    pub fn obtain(&self, wanted: &[Wanted], locate: impl FnMut(usize) -> Result<Ways>) -> Result<Vec<Result<BlobRef>>> {
        self.obtain_part(wanted, None, locate)
    }

    /// The same for a part of a larger job, which may have a progress of its own.
    pub fn obtain_part(
        &self,
        wanted: &[Wanted],
        progress: Option<&Arc<Progress>>,
        mut locate: impl FnMut(usize) -> Result<Ways>,
    ) -> Result<Vec<Result<BlobRef>>> {
        let mut found: Found = self.local.each_in_store(wanted).into_iter().map(|blob| blob.map(Ok)).collect();
        for (one, _) in wanted.iter().zip(&found).filter(|(_, blob)| blob.is_some()) {
            tracing::debug!("{} is in the store", one.name);
        }
        let mut batch = self.writer.batch();
        let sizes = absent(&found).into_iter().filter_map(|index| Some((wanted[index].checksum?, wanted[index].size?)));
        self.writer
            .ensure_room(sizes.collect::<HashMap<_, _>>().values().fold(0, |sum, size| sum.saturating_add(*size)))?;
        self.local.search(wanted, absent(&found), progress.map(|shared| &**shared), |index, arrived| {
            found[index] = Some(Ok(self.keep(&mut batch, arrived)?));
            Ok(())
        })?;

        // Files with one pin, or without pins and at one address, are downloaded once.
        let (mut downloads, mut first_at, mut twins, mut recalled) = (Vec::new(), HashMap::new(), Vec::new(), 0);
        for index in absent(&found) {
            let ways = match self.network().and_then(|_| locate(index)) {
                Ok(ways) => ways,
                Err(reason) => {
                    found[index] = Some(Err(reason));
                    continue;
                }
            };
            let path = self.download_path(&wanted[index], &ways);
            let first = *first_at.entry(path.clone()).or_insert(index);
            if first != index {
                twins.push((index, first));
            } else if wanted[index].checksum.is_none()
                && let Some(blob) = self.unlocked.recall(&path, self.writer)
            {
                (found[index], recalled) = (Some(Ok(blob)), recalled + 1);
            } else {
                downloads.push((index, (path, ways)));
            }
        }
        if recalled > 0 {
            let files = units::count(recalled, "download");
            console::note(format_args!("using {files} that no lock names yet; `sealift gc` forgets those"));
        }
        let downloaded = self.download(wanted, downloads, progress, &mut batch, &mut found);
        // What has arrived is kept even if one file could not be stored.
        downloaded.and(batch.commit())?;
        self.project.hash_cache.save();
        for (twin, first) in twins {
            found[twin] = found[first].clone();
        }
        Ok(found
            .into_iter()
            .map(|outcome| outcome.unwrap_or_else(|| Err(Error::failed("it was not fetched"))))
            .collect())
    }

    /// Has the next run ask anew for these unpinned downloads, because they are in a lock now or are wrong.
    pub fn forget(&self, is_meant: impl Fn(BlobRef) -> bool) {
        self.unlocked.forget(is_meant);
    }

    fn download_path(&self, wanted: &Wanted, ways: &Ways) -> PathBuf {
        let (url, name) = ways.address();
        let query = || PublicUrl::of(url).ok().and_then(|url| self.secrets().query(&url)).unwrap_or_default();
        let key = wanted.checksum.map_or_else(|| format!("{url} {name} {}", query()), |pin| pin.to_string());
        self.writer.dir().join(DOWNLOADS).join(Digest::of(key.as_bytes()).to_string())
    }

    fn download<'s>(
        &'s self,
        wanted: &[Wanted],
        downloads: Vec<(usize, (PathBuf, Ways))>,
        progress: Option<&Arc<Progress>>,
        batch: &mut Batch<'s>,
        found: &mut Found,
    ) -> Result<()> {
        if downloads.is_empty() {
            return Ok(());
        }
        let folder = self.writer.dir().join(DOWNLOADS);
        std::fs::create_dir_all(&folder).cannot("create", &folder)?;
        let known_bytes = downloads.iter().filter_map(|(index, _)| wanted[*index].size).fold(0, u64::saturating_add);
        let own = || Progress::new(&format!("fetching {}", units::count(downloads.len(), "file")), known_bytes).into();
        let shared = Arc::new((progress.cloned().unwrap_or_else(own), Indexes::default()));
        let run = |http: Arc<Http>, (path, ways, wanted): (PathBuf, Ways, Wanted)| {
            let shared = shared.clone();
            async move {
                let (http, (progress, indexes), at, wanted) = (&*http, &*shared, &path, &wanted);
                let attempt = |way| async move {
                    let request = indexes.request(way, wanted.checksum, http).await?;
                    Download::new(at.clone(), request, wanted.clone()).run(http, progress).await
                };
                Ok((ways.follow(attempt).await?, path.clone()))
            }
        };
        let (mut kept, mut committed) = (Ok(()), Instant::now());
        let mut keep = |index: usize, (arrived, path): (Arrived, PathBuf)| {
            let blob = self.keep(batch, arrived)?;
            if wanted[index].checksum.is_none() {
                self.unlocked.note(&path, blob)?;
            }
            if committed.elapsed() > BETWEEN_COMMITS {
                batch.commit()?;
                self.project.hash_cache.save();
                committed = Instant::now();
            }
            Ok(blob)
        };
        let tasks = downloads.into_iter().map(|(index, (path, ways))| (index, (path, ways, wanted[index].clone())));
        self.side_by_side(tasks, run, |index, outcome| match outcome.map(|arrived| keep(index, arrived)) {
            Ok(Err(fault)) => kept = Err(fault),
            outcome => found[index] = Some(outcome.flatten()),
        });
        kept
    }

    fn keep(&self, batch: &mut Batch<'_>, Arrived { held, sums }: Arrived) -> Result<BlobRef> {
        self.project.hash_cache.learn(&sums);
        match held {
            Held::File(file) => batch.add(sums.blob, file)?,
            Held::Memory(bytes) => batch.add_small(sums.blob, bytes)?,
        }
        Ok(sums.blob)
    }
}
