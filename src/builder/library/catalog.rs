//! What an upstream has said of each package, on disk.
//!
//! It is a log, in which a package's last record counts. So a run that is killed has lost nothing, and an update writes
//! only what has changed. A record is six numbers and four parts:
//!
//! ```text
//! 4 lengths, the CRC-32 of the outline, that of the bodies | name | stamp | outline | bodies
//! ```
//!
//! The bodies are a line each. After them is the digest that the package has in a lock that carries them all.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::numbers::Numbered;
use super::offer::NeedText;
use super::{Build, Offer, digests};
use crate::builder::fetch::Fetcher;
use crate::builder::model::fingerprint::Json;
use crate::console::{Error, IoContext, Result};
use crate::format::Digest;
use crate::os::durable;
use crate::parallel;

const HEAD: usize = 24;
/// Enough for a head with its name and its stamp.
const START_BYTES: usize = 1024;
const LONGEST_TEXT: usize = (START_BYTES - HEAD) / 2;

pub struct Catalog {
    file: File,
    /// `None` for one that lasts only for this run.
    path: Option<PathBuf>,
    end: u64,
    records: Numbered<Box<str>, Record>,
}

struct Record {
    stamp_length: usize,
    outline_at: u64,
    lengths: [u32; 2],
    sums: [u32; 2],
}

/// A package's builds without their bodies. Versions mostly repeat their needs, so each list of them is here once.
#[derive(Default, Serialize, Deserialize)]
pub struct Outline<'a> {
    #[serde(borrow)]
    pub builds: Vec<Build<&'a str>>,
    /// For each build, which of the lists it has.
    pub list_of: Vec<Option<u32>>,
    pub lists: Vec<Vec<NeedText<&'a str>>>,
}

impl Record {
    fn end(&self) -> u64 {
        self.outline_at + u64::from(self.lengths[0]) + u64::from(self.lengths[1])
    }
}

/// A name is written in the lock as it is, and must sort there as it does here.
fn is_plain(name: &str) -> bool {
    (1..=LONGEST_TEXT).contains(&name.len()) && name.bytes().all(|b| b.is_ascii_graphic() && b != b'"' && b != b'\\')
}

/// What a body adds to its line in the lock.
pub fn fields_of(body: &str) -> &str {
    body.strip_prefix('{').unwrap_or(body)
}

/// A record that is ready to be written. Any thread can make one.
pub struct Encoded(Vec<u8>);

impl Encoded {
    pub fn new(name: &str, stamp: &str, offers: &[Offer]) -> Result<Self> {
        if !is_plain(name) {
            return Ok(Self(Vec::new()));
        }
        let (mut outline, mut numbers) = (Outline::default(), HashMap::new());
        for Offer { build, needs, .. } in offers {
            outline.builds.push(build.with_text(String::as_str));
            outline.list_of.push(needs.as_ref().map(|needs| {
                *numbers.entry(needs).or_insert_with(|| {
                    outline.lists.push(needs.iter().map(|need| need.each_ref().map(String::as_str)).collect());
                    outline.lists.len() as u32 - 1
                })
            }));
        }
        let outline = postcard::to_allocvec(&outline).map_err(Error::failed)?;
        let digest = digests::of_fields(offers.iter().map(|offer| fields_of(&offer.body).as_bytes())).to_string();
        let bodies = Vec::from_iter(offers.iter().map(|offer| offer.body.as_str()).chain([digest.as_str()])).join("\n");
        let stamp = if stamp.len() > LONGEST_TEXT { "" } else { stamp };
        let parts = [name.as_bytes(), stamp.as_bytes(), &outline, bodies.as_bytes()];
        let mut bytes = Vec::with_capacity(START_BYTES + outline.len() + bodies.len());
        for part in parts {
            let length =
                u32::try_from(part.len()).map_err(|_| Error::failed(format!("{name} has too many versions")))?;
            bytes.extend(length.to_le_bytes());
        }
        bytes.extend(parts[2..].iter().flat_map(|part| crc32fast::hash(part).to_le_bytes()));
        parts.iter().for_each(|part| bytes.extend_from_slice(part));
        Ok(Self(bytes))
    }
}

impl Catalog {
    /// For an upstream whose whole index is one file, which is read anew each time.
    pub fn for_one_run(fetcher: &Fetcher<'_>) -> Result<Self> {
        Ok(Self { file: fetcher.blobs().scratch_file()?, path: None, end: 0, records: Numbered::default() })
    }

    /// `key` has all that the records depend on.
    pub fn open(key: &Json, fetcher: &Fetcher<'_>) -> Result<Self> {
        Self::at(Self::path_for(key, fetcher)?)
    }

    /// The same, while something else is done. A large one takes a while to read.
    pub fn open_beside<T>(key: &Json, fetcher: &Fetcher<'_>, work: impl FnOnce() -> Result<T>) -> Result<(Self, T)> {
        let path = Self::path_for(key, fetcher)?;
        let (done, catalog) = parallel::join(work, || Self::at(path));
        Ok((catalog?, done?))
    }

    fn path_for(key: &Json, fetcher: &Fetcher<'_>) -> Result<PathBuf> {
        fetcher.catalog_path(Digest::of(format!("{} {}", env!("CARGO_PKG_VERSION"), key.as_str()).as_bytes()))
    }

    pub(super) fn at(path: PathBuf) -> Result<Self> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let mut catalog =
            Self { file: file.cannot("open", &path)?, path: Some(path.clone()), end: 0, records: Numbered::default() };
        catalog.scan().cannot("read", &path)?;
        let in_use: u64 = catalog.records.iter().map(|(name, record)| record.end() - start_of(name, record)).sum();
        if catalog.end / 2 > in_use {
            catalog.compact(&path).cannot("write", &path)?;
            return Self::at(path);
        }
        Ok(catalog)
    }

    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    fn scan(&mut self) -> io::Result<()> {
        let (length, mut start) = (self.file.metadata()?.len(), [0; START_BYTES]);
        loop {
            let read = self.file.read_at(&mut start, self.end)?;
            let Some((name, record)) = parse_start(&start[..read], self.end).filter(|(_, it)| it.end() <= length)
            else {
                // Also tells `gc` that it is in use.
                return self.file.set_len(self.end).and_then(|()| self.file.set_modified(std::time::SystemTime::now()));
            };
            self.end = record.end();
            self.records.insert(name.into(), record);
        }
    }

    fn compact(&self, path: &Path) -> io::Result<()> {
        let (aside, mut end) = (durable::aside(path), 0);
        let file = File::create(&aside)?;
        for (name, record) in &self.records {
            let mut bytes = vec![0; (record.end() - start_of(name, record)) as usize];
            self.file.read_exact_at(&mut bytes, start_of(name, record))?;
            file.write_all_at(&bytes, end)?;
            end += bytes.len() as u64;
        }
        fs::rename(aside, path)
    }

    fn shown(&self) -> &Path {
        self.path().unwrap_or(Path::new("a scratch file in the store"))
    }

    pub fn names(&self) -> Vec<String> {
        self.records.keys().map(ToString::to_string).collect()
    }

    /// What the upstream gave to tell whether the package has changed. If it cannot be read, the upstream is asked again.
    pub fn stamp(&self, name: &str) -> Option<String> {
        let record = self.records.get(name)?;
        let mut bytes = vec![0; record.stamp_length];
        self.file.read_exact_at(&mut bytes, record.outline_at - record.stamp_length as u64).ok()?;
        String::from_utf8(bytes).ok()
    }

    /// An empty stamp means that the upstream must be asked again.
    pub fn put(&mut self, name: &str, stamp: &str, offers: &[Offer]) -> Result<()> {
        self.append(&Encoded::new(name, stamp, offers)?)
    }

    pub fn append(&mut self, Encoded(bytes): &Encoded) -> Result<()> {
        self.file.write_all_at(bytes, self.end).cannot("write", self.shown())?;
        self.records.extend(parse_start(bytes, self.end).map(|(name, record)| (name.into(), record)));
        self.end += bytes.len() as u64;
        Ok(())
    }

    /// Part 0 is the outline, and part 1 the bodies.
    fn read(&self, record: &Record, part: usize, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.resize(record.lengths[part] as usize, 0);
        let at = record.outline_at + u64::from(record.lengths[0]) * part as u64;
        self.file.read_exact_at(bytes, at).cannot("read", self.shown())?;
        if crc32fast::hash(bytes) == record.sums[part] { Ok(()) } else { Err(self.damaged()) }
    }

    fn damaged(&self) -> Error {
        // It only saves requests, and the next run makes a new one.
        self.path.iter().for_each(|path| drop(fs::remove_file(path)));
        Error::failed(format!("{} was damaged, and has been removed", self.shown().display()))
            .hint("run the same command again")
    }

    pub fn outline<'b>(&self, name: &str, kept: &'b OnceLock<Vec<u8>>) -> Result<Outline<'b>> {
        let (Some(record), mut buffer) = (self.records.get(name), Vec::new()) else { return Ok(Outline::default()) };
        self.read(record, 0, &mut buffer)?;
        postcard::from_bytes(kept.get_or_init(|| buffer)).map_err(|_| self.damaged())
    }

    /// The start of an outline.
    pub fn builds<'b>(&self, name: &str, buffer: &'b mut Vec<u8>) -> Result<Vec<Build<&'b str>>> {
        let Some(record) = self.records.get(name) else { return Ok(Vec::new()) };
        self.read(record, 0, buffer)?;
        postcard::from_bytes(buffer).map_err(|_| self.damaged())
    }

    pub fn bodies<'b>(&self, name: &str, buffer: &'b mut Vec<u8>) -> Result<Vec<&'b str>> {
        let Some(record) = self.records.get(name) else { return Ok(Vec::new()) };
        self.read(record, 1, buffer)?;
        let (text, mut start) = (str::from_utf8(buffer).map_err(|_| self.damaged())?, 0);
        let ends = memchr::memchr_iter(b'\n', buffer).chain([text.len()]);
        Ok(ends.map(|end| &text[std::mem::replace(&mut start, end + 1)..end]).collect())
    }

    pub fn offers(&self, name: &str) -> Result<Vec<Offer>> {
        let (first, mut second) = (OnceLock::new(), Vec::new());
        let (Outline { builds, list_of, lists }, bodies) =
            (self.outline(name, &first)?, self.bodies(name, &mut second)?);
        let needs =
            |list: Option<u32>| Some(lists.get(list? as usize)?.iter().map(|need| need.map(Into::into)).collect());
        let all = builds.iter().zip(list_of).zip(bodies);
        Ok(all
            .map(|((build, list), body)| Offer {
                build: build.with_text(|text| text.to_string()),
                needs: needs(list),
                body: body.into(),
            })
            .collect())
    }

    /// Takes the answers to [`Source::describe`](super::Source::describe), each with the position of its package in
    /// `asked` and its own in that. It fails if any is an error, but has then kept the others.
    pub fn amend_all(
        &mut self,
        asked: &[(&str, Vec<usize>)],
        answers: Vec<((usize, usize), Result<Offer>)>,
    ) -> Result<()> {
        let (mut by_package, mut outcome) = (BTreeMap::<_, Vec<_>>::new(), Ok(()));
        for ((package, position), answer) in answers {
            match answer {
                Ok(offer) => by_package.entry(asked[package].0).or_default().push((position, offer)),
                Err(error) => outcome = outcome.and(Err(error.context(asked[package].0))),
            }
        }
        for (name, changed) in by_package {
            let (mut offers, mut stamp) = (self.offers(name)?, self.stamp(name).unwrap_or_default());
            for (position, offer) in changed {
                // A file that could not be read is tried again by the next update.
                if offer.build.flaw.is_some() {
                    stamp.clear();
                }
                offers[position] = offer;
            }
            self.put(name, &stamp, &offers)?;
        }
        outcome
    }
}

fn start_of(name: &str, record: &Record) -> u64 {
    record.outline_at - (HEAD + name.len() + record.stamp_length) as u64
}

fn parse_start(bytes: &[u8], at: u64) -> Option<(&str, Record)> {
    let (head, rest) = bytes.split_first_chunk::<HEAD>()?;
    let numbers: [u32; 6] = std::array::from_fn(|index| u32::from_le_bytes(head.as_chunks().0[index]));
    let [name, stamp, outline, bodies, outline_sum, bodies_sum] = numbers;
    let (name, rest) = rest.split_at_checked(name as usize)?;
    let (name, stamp) = (str::from_utf8(name).ok()?, str::from_utf8(rest.get(..stamp as usize)?).ok()?);
    let outline_at = at + (HEAD + name.len() + stamp.len()) as u64;
    let record =
        Record { stamp_length: stamp.len(), outline_at, lengths: [outline, bodies], sums: [outline_sum, bodies_sum] };
    is_plain(name).then_some((name, record))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offer(version: &str) -> [Offer; 1] {
        [Offer::new(Build { version: version.into(), ..Build::default() }, &[], Vec::new(), ()).unwrap()]
    }

    #[test]
    fn a_log_that_was_cut_anywhere_has_its_whole_records() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("catalog");
        let mut catalog = Catalog::at(path.clone()).unwrap();
        catalog.put("a", "first", &offer("1")).unwrap();
        let first_end = catalog.end as usize;
        catalog.put("a", "second", &offer("2")).unwrap();
        let bytes = fs::read(&path).unwrap();
        for length in 0..=bytes.len() {
            fs::write(&path, &bytes[..length]).unwrap();
            let mut catalog = Catalog::at(path.clone()).unwrap();
            catalog.put("b", "", &offer("3")).unwrap();
            let catalog = Catalog::at(path.clone()).unwrap();
            let version = |name| catalog.offers(name).unwrap().pop().map(|offer| offer.build.version);
            let expected = if length == bytes.len() { Some("2") } else { (length >= first_end).then_some("1") };
            assert_eq!((version("a").as_deref(), version("b").as_deref()), (expected, Some("3")), "{length}");
        }
    }

    #[test]
    fn replaced_records_do_not_pile_up_and_damaged_ones_are_not_used() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("catalog");
        let mut catalog = Catalog::at(path.clone()).unwrap();
        (10..20).for_each(|version| catalog.put("a", "", &offer(&version.to_string())).unwrap());
        let compacted = Catalog::at(path.clone()).unwrap();
        assert_eq!((compacted.end * 10, &*compacted.offers("a").unwrap()[0].build.version), (catalog.end, "19"));
        compacted.file.write_all_at(b"?", compacted.end - 1).unwrap();
        assert!(compacted.offers("a").is_err() && !path.exists());
    }
}
