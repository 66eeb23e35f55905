//! What the user wrote: the manifest, the files and folders that it names, and the secrets in them.

mod bounds;
pub mod folders;
mod hash_cache;
mod input;
pub mod keys_folder;
pub mod lock_header;
pub mod manifest;
pub mod own_files;
mod parts;
mod policy;
pub mod record;
mod screening;
mod secrets;
pub mod text;
pub mod values;
pub mod workspace;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use toml::Spanned;

pub use self::bounds::Bounds;
pub use self::hash_cache::HashCache;
pub use self::input::{InputFile, Lines};
pub use self::manifest::Manifest;
pub use self::screening::Screening;
pub use self::secrets::{Asker, Dialect, Filled, Secrets, is_loopback, netrc_path};
use super::model::{Platform, Policy, Profile, PublicUrl};
use crate::console::Result;
use crate::format::Channel;
use crate::store::Store;

/// The manifest's key, and the name of its line in the lock.
pub const ADVISORIES: &str = "advisories";
const KEYS: [&str; 10] = [
    "channel",
    "locks",
    "platforms",
    "from",
    "public-variables",
    "package-list",
    "policy",
    ADVISORIES,
    "budget",
    "keep",
];

/// A manifest whose shared keys have been read.
///
/// Every ecosystem starts from it: it has the lock files to read, the platforms and policy to resolve for, and the
/// manifest itself for the ecosystem's own section.
pub struct Project {
    pub manifest: Manifest,
    pub channel: Channel,
    pub locks: Vec<InputFile>,
    /// Those of `locks` that are records. They have lines of any ecosystem.
    pub records: record::Records,
    pub platforms: BTreeSet<Platform>,
    pub from: Vec<PathBuf>,
    pub policy: Policy,
    pub screening: Screening,
    /// The most bytes that the snapshot's packages may have.
    pub budget: Option<u64>,
    /// How long what an update would drop stays. It is zero if nothing does.
    pub keep: Duration,
    /// Whether the channel shows a list of all its packages.
    pub lists_packages: bool,
    /// Every URL from an input goes through [`Secrets::admit`].
    pub secrets: Secrets,
    /// [`HashCache::scan`] names a local file without reading it again in every build.
    pub hash_cache: HashCache,
    warnings: Mutex<BTreeSet<String>>,
}

fn platforms(manifest: &Manifest) -> Result<BTreeSet<Platform>> {
    match manifest.get::<Spanned<BTreeSet<Platform>>>("platforms")? {
        None => Ok([Platform::DEFAULT].into()),
        Some(listed) if listed.get_ref().is_empty() => Err(manifest
            .error_at(&listed, "`platforms` is empty")
            .hint(format_args!("leave it out to mean {}", Platform::DEFAULT))),
        Some(listed) => Ok(listed.into_inner()),
    }
}

impl Project {
    /// `sections` are the top-level keys that others will read.
    pub fn open(path: &Path, sections: &[&str], profiles: &[&'static Profile], store: &Store) -> Result<Self> {
        Self::of(Manifest::read(path, &[&KEYS, sections].concat())?, sections, profiles, HashCache::in_store(store))
    }

    pub fn of(
        manifest: Manifest,
        sections: &[&str],
        profiles: &[&'static Profile],
        hash_cache: HashCache,
    ) -> Result<Self> {
        let channel = manifest.get("channel")?.ok_or_else(|| {
            manifest
                .file
                .error(None, "it names no channel")
                .hint("put a line such as `channel = \"agents\"` at the top")
        })?;
        let paths = |key| -> Result<BTreeSet<PathBuf>> {
            let patterns: Vec<Spanned<String>> = manifest.get(key)?.unwrap_or_default();
            Ok(patterns
                .iter()
                .map(|pattern| manifest.expand(pattern))
                .collect::<Result<Vec<_>>>()?
                .concat()
                .into_iter()
                .collect())
        };
        let platforms = platforms(&manifest)?;
        // A glob such as `*.lock` also finds our own.
        let locks = paths("locks")?.into_iter().map(|path| manifest.file.sibling(path));
        let own_lock = manifest.file.sibling(manifest.lock_path().file_name().unwrap_or_default());
        let (own, mut locks): (Vec<_>, Vec<_>) = locks.partition(|lock| lock.path == own_lock.path);
        locks.retain(|lock| {
            manifest.included_locks().all(|included| included != lock.path) || !lock_header::is_ours(&lock.path)
        });
        if own.iter().any(|lock| !lock_header::is_ours(&lock.path)) {
            return Err(lock_header::foreign(&own_lock.path));
        }
        let (records, locks): (Vec<_>, _) = locks.into_iter().partition(record::is_one);
        let (policy, screening) = policy::read(&manifest, profiles)?;
        Ok(Self {
            channel,
            records: record::Records::read(&records, sections)?,
            locks,
            platforms,
            from: paths("from")?.iter().map(|path| manifest.dir().join(path)).collect(),
            policy,
            screening,
            budget: manifest.get("budget")?.and_then(|values::Size(bytes)| bytes),
            keep: manifest.get("keep")?.and_then(|values::Period(period)| period).unwrap_or_default(),
            lists_packages: manifest.get("package-list")?.unwrap_or(true),
            secrets: Secrets::from_environment(manifest.get("public-variables")?.unwrap_or_default(), profiles)?,
            hash_cache,
            warnings: Mutex::default(),
            manifest,
        })
    }

    /// For something that is read and leaves nothing to resolve.
    pub fn warn(&self, warning: String) {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).insert(warning);
    }

    pub fn warnings(&self) -> BTreeSet<String> {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// A URL in the manifest.
    pub fn url(&self, text: &Spanned<String>) -> Result<PublicUrl> {
        self.secrets.admit(text.get_ref()).map_err(|error| error.context(self.manifest.place(text)))
    }
}
