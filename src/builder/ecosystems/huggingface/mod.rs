//! Models and data sets from the Hugging Face Hub, each pinned to a commit.

mod api;
mod client;
mod entry;
mod fingerprint;
mod git;
mod names;
mod profile;
mod record;
mod rehearse;
mod render;
mod resolve;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use self::api::Commit;
use self::client::Client;
use self::entry::{Repo, Selection};
use self::git::ObjectId;
use crate::builder::ecosystem::{Ecosystem, Kept, Pinned, Resolver};
use crate::builder::fetch::{Fetcher, Ways};
use crate::builder::model::{Artifact, Fetched, Handover, Missing, Place, Profile};
use crate::builder::project::{InputFile, Project};
use crate::builder::routes::RouteTable;
use crate::console::Result;
use crate::format::NameRule;

pub struct HuggingFace {
    entries: Vec<(Selection, Place)>,
    /// A file is the same whichever mirror it comes from.
    client: Client,
}

/// One file of one commit.
#[derive(Clone, Serialize, Deserialize)]
pub struct File {
    repo: Repo,
    commit: ObjectId,
    path: String,
    oid: ObjectId,
    /// Whether git holds only a pointer to it.
    lfs: bool,
}

/// The pinned commit of each entry, in the manifest's order.
#[derive(Default, Serialize, Deserialize)]
pub struct Pins {
    entries: Vec<Pin>,
    /// The earlier entries whose files `keep` holds on to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    kept: Vec<Pin>,
}

/// What one entry of the manifest was resolved to.
#[derive(Clone, Serialize, Deserialize)]
struct Pin {
    #[serde(flatten)]
    selection: Selection,
    commit: Commit,
    /// Whether the patterns leave nothing out.
    whole: bool,
    /// The patterns of `include` that match nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unmatched: Vec<String>,
}

impl Pin {
    fn holds(&self, file: &File) -> bool {
        file.commit == self.commit.id && file.repo == self.selection.repo && self.selection.takes(&file.path)
    }
}

impl Ecosystem for HuggingFace {
    const NAME: &'static str = entry::SECTION;
    const PROFILE: &'static Profile = &profile::PROFILE;
    type Facts = File;
    type Shared = Pins;

    fn read(project: &Project, _locks: &[InputFile], _handover: &mut Handover) -> Result<Option<Self>> {
        let entries = entry::read(project)?;
        if entries.is_empty() && !project.records.have(Self::NAME) {
            return Ok(None);
        }
        Ok(Some(Self { entries, client: Client::from_environment(&project.secrets)? }))
    }

    fn resolve(&self, resolver: &mut Resolver<'_>, previous: Pinned<Self>) -> Result<Pinned<Self>> {
        let mut pinned = Pinned::<Self>::default();
        for (selection, place) in &self.entries {
            let task = resolve::Task {
                selection,
                place,
                client: &self.client,
                fetcher: resolver.fetcher,
                project: resolver.project,
            };
            if let Err(reason) = task.run(&previous, &mut pinned) {
                resolver.missing.push(Missing::new(selection, [place], reason));
            }
        }
        Ok(pinned)
    }

    fn caches(&self, artifact: &Artifact, file: &File) -> Vec<PathBuf> {
        let digest =
            artifact.checksum.sha256().filter(|_| file.lfs).map_or(file.oid.to_string(), |sum| sum.to_string());
        self.client.cached_file(&file.repo, &file.commit, &file.path, &digest)
    }

    fn locate(&self, _artifact: &Artifact, file: &File, _fetcher: &Fetcher<'_>) -> Result<Ways> {
        Ok((&self.client.file_url(&file.repo, &file.commit, &file.path)).into())
    }

    fn add_recorded(&self, resolver: &Resolver<'_>, pinned: &mut Pinned<Self>) -> Result<()> {
        record::add_recorded(resolver, pinned)
    }

    fn origin(_shared: &Pins, _artifact: &Artifact, file: &File) -> Option<String> {
        Some(file.repo.upstream.as_ref().map_or("huggingface.co".into(), ToString::to_string))
    }

    fn name_rules() -> Vec<NameRule> {
        names::rules()
    }

    fn place(_artifact: &Artifact, File { repo, commit, path, .. }: &File) -> String {
        format!("{repo:?} {} {path}", commit.as_str())
    }

    fn keep(
        wants: Option<&Self>,
        _resolver: &mut Resolver<'_>,
        kept: Kept<Self>,
        pinned: &mut Pinned<Self>,
    ) -> Result<()> {
        if wants.is_none() {
            pinned.shared.entries.clear();
        }
        let Pins { entries, kept: older } = kept.earlier.shared;
        let has_files = |pin: &Pin| {
            kept.artifacts.iter().any(|(_, file)| file.repo == pin.selection.repo && file.commit == pin.commit.id)
        };
        pinned.shared.kept = entries.into_iter().chain(older).filter(has_files).collect();
        pinned.artifacts.extend(kept.artifacts);
        Ok(())
    }

    fn render(pins: &Pins, artifacts: &[Fetched<'_, File>], table: &mut RouteTable<'_>) -> Result<()> {
        render::render(&pins.entries, &pins.kept, artifacts, table)
    }
}
