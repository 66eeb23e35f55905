//! Gets bytes into the store: from the store itself, `from` folders, clients' caches, and last the upstream.
//!
//! Every byte is checked against its pin, wherever it came from. The interface is blocking; the
//! downloads behind it run side by side.

mod base;
mod bearer;
mod blobs;
mod document;
mod download;
mod genuine;
mod guard;
mod http;
mod local;
pub mod notes;
mod obtain;
mod pace;
mod request;
mod room;
mod sha1_cache;
mod status;
mod transfer;
mod unlocked;
mod ways;

use std::fs::File;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Runtime;

pub use base::{Base, PIN};
pub use blobs::Blobs;
pub use document::Answer;
pub use guard::{Allowed, Guard};
pub use notes::Notes;
pub use request::Request;
pub use status::shown;
pub use transfer::{Started, Transfer};
pub use ways::{After, Link, Way, Ways};

use self::document::Sent;
use self::http::Http;
use self::local::Local;
use self::unlocked::Unlocked;
use self::ways::Indexes;
use super::model::{Artifact, Checksum, Sums};
use super::project::{Project, Secrets};
use crate::console::{Error, IoContext, Result, Upstream, units};
use crate::format::{BlobRef, Digest, Hasher, encode_line};
use crate::os::durable::{self, Pending};
use crate::os::file::read_capped;
use crate::store::Writer;

/// The folder of the store for unfinished downloads, which a later run resumes.
pub const DOWNLOADS: &str = "downloads";

pub const CATALOGS: &str = "catalogs";

/// The folder of the store in which ecosystems remember work that they cannot repeat byte for byte.
const MEMOS: &str = "memos";
const MEMO_BYTES: u64 = 64 << 20;

#[derive(clap::Args, Clone, Copy)]
#[command(next_help_heading = "Fetching")]
#[group(id = "fetching")]
pub struct Options {
    /// Use only the store, `from` folders and the clients' caches
    #[arg(long)]
    pub offline: bool,

    /// How many downloads run at once
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: u16,

    /// How often a request that fails without progress is tried again
    #[arg(long, value_name = "N", default_value_t = 5)]
    retries: u8,

    /// How long an upstream may stay silent
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = units::parse_duration)]
    pub timeout: Duration,

    /// The longest pause that an upstream may ask for, or take to prepare a git pack
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = units::parse_duration)]
    pub max_wait: Duration,

    /// The most bytes a second that all downloads take together, such as 20MB
    #[arg(long, value_name = "SIZE", value_parser = rate)]
    limit_rate: Option<NonZeroU64>,

    /// When a download that a task has started is given up, since an upstream may never stop sending.
    #[arg(skip)]
    pub deadline: Option<std::time::Instant>,
}

fn rate(text: &str) -> Result<NonZeroU64, String> {
    NonZeroU64::new(units::parse_size(text)?).ok_or_else(|| "nothing would ever arrive".into())
}

impl Options {
    /// A task's own clients try again too.
    pub fn for_recording(timeout: Duration, time_limit: Duration) -> Self {
        Self {
            offline: false,
            jobs: 16,
            retries: 2,
            timeout,
            max_wait: Duration::from_secs(120),
            limit_rate: None,
            deadline: std::time::Instant::now().checked_add(time_limit),
        }
    }
}

/// A file to get.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    /// Its usual file name.
    pub name: String,
    /// Without one, the first of `local` that exists, or else what the upstream sends, is taken as it is.
    pub checksum: Option<Checksum>,
    pub size: Option<u64>,
    /// Files that may be it.
    pub local: Vec<PathBuf>,
    /// Whether the caller will check it against a digest of another kind.
    pub is_checked_later: bool,
}

impl From<&Artifact> for Wanted {
    fn from(artifact: &Artifact) -> Self {
        Self { name: artifact.name.clone(), checksum: Some(artifact.checksum), size: artifact.size, ..Self::default() }
    }
}

impl Wanted {
    fn accepts(&self, sums: &Sums) -> bool {
        self.checksum.is_none_or(|pin| sums.like(&pin) == pin)
    }
}

/// A checked file that is not yet a blob.
struct Arrived {
    held: Held,
    sums: Sums,
}

enum Held {
    File(Pending),
    /// The store takes small files faster when it has many at once.
    Memory(Vec<u8>),
}

/// Finds files and index documents for the ecosystems, and is their only way to add to the store.
///
/// It looks on this machine before it asks an upstream, adds credentials, tries again after passing failures, and
/// keeps a file only if it matches its pin.
pub struct Fetcher<'a> {
    writer: &'a Writer,
    pub options: Options,
    project: &'a Project,
    local: Local<'a>,
    unlocked: Unlocked,
    guard: Option<Arc<Guard>>,
    /// Made on first use, so that a build with nothing to download opens no socket.
    network: OnceLock<Result<(Runtime, Arc<Http>)>>,
}

impl<'a> Fetcher<'a> {
    pub fn new(writer: &'a Writer, project: &'a Project, options: Options) -> Self {
        let (local, unlocked) = (Local::new(writer, project), Unlocked::default());
        Self { writer, options, project, local, unlocked, guard: None, network: OnceLock::new() }
    }

    /// For addresses that a task chose. No secret is put in their paths.
    pub fn guarded(self, guard: Arc<Guard>) -> Self {
        Self { guard: Some(guard), ..self }
    }

    /// The addresses at which another program may reach a URL's host.
    pub fn checked(&self, url: &url::Url) -> Result<Vec<std::net::IpAddr>> {
        self.guard.as_ref().map_or(Ok(Vec::new()), |guard| guard.check(url))
    }

    pub fn secrets(&self) -> &Secrets {
        &self.project.secrets
    }

    pub fn blobs(&self) -> Blobs<'a> {
        Blobs::of(self.writer)
    }

    /// Stores a document that has been fetched and checked.
    pub fn keep_bytes(&self, bytes: &[u8]) -> Result<BlobRef> {
        let (blob, mut batch) = (BlobRef::of(bytes), self.writer.batch());
        batch.add_bytes(blob, bytes)?;
        batch.commit()?;
        Ok(blob)
    }

    /// Runs `work` with a way to store many such documents. They are in the store when it returns.
    pub fn keeping<T>(&self, work: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<BlobRef>) -> T) -> Result<T> {
        let mut batch = self.writer.batch();
        let outcome = work(&mut |bytes| {
            let blob = BlobRef::of(bytes);
            batch.add_bytes(blob, bytes).map(|()| blob)
        });
        batch.commit().map(|()| outcome)
    }

    pub fn ensure_room(&self, bytes: u64) -> Result<()> {
        self.writer.ensure_room(bytes)
    }

    /// The blob in the store that has a checksum.
    pub fn find(&self, checksum: &Checksum) -> Option<BlobRef> {
        self.writer.find_blob(self.project.hash_cache.sha256_of(checksum)?)
    }

    /// A place in the store for what a library's upstream has said. Losing it costs only requests.
    pub fn catalog_path(&self, key: Digest) -> Result<PathBuf> {
        let folder = self.writer.dir().join(CATALOGS);
        std::fs::create_dir_all(&folder).cannot("create", &folder)?;
        Ok(folder.join(key.to_string()))
    }

    /// Stores what `write` puts in a new file, such as the output of a native tool.
    pub fn keep_written(&self, write: impl FnOnce(File) -> Result<()>) -> Result<BlobRef> {
        let (pending, file) = self.writer.stage()?;
        write(file)?;
        let written = File::open(pending.path()).cannot("read", pending.path())?;
        durable::sync_if_needed(&written, pending.path())?;
        let blob = Hasher::read_all(written).cannot("read", pending.path())?;
        let mut batch = self.writer.batch();
        batch.add(blob, pending)?;
        batch.commit()?;
        Ok(blob)
    }

    /// What was remembered under a key. A memo only saves work, so one that cannot be read counts as absent.
    pub fn recall<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_slice(&read_capped(&self.memo_path(key), MEMO_BYTES).ok()??).ok()
    }

    pub fn remember(&self, key: &str, value: impl Serialize) -> Result<()> {
        let (folder, path) = (self.writer.dir().join(MEMOS), self.memo_path(key));
        std::fs::create_dir_all(&folder).cannot("create", &folder)?;
        durable::write(&path, &encode_line(&value), durable::READ_ONLY)
    }

    fn memo_path(&self, key: &str) -> PathBuf {
        self.writer.dir().join(MEMOS).join(Digest::of(key.as_bytes()).to_string())
    }

    fn network(&self) -> Result<&(Runtime, Arc<Http>)> {
        if self.options.offline {
            return Err(Error::failed("it is not on this machine, and `--offline` forbids asking the upstream")
                .hint("run this without `--offline`, or fill the client's cache or a `from` folder first"));
        }
        let start = || {
            let runtime =
                Runtime::new().map_err(|cause| Error::failed(format!("cannot start the fetcher: {cause}")))?;
            Ok((runtime, Arc::new(Http::new(self.project.secrets.clone(), self.options, self.guard.clone())?)))
        };
        self.network.get_or_init(start).as_ref().map_err(Error::clone)
    }

    /// Asks for a small document, such as an index page. `None` if the upstream does not have it.
    pub fn document(&self, ways: impl Into<Ways>) -> Result<Option<Answer>> {
        self.documents([ways], |_, answer| answer).pop().unwrap_or(Ok(None))
    }

    /// Asks for many at once. `read` sees each, with its index, as it comes, so that they need not all fit in memory.
    /// It must not ask for another, which could wait for ever for the room that those after it hold.
    pub fn documents<T>(
        &self,
        all: impl IntoIterator<Item: Into<Ways>>,
        mut read: impl FnMut(usize, Result<Option<Answer>>) -> T,
    ) -> Vec<T> {
        let all: Vec<Ways> = all.into_iter().map(Into::into).collect();
        let mut results = Vec::with_capacity(all.len());
        let ask = |http: Arc<Http>, ways: Ways| async move {
            let (http, indexes) = (&http, &Indexes::default());
            ways.follow(|way| async move { http.document(&indexes.request(way, None, http).await?).await }).await
        };
        self.side_by_side(all.into_iter().enumerate(), ask, |index, sent| {
            let answer = match sent.and_then(Sent::decoded) {
                Err(error) if error.upstream() == Some(Upstream::Lacks) => Ok(None),
                answer => answer.map(Some),
            };
            results.push((index, read(index, answer)));
        });
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// Runs tasks on the fetcher's threads, and gives their outcomes to `done` on this one, as they end.
    fn side_by_side<Task, T, Work>(
        &self,
        tasks: impl Iterator<Item = (usize, Task)>,
        work: impl Fn(Arc<Http>, Task) -> Work,
        mut done: impl FnMut(usize, Result<T>),
    ) where
        T: Send + 'static,
        Work: Future<Output = Result<T>> + Send + 'static,
    {
        let mut tasks = tasks.peekable();
        if tasks.peek().is_none() {
            return;
        }
        let (runtime, http) = match self.network() {
            Ok(network) => network,
            Err(error) => {
                for (index, _) in tasks {
                    done(index, Err(error.clone()));
                }
                return;
            }
        };
        let spawned = stream::iter(tasks).map(|(index, task)| {
            let running = runtime.spawn(work(http.clone(), task));
            async move { (index, running.await.unwrap_or_else(|cause| Err(Error::failed(cause)))) }
        });
        let mut outcomes = spawned.buffer_unordered(self.options.jobs.into());
        while let Some((index, outcome)) = runtime.block_on(outcomes.next()) {
            done(index, outcome);
        }
    }

    /// The size of a file if it can be told without fetching it.
    pub fn size_of(&self, wanted: &Wanted) -> Option<u64> {
        let cached = || wanted.local.iter().find_map(|path| Some(std::fs::metadata(path).ok()?.len()));
        wanted.size.or_else(|| self.local.in_store(wanted).map(|blob| blob.size)).or_else(cached)
    }
}
