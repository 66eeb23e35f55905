//! What a channel's last snapshot has of each package of its libraries, so that the next renders only those that change.
//!
//! A memo is a record for each package in order, then its [`Trailer`] as JSON, then where that starts.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Take, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::builder::toolkit::records;
use crate::console::{IoContext, Result};
use crate::format::{BlobRef, Channel, Digest, encode_line};
use crate::os::durable::{self, Pending};
use crate::store::{Store, Writer};

/// A folder of the store, with a memo for each channel.
pub const MEMOS: &str = "libraries";

#[derive(Serialize, Deserialize)]
pub struct Trailer {
    /// The digest of all else that the packages' routes depend on.
    pub layout: Digest,
    pub snapshot: BlobRef,
    /// The paths that belong to no package, a line each.
    pub passing_paths: String,
}

pub struct Memo {
    path: PathBuf,
    end: u64,
    pub trailer: Trailer,
}

/// What was rendered of one package.
#[derive(Default)]
pub struct Package([Vec<u8>; 5]);

/// Reads a memo's packages in order.
pub struct Packages {
    path: PathBuf,
    reader: BufReader<Take<File>>,
    next: Package,
    is_at_end: bool,
}

pub struct NewMemo {
    path: PathBuf,
    pending: Pending,
    output: BufWriter<File>,
}

fn path_of(store: &Store, channel: &Channel) -> PathBuf {
    store.dir().join(MEMOS).join(channel.to_string())
}

impl Memo {
    /// One that cannot be read counts as absent.
    fn open(path: &Path) -> Option<Self> {
        let (mut file, mut start) = (File::open(path).ok()?, [0; 8]);
        let length = file.seek(SeekFrom::End(-8)).ok()?;
        file.read_exact(&mut start).ok()?;
        let end = file.seek(SeekFrom::Start(u64::from_le_bytes(start))).ok()?;
        let trailer = serde_json::from_reader(BufReader::new(file.take(length.checked_sub(end)?))).ok()?;
        Some(Self { path: path.into(), end, trailer })
    }

    fn paths(store: &Store) -> Vec<PathBuf> {
        fs::read_dir(store.dir().join(MEMOS)).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
    }

    /// The channel's own, or else the newest of another's, which may well be over the same base.
    pub fn find(store: &Store, channel: &Channel, layout: Digest) -> Option<Self> {
        let mut others = Self::paths(store);
        others.sort_by_cached_key(|path| std::cmp::Reverse(fs::metadata(path).and_then(|file| file.modified()).ok()));
        let mut memos = [path_of(store, channel)].into_iter().chain(others).filter_map(|path| Self::open(&path));
        memos.find(|memo| {
            memo.trailer.layout == layout && store.has_blob(memo.trailer.snapshot) && !store.has_lost_blobs()
        })
    }

    /// Removes those of other snapshots, whose blobs `gc` is about to remove.
    pub fn keep_only(writer: &Writer, snapshots: &HashSet<BlobRef>) -> Result<()> {
        for path in Self::paths(writer) {
            if Self::open(&path).is_none_or(|memo| !snapshots.contains(&memo.trailer.snapshot)) {
                fs::remove_file(&path).cannot("remove", &path)?;
            }
        }
        Ok(())
    }

    pub fn packages(&self) -> Result<Packages> {
        let reader =
            BufReader::with_capacity(256 << 10, File::open(&self.path).cannot("read", &self.path)?.take(self.end));
        let mut packages = Packages { path: self.path.clone(), reader, next: Package::default(), is_at_end: false };
        packages.advance()?;
        Ok(packages)
    }
}

impl Package {
    /// `digest` is that of its lines in the lock. Without one, it is rendered again whatever they are.
    pub fn new(library: &str, name: &str, digest: Option<Digest>, paths: String, list: String) -> Self {
        let digest = digest.map(|digest| digest.as_bytes().into()).unwrap_or_default();
        Self([library.into(), name.into(), digest, paths.into(), list.into()])
    }

    pub fn name(&self) -> &[u8] {
        &self.0[1]
    }

    pub fn has_digest(&self, digest: Digest) -> bool {
        self.0[2] == digest.as_bytes()
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        str::from_utf8(&self.0[3]).unwrap_or_default().lines()
    }

    /// Its lines in the list of packages.
    pub fn list(&self) -> &str {
        str::from_utf8(&self.0[4]).unwrap_or_default()
    }
}

impl Packages {
    /// The next package, if it is of this library.
    pub fn peek(&self, library: &str) -> Option<&Package> {
        Some(&self.next).filter(|next| !self.is_at_end && next.0[0] == library.as_bytes())
    }

    pub fn advance(&mut self) -> Result<()> {
        self.is_at_end = !records::read(&mut self.reader, &mut self.next.0).cannot("read", &self.path)?;
        Ok(())
    }
}

impl NewMemo {
    pub fn create(writer: &Writer, channel: &Channel) -> Result<Self> {
        let (pending, file) = writer.stage()?;
        Ok(Self { path: path_of(writer, channel), pending, output: BufWriter::with_capacity(256 << 10, file) })
    }

    pub fn add(&mut self, package: &Package) -> Result<()> {
        records::write(&mut self.output, &package.0.each_ref().map(Vec::as_slice)).cannot("write", &self.path)
    }

    /// The snapshot must be in the store.
    pub fn finish(mut self, trailer: &Trailer) -> Result<()> {
        let mut write = || -> io::Result<()> {
            let end = self.output.stream_position()?;
            self.output.write_all(&[&encode_line(trailer)[..], &end.to_le_bytes()].concat())?;
            self.output.flush()?;
            self.output.get_ref().sync_all()?;
            self.path.parent().map_or(Ok(()), fs::create_dir_all)
        };
        write().cannot("write", &self.path)?;
        self.pending.rename(&self.path)?;
        durable::sync_parent(&self.path)
    }
}
