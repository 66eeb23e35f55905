//! A manifest, with what every ecosystem needs in order to read its part of it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use toml::Spanned;

use super::fetch::{Hints, Secrets};
use super::input::InputFile;
use super::manifest::Manifest;
use super::model::{Platform, Policy, PublicUrl};
use crate::console::Result;
use crate::format::Channel;
use crate::store::Store;

const KEYS: [&str; 6] = ["channel", "locks", "platforms", "from", "public-variables", "policy"];

pub struct Project {
    pub manifest: Manifest,
    pub channel: Channel,
    pub locks: Vec<InputFile>,
    pub platforms: BTreeSet<Platform>,
    pub from: Vec<PathBuf>,
    pub policy: Policy,
    /// Every URL from an input goes through [`Secrets::admit`].
    pub secrets: Secrets,
    /// [`Hints::scan`] names a local file without reading it again in every build.
    pub hints: Hints,
}

fn platforms(manifest: &Manifest) -> Result<BTreeSet<Platform>> {
    match manifest.get::<Spanned<BTreeSet<Platform>>>("platforms")? {
        None => Ok([Platform::DEFAULT].into()),
        Some(listed) if listed.get_ref().is_empty() => Err(manifest
            .file
            .error(manifest.place(&listed).line, "`platforms` is empty")
            .hint(format_args!("leave it out to mean {}", Platform::DEFAULT))),
        Some(listed) => Ok(listed.into_inner()),
    }
}

impl Project {
    /// `sections` are the top-level keys that others will read.
    pub fn open(path: &Path, sections: &[&str], store: &Store) -> Result<Self> {
        let manifest = Manifest::read(path, &[&KEYS, sections].concat())?;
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
        let (own, locks): (Vec<_>, Vec<_>) = locks.partition(|lock| lock.path == own_lock.path);
        if own.iter().any(|lock| !super::lock::is_ours(&lock.path)) {
            return Err(super::lock::foreign(&own_lock.path));
        }
        Ok(Self {
            channel,
            locks,
            platforms,
            from: paths("from")?.iter().map(|path| manifest.dir().join(path)).collect(),
            policy: Policy::read(&manifest)?,
            secrets: Secrets::from_environment(manifest.get("public-variables")?.unwrap_or_default())?,
            hints: Hints::in_store(store),
            manifest,
        })
    }

    /// A URL in the manifest.
    pub fn url(&self, text: &Spanned<String>) -> Result<PublicUrl> {
        self.secrets.admit(text.get_ref()).map_err(|error| error.context(self.manifest.place(text)))
    }
}
