//! Git repositories: `[[git]]`, and the git entries of other ecosystems' locks.
//!
//! A repository is a few packs, with the history of its pinned commits and nothing later. Git does not
//! promise the same bytes twice, so they are made when it is pinned, and kept in the store.

mod address;
mod contents;
mod fingerprint;
mod keep;
mod layers;
mod lfs;
mod names;
mod pack;
mod profile;
mod record;
mod rehearse;
mod render;
mod resolve;
mod scratch;
mod upstream;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use toml::Spanned;

use self::address::Address;
use self::contents::Contents;
use self::layers::Layer;
use crate::builder::ecosystem::{Ecosystem, Kept, Pinned, Resolver};
use crate::builder::fetch::{Fetcher, Ways};
use crate::builder::model::{Artifact, Fetched, GitPin, Handover, Place, Profile, Purl};
use crate::builder::project::{InputFile, Project};
use crate::builder::routes::RouteTable;
use crate::console::{Error, Result};
use crate::format::{NameRule, Time};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    url: Spanned<String>,
    rev: Option<String>,
    submodules: Option<bool>,
    lfs: Option<bool>,
}

pub struct Git(Vec<Asked>);

#[derive(Clone)]
struct Asked {
    want: Want,
    role: Role,
    submodules: bool,
    lfs: Lfs,
    place: Place,
}

/// Whether a commit's Git LFS files are carried.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lfs {
    No,
    /// A lock file's entry has no key by which to do without them.
    IfPossible,
    Yes,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Source,
    /// Its client builds it, with packages that its lock does not list.
    Package,
    SubmoduleOf(String),
}

/// A revision of a repository, as an input names it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Want {
    url: String,
    /// `None` for the default branch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rev: Option<String>,
    /// The commit, if a lock file or a superproject gives it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    locked: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Pin {
    #[serde(flatten)]
    want: Want,
    /// The full name of the ref that its revision means.
    #[serde(rename = "ref", default, skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    commit: String,
    time: Time,
    #[serde(flatten)]
    contents: Contents,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Repository {
    pins: Vec<Pin>,
    /// The branch that a clone checks out.
    head: String,
    /// The object of each ref that is served.
    refs: BTreeMap<String, String>,
    /// The history of `head`, from the bottom. A small history has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    layers: Vec<Layer>,
    /// By commit.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    lfs: BTreeMap<String, lfs::Files>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Facts {
    /// The file is its top pack.
    Repository(Repository),
    /// The file is a lower layer or a Git LFS file of the repository with this name.
    Part { of: String },
}

impl Repository {
    fn head_commit(&self) -> &str {
        self.refs.get(&self.head).map_or("", String::as_str)
    }

    fn address(&self) -> Result<Address> {
        Address::parse(self.pins.first().map_or("", |pin| &pin.want.url))
    }
}

impl Asked {
    fn new(GitPin { url, reference, commit, place }: GitPin, role: Role, submodules: bool, lfs: Lfs) -> Self {
        let rev = reference.map(|rev| rev.trim().to_owned()).filter(|rev| !["", "HEAD"].contains(&rev.as_str()));
        Self {
            want: Want { url, rev, locked: commit.filter(|commit| !commit.is_empty()) },
            role,
            submodules,
            lfs,
            place,
        }
    }
}

impl fmt::Display for Want {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url)?;
        self.locked.as_ref().or(self.rev.as_ref()).map_or(Ok(()), |revision| write!(f, " at {revision}"))
    }
}

impl Ecosystem for Git {
    const NAME: &'static str = "git";
    const PROFILE: &'static Profile = &profile::PROFILE;
    type Facts = Facts;
    type Shared = Option<Vec<keep::Commit>>;

    fn read(project: &Project, _locks: &[InputFile], handover: &mut Handover) -> Result<Option<Self>> {
        let mut asked = Vec::new();
        for Entry { url, rev, submodules, lfs } in project.manifest.get::<Vec<Entry>>(Self::NAME)?.unwrap_or_default() {
            let place = project.manifest.place(&url);
            if url.get_ref().contains(['?', '#']) {
                let error = Error::bad_input("a repository's URL cannot have a `?` or `#` part").context(place);
                return Err(error.hint("give a branch, tag or commit as `rev`"));
            }
            let pin = GitPin::new(url.get_ref().trim(), rev, None, place);
            Address::parse(&pin.url).map_err(|error| error.context(&pin.place))?;
            let lfs = if lfs.unwrap_or(true) { Lfs::Yes } else { Lfs::No };
            asked.push(Asked::new(pin, Role::Source, submodules.unwrap_or(true), lfs));
        }
        asked.extend(handover.git.drain(..).map(|pin| {
            // Cargo's lock alone lists what a build needs.
            let is_cargo = pin.place.file.to_lowercase().ends_with("cargo.lock");
            Asked::new(pin, if is_cargo { Role::Source } else { Role::Package }, true, Lfs::IfPossible)
        }));
        asked.extend(record::recorded(project)?);
        Ok((!asked.is_empty()).then_some(Self(asked)))
    }

    fn resolve(&self, resolver: &mut Resolver<'_>, previous: Pinned<Self>) -> Result<Pinned<Self>> {
        resolve::resolve(&self.0, resolver, previous)
    }

    /// A pack's own purl has only one of its commits, and a placeholder where a rule has the real path.
    fn other_purls(facts: &Facts, project: &Project) -> Result<Vec<Purl>> {
        let Facts::Repository(repository) = facts else { return Ok(Vec::new()) };
        if project.policy.rules_for("git").next().is_none() {
            return Ok(Vec::new());
        }
        let purl = |pin: &Pin| Address::parse(&pin.want.url)?.revealed(&project.secrets)?.purl(&pin.commit);
        repository.pins.iter().map(purl).collect()
    }

    fn locate(&self, artifact: &Artifact, _facts: &Facts, _fetcher: &Fetcher<'_>) -> Result<Ways> {
        if !artifact.name.ends_with(".pack") {
            return Err(Error::failed("its Git LFS file is not on this machine, and is fetched only while locking")
                .hint("run `sealift restore` on a bundle that has it, or name a clone's .git/lfs/objects in `from`"));
        }
        Err(Error::failed("its pack is not on this machine, and git cannot make the same bytes again")
            .hint("run `sealift restore` on a bundle that has the pack, or put the pack in a `from` folder")
            .hint("to pack anew, run `sealift lock --upgrade`, which also moves every pin that no lock file holds")
            .hint("if an included manifest names the repository, do that there first"))
    }

    fn add_recorded(&self, resolver: &Resolver<'_>, pinned: &mut Pinned<Self>) -> Result<()> {
        record::add_recorded(resolver, pinned)
    }

    fn origin(_shared: &Self::Shared, artifact: &Artifact, _facts: &Facts) -> Option<String> {
        Some(format!("the repository {}", artifact.purl.name()))
    }

    fn name_rules() -> Vec<NameRule> {
        names::rules()
    }

    fn keep(
        wants: Option<&Self>,
        resolver: &mut Resolver<'_>,
        kept: Kept<Self>,
        pinned: &mut Pinned<Self>,
    ) -> Result<()> {
        keep::keep(wants.map_or(&[], |wants| &wants.0), resolver, kept, pinned)
    }

    fn first_dropped(pinned: &Pinned<Self>) -> Option<Time> {
        pinned.shared.iter().flatten().map(|commit| commit.dropped).min()
    }

    fn render(_kept: &Self::Shared, files: &[Fetched<'_, Facts>], table: &mut RouteTable<'_>) -> Result<()> {
        render::render(files, table)
    }
}
