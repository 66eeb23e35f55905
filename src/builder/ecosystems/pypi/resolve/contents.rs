//! Looks inside files, where neither a lock nor an index says enough.

use std::collections::HashMap;
use std::rc::Rc;

use super::catalog::Picked;
use crate::builder::ecosystems::pypi::archive::{Metadata, Needs};
use crate::builder::ecosystems::pypi::pep;
use crate::builder::ecosystems::pypi::upstream::Upstreams;
use crate::builder::ecosystems::pypi::wants::File;
use crate::builder::fetch::{Fetcher, Request, Wanted};
use crate::builder::model::{Checksum, MultiHasher, PublicUrl};
use crate::builder::toolkit::pin;
use crate::console::Result;
use crate::format::BlobRef;

type Key = (String, Option<PublicUrl>, Option<Checksum>);

fn key(file: &File) -> Key {
    (file.name.clone(), file.url.clone(), file.checksum)
}

pub struct Contents<'a> {
    upstreams: &'a Upstreams,
    fetcher: &'a Fetcher<'a>,
    blobs: HashMap<Key, Result<BlobRef>>,
    needs: HashMap<Key, Result<Rc<Needs>>>,
}

impl<'a> Contents<'a> {
    pub fn new(upstreams: &'a Upstreams, fetcher: &'a Fetcher<'a>) -> Self {
        Self { upstreams, fetcher, blobs: HashMap::new(), needs: HashMap::new() }
    }

    fn obtain(&mut self, files: &[&Picked]) {
        let new: Vec<_> = files.iter().copied().filter(|one| !self.blobs.contains_key(&key(&one.file))).collect();
        if new.is_empty() {
            return;
        }
        let describe = |Picked { file, .. }: &&Picked| {
            let cached =
                file.url.as_ref().filter(|_| file.checksum.is_some()).and_then(|url| self.upstreams.in_pips_cache(url));
            let local = file.path.iter().cloned().chain(cached).collect();
            Wanted { name: file.name.clone(), checksum: file.checksum, size: file.size, local, ..Wanted::default() }
        };
        let locate = |one: &&Picked| self.upstreams.locate(&one.project, &one.listing, &one.file);
        let outcomes = pin::fetch(self.fetcher, new.clone(), describe, locate)
            .unwrap_or_else(|fault| new.into_iter().map(|one| (one, Err(fault.clone()))).collect());
        self.blobs.extend(outcomes.into_iter().map(|(one, blob)| (key(&one.file), blob)));
    }

    fn blob(&mut self, one: &Picked) -> Result<BlobRef> {
        self.obtain(&[one]);
        self.blobs[&key(&one.file)].clone()
    }

    /// Gives a file that has no checksum the one that it has now.
    pub fn pin(&mut self, mut one: Picked) -> Result<Picked> {
        if one.file.checksum.is_none() {
            let blob = self.blob(&one)?;
            (one.file.checksum, one.file.size) = (Some(Checksum::Sha256(blob.sha256)), Some(blob.size));
        }
        Ok(one)
    }

    pub fn has_one_of(&mut self, one: &Picked, hashes: &[Checksum]) -> Result<bool> {
        if hashes.is_empty() || one.file.checksum.is_some_and(|own| hashes.contains(&own)) {
            return Ok(true);
        }
        let sums = self.fetcher.blobs().sums(self.blob(one)?, MultiHasher::all())?;
        Ok(hashes.iter().any(|hash| sums.like(hash) == *hash))
    }

    /// What each file needs. A wheel is not downloaded for this if its index serves the metadata apart.
    pub fn needs(&mut self, files: &[&Picked]) -> Vec<Result<Rc<Needs>>> {
        let apart = files.iter().map(|one| &one.file).filter(|file| file.has_metadata && pep::is_wheel(&file.name));
        let apart = apart.filter(|file| !self.needs.contains_key(&key(file)));
        let (keys, urls): (Vec<_>, Vec<PublicUrl>) = apart
            .filter_map(|file| Some((key(file), format!("{}.metadata", file.url.as_ref()?).parse().ok()?)))
            .unzip();
        let answers = self.fetcher.documents(urls.iter().map(Request::from), |_, answer| {
            Some(Needs::of_wheel(&Metadata(answer.ok()??.body)))
        });
        self.needs.extend(keys.into_iter().zip(answers).filter_map(|(key, needs)| Some((key, Ok(needs?.into())))));

        let rest: Vec<_> = files.iter().copied().filter(|one| !self.needs.contains_key(&key(&one.file))).collect();
        self.obtain(&rest);
        for one in rest {
            let file = self.blob(one).and_then(|blob| self.fetcher.blobs().open(blob));
            self.needs.insert(key(&one.file), file.and_then(|file| Needs::read(&one.file.name, file)).map(Rc::new));
        }
        files.iter().map(|one| self.needs[&key(&one.file)].clone()).collect()
    }
}
