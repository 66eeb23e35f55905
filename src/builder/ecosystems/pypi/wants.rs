//! What an input asks for, whichever format it has.

use std::mem::discriminant;
use std::path::PathBuf;

use super::pep::{FileName, Name, Requirement, Version};
use super::pyproject::BuildSystem;
use super::settings::Settings;
use super::target::{Targets, narrow, perhaps};
use super::wheelhouse::Wheelhouse;
use crate::builder::model::time::from_rfc3339;
use crate::builder::model::{Artifact, Checksum, Place, PublicUrl};
use crate::format::Time;

/// A wheel or an sdist, with as much as a lock, an index or a folder says about it.
#[derive(Clone, Default)]
pub struct File {
    pub name: String,
    pub url: Option<PublicUrl>,
    pub checksum: Option<Checksum>,
    pub size: Option<u64>,
    pub released: Option<Time>,
    pub requires_python: Option<String>,
    /// Whether its index serves its metadata apart.
    pub has_metadata: bool,
    pub is_yanked: bool,
    pub why_yanked: String,
    pub path: Option<PathBuf>,
}

impl File {
    pub fn at(url: PublicUrl) -> Self {
        Self { name: url.file_name(), url: Some(url), ..Self::default() }
    }

    pub fn of(artifact: &Artifact) -> Self {
        let Artifact { name, url, checksum, size, released, .. } = artifact.clone();
        Self { name, url, checksum: Some(checksum), size, released, ..Self::default() }
    }

    pub fn version(&self, project: &Name) -> Option<Version> {
        FileName::read(&self.name, Some(project)).map(|read| read.version)
    }
}

/// Reads an upload time, which is in UTC unless it says otherwise.
pub fn time(text: &str) -> Option<Time> {
    from_rfc3339(text).or_else(|| from_rfc3339(&format!("{text}Z")))
}

/// Where packages are looked for.
#[derive(Clone)]
pub enum Source {
    /// The manifest's `upstream`, or else the index that the clients would use.
    Default,
    Index(PublicUrl),
    /// One web page of links to files.
    Links(PublicUrl),
    Folder(Wheelhouse),
}

impl Source {
    pub fn index(url: &PublicUrl) -> Self {
        Self::Index(url.below(""))
    }
}

/// What an input knows about a package's files.
#[derive(Clone)]
pub enum Files {
    /// All of them, with their addresses.
    Located(Vec<File>),
    /// All of them, with their checksums.
    Named(Vec<File>),
    /// The files that have one of these checksums, or any if there are none.
    Hashed(Vec<Checksum>),
    /// One file that is on no index.
    Direct(File),
    /// One file on the default index, which another tool has picked for the target.
    Chosen(File),
}

impl Files {
    /// A listed file, unless it is known not to be one of these.
    pub fn admit(&self, file: File) -> Option<File> {
        match self {
            Self::Named(named) => {
                let pin = named.iter().find(|own| own.name == file.name)?.checksum;
                // An index's file is fetched against the lock's checksum, so that a changed one is refused.
                let is_other = file.path.is_some() && pin.is_some() && pin != file.checksum;
                (!is_other).then(|| File { checksum: pin.or(file.checksum), ..file })
            }
            Self::Hashed(hashes) => {
                let rules_out =
                    |own: Checksum| hashes.iter().all(|hash| discriminant(hash) == discriminant(&own) && *hash != own);
                (hashes.is_empty() || !file.checksum.is_some_and(rules_out)).then_some(file)
            }
            _ => Some(file),
        }
    }
}

/// One version of one package.
#[derive(Clone)]
pub struct Entry {
    pub name: Name,
    /// Only an archive that is asked for by its URL has none.
    pub version: Option<Version>,
    pub extras: Vec<Name>,
    /// `None` means its input's sources.
    pub source: Option<Source>,
    pub files: Files,
    pub needed: Targets,
    /// Where the lock does not tell whether it is needed. It is carried there if it has a file.
    pub possible: Targets,
    /// What those two would be if no extras conflicted and all kernels were alike, if that differs. Locks hold a
    /// digest of that.
    pub simply: Option<(Targets, Targets)>,
    /// Files from this time on are passed over.
    pub before: Option<Time>,
    pub place: Place,
}

impl Entry {
    pub fn new(name: Name, version: Option<Version>, files: Files, needed: Targets, place: Place) -> Self {
        let (extras, possible) = (Vec::new(), Targets::new());
        Self { name, version, extras, source: None, files, needed, possible, simply: None, before: None, place }
    }

    pub fn sources<'a>(&'a self, of_input: &'a [Source]) -> &'a [Source] {
        self.source.as_ref().map_or(of_input, std::slice::from_ref)
    }

    pub fn has_hashes(&self) -> bool {
        match &self.files {
            Files::Hashed(hashes) => !hashes.is_empty(),
            Files::Located(files) | Files::Named(files) => files.iter().all(|file| file.checksum.is_some()),
            Files::Direct(file) | Files::Chosen(file) => file.checksum.is_some(),
        }
    }

    /// Whether a list of names has this package. `None` in the list means every package.
    pub fn is_among(&self, names: &[Option<Name>]) -> bool {
        names.iter().any(|name| name.as_ref().is_none_or(|name| *name == self.name))
    }

    pub fn label(&self) -> String {
        self.version.as_ref().map_or_else(|| self.name.to_string(), |version| format!("{} {version}", self.name))
    }
}

#[derive(Clone)]
pub struct Loose {
    pub requirement: Requirement,
    pub needed: Targets,
    /// Those of `needed` on which only an unusual kernel needs it.
    pub rarely: Targets,
    /// The index that a project ties it to.
    pub home: Option<PublicUrl>,
    pub place: Place,
}

impl Loose {
    pub fn new(requirement: Requirement, targets: &Targets, place: &Place) -> Self {
        let rarely = perhaps(targets, requirement.marker);
        let needed = &narrow(targets, requirement.marker) | &rarely;
        Self { requirement, needed, rarely, home: None, place: place.clone() }
    }
}

/// What only a project without a lock has.
#[derive(Clone, Default)]
pub struct Unlocked {
    /// Its extras and groups, each with its name in messages.
    pub choices: Vec<(String, Vec<Loose>)>,
    pub overrides: Vec<Loose>,
    /// Whether a client may lock it for every platform before it installs.
    pub is_lockable: bool,
    pub oldest_python: Option<Version>,
}

/// A project on disk that its installer will build.
#[derive(Clone)]
pub struct Build {
    pub system: BuildSystem,
    pub place: Place,
}

/// One lock file, or the manifest's `packages`.
#[derive(Clone)]
pub struct Input {
    pub place: Place,
    /// The manifest's targets that this input allows.
    pub targets: Targets,
    /// Where packages are looked for, in the order in which they are tried.
    pub sources: Vec<Source>,
    pub entries: Vec<Entry>,
    pub loose: Vec<Loose>,
    pub constraints: Vec<Loose>,
    /// Packages that come from git or from the project's own folders.
    pub provided: Vec<Name>,
    pub builds: Vec<Build>,
    /// Packages that are to be built from their sdists. `None` means all.
    pub from_source: Vec<Option<Name>>,
    pub allows_prereleases: bool,
    /// Whether it may leave out what its entries depend on.
    pub is_open: bool,
    /// Whether its requirements need not be installable together.
    pub is_list: bool,
    /// Whether it brings its own Python, whichever the manifest names.
    pub has_own_python: bool,
    pub warnings: Vec<String>,
    pub settings: Settings,
    pub unlocked: Option<Unlocked>,
}

impl Input {
    pub fn new(place: Place, targets: Targets) -> Self {
        Self {
            place,
            targets,
            sources: vec![Source::Default],
            entries: Vec::new(),
            loose: Vec::new(),
            constraints: Vec::new(),
            provided: Vec::new(),
            builds: Vec::new(),
            from_source: Vec::new(),
            allows_prereleases: false,
            is_open: false,
            is_list: false,
            has_own_python: false,
            warnings: Vec::new(),
            settings: Settings::default(),
            unlocked: None,
        }
    }

    /// The pages of links that its client reads, whether or not it takes anything from them.
    pub fn pages(&self) -> impl Iterator<Item = &PublicUrl> {
        let all = self.sources.iter().chain(&self.settings.build_sources);
        all.filter_map(|source| if let Source::Links(url) = source { Some(url) } else { None })
    }

    pub fn built_from_source(&self) -> Vec<Option<Name>> {
        [&self.from_source[..], &self.settings.from_source].concat()
    }

    /// One input for each requirement.
    pub fn split(&self) -> Vec<Self> {
        let empty = || Self { entries: Vec::new(), loose: Vec::new(), ..self.clone() };
        let pinned = self.entries.iter().map(|entry| Self { entries: vec![entry.clone()], ..empty() });
        pinned.chain(self.loose.iter().map(|loose| Self { loose: vec![loose.clone()], ..empty() })).collect()
    }
}
