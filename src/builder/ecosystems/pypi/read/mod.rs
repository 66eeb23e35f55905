//! Each format's reader, and what they share. None uses the network.

mod declared;
mod graph;
mod lines;
mod pipfile;
mod poetry;
pub mod project;
mod pylock;
mod requirements;
mod settings;
mod unmarked;
mod uv;

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use url::Url;

pub use self::requirements::read_lines;
use super::pep::{FileName, Name, Version};
use super::pyproject::Pyproject;
use super::target::Targets;
use super::wants::{Build, Entry, File, Files, Input, Source};
use crate::builder::model::{Checksum, GitPin, Place, PublicUrl, Purl, is_commit_id};
use crate::builder::project::{Asker, Dialect, InputFile, Project, Secrets};
use crate::console::{Error, Result};

const WRITE_AGAIN: &str = "restore the file from version control, or have its own tool write it again";

/// pip, pipenv and PDM know only `${NAME}`.
const VARIABLES: Dialect = Dialect {
    split: |name| (name, None),
    is_public_ending: |last| last == "simple" || FileName::read(last, None).is_some(),
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Requirements,
    Uv,
    Pylock,
    Poetry,
    Pdm,
    Pipfile,
    /// A project without a lock.
    Project,
}

impl Format {
    pub fn by_name(name: &str) -> Option<Self> {
        match name {
            "uv.lock" => Some(Self::Uv),
            "poetry.lock" => Some(Self::Poetry),
            "pdm.lock" => Some(Self::Pdm),
            "pipfile.lock" => Some(Self::Pipfile),
            _ if project::FILES.contains(&name) => Some(Self::Project),
            _ if name.ends_with(".py.lock") => Some(Self::Uv),
            _ if name.starts_with("pylock.") && name.ends_with(".toml") => Some(Self::Pylock),
            _ if name.contains("requirements") && name.ends_with(".txt") => Some(Self::Requirements),
            _ => None,
        }
    }

    pub fn by_text(text: &str) -> Option<Self> {
        let has = |key: &str| {
            let mut lines = text.lines().filter_map(|line| line.trim_start().strip_prefix(key));
            lines.any(|rest| rest.trim_start().starts_with(['=', ':']))
        };
        if has("content-hash") && has("python-versions") {
            Some(Self::Poetry)
        } else if has("lock_version") && has("content_hash") {
            Some(Self::Pdm)
        } else if has("lock-version") && has("created-by") {
            Some(Self::Pylock)
        } else if has("requires-python") && has("source") && text.contains("[[package]]") {
            Some(Self::Uv)
        } else if text.contains("\"pipfile-spec\"") {
            Some(Self::Pipfile)
        } else {
            lines::looks_like(text).then_some(Self::Requirements)
        }
    }
}

/// A package that comes from a repository.
pub struct FromGit {
    pub name: Name,
    pub version: Option<Version>,
    pub pin: GitPin,
    pub is_needed: bool,
}

/// Gathers what one input says.
pub struct Reader<'a> {
    /// `None` when the file is only listed. There are then no targets.
    project: Option<&'a Project>,
    secrets: Secrets,
    pub input: Input,
    pub git: Vec<FromGit>,
    /// The folders whose dependencies are being read.
    open_folders: Vec<std::path::PathBuf>,
    folders_read: usize,
    /// Whether the lock is too old to say where each package is needed.
    lacks_markers: bool,
}

impl<'a> Reader<'a> {
    pub fn new(project: Option<&'a Project>, secrets: &Secrets, place: Place, targets: &Targets) -> Self {
        let input = Input::new(place, targets.clone());
        Self {
            project,
            secrets: secrets.clone(),
            input,
            git: Vec::new(),
            open_folders: Vec::new(),
            folders_read: 0,
            lacks_markers: false,
        }
    }

    pub fn read(file: &InputFile, project: Option<&'a Project>, secrets: &Secrets, targets: &Targets) -> Result<Self> {
        let text = file.read()?;
        let format = Format::by_name(&file.name()).or_else(|| Format::by_text(&text)).unwrap_or(Format::Requirements);
        let mut reader = Self::new(project, secrets, file.place(None), targets);
        let read = match format {
            Format::Requirements => requirements::read(&mut reader, file, &text),
            Format::Uv => uv::read(&mut reader, file, &text),
            Format::Pylock => pylock::read(&mut reader, file, &text),
            Format::Poetry | Format::Pdm => poetry::read(&mut reader, file, &text, format),
            Format::Pipfile => pipfile::read(&mut reader, file, &text),
            Format::Project => project::read(&mut reader, file),
        };
        let is_lock = !matches!(format, Format::Requirements | Format::Project);
        read.map_err(|error| match error.hints() {
            [] if is_lock => error.hint(WRITE_AGAIN),
            _ => error,
        })?;
        for entry in reader.input.entries.iter_mut().filter(|entry| !entry.possible.is_empty() && !reader.lacks_markers)
        {
            entry.simply.get_or_insert_with(|| (entry.needed.clone(), Targets::new()));
        }
        if is_lock {
            reader.find_home();
        }
        // uv's lock says itself which folders are built.
        let knows_builds = matches!(format, Format::Uv | Format::Project);
        if !knows_builds && reader.pyproject(file, ".")?.is_some_and(|(own, _)| own.has_build_system()) {
            reader.build(file, ".")?;
        }
        settings::read(&mut reader, file, format)?;
        Ok(reader)
    }

    pub fn purls(&self) -> Result<Vec<Purl>> {
        let purl = |name: &Name, version: &Option<Version>, qualifiers: &[(&str, &str)]| {
            Purl::new("pypi", name.as_str(), &version.as_ref().map(Version::to_string).unwrap_or_default(), qualifiers)
        };
        let entries = self.input.entries.iter().map(|Entry { name, version, files, .. }| match files {
            Files::Direct(File { url: Some(url), .. }) => purl(name, version, &[("download_url", &url.to_string())]),
            _ => purl(name, version, &[]),
        });
        entries
            .chain(self.git.iter().map(|git| purl(&git.name, &git.version, &[("vcs_url", &git.pin.vcs_url())])))
            .collect()
    }

    /// Build requirements are in no lock. They come from the index that gave most of the lock's packages.
    fn find_home(&mut self) {
        let mut counts = BTreeMap::new();
        for entry in self.input.entries.iter().filter(|entry| !matches!(entry.files, Files::Direct(_))) {
            let index = if let Some(Source::Index(url)) = &entry.source { Some(url) } else { None };
            *counts.entry(index).or_insert(0usize) += 1;
        }
        if let Some((Some(home), _)) = counts.into_iter().rev().max_by_key(|(_, count)| *count) {
            self.input.sources = vec![Source::index(home)];
        }
    }

    fn url(&self, text: &str) -> Result<PublicUrl> {
        self.secrets.admit(text)
    }

    /// As in pip, a variable that is not set stays as it is written.
    fn expand(&self, text: &str, place: &Place) -> String {
        self.secrets.fill(text, &VARIABLES, Asker::Project(place)).text
    }

    /// A file by its URL, with the checksum in the fragment if there is one.
    fn file(&self, url: &str) -> Result<File> {
        let fragment = url.split_once('#').map(|(_, fragment)| fragment).unwrap_or_default();
        let checksum = fragment
            .split('&')
            .filter_map(|pair| pair.split_once('='))
            .find_map(|(kind, digits)| Checksum::from_hex(kind, digits));
        Ok(File { checksum, ..File::at(self.url(url)?) })
    }

    /// Keeps the targets that the lock was made for.
    fn allow(&mut self, allows: impl Fn(&super::target::Target) -> bool) -> Result<()> {
        let (allowed, others): (Targets, Targets) = self.input.targets.iter().partition(|target| allows(target));
        if allowed.is_empty() && !others.is_empty() {
            return Err(Error::bad_input(format!("it is not meant for {}", super::target::describe(&others)))
                .context(&self.input.place)
                .hint("set `platforms`, and `python` in `[pypi]`, to what the project supports"));
        }
        self.input.targets = allowed;
        Ok(())
    }

    /// Git carries it, and warns of what it needs.
    fn add_git(&mut self, name: Name, version: Option<Version>, pin: GitPin, needed: &Targets) {
        self.input.provided.push(name.clone());
        self.git.push(FromGit { name, version, pin, is_needed: !needed.is_empty() });
    }

    fn pyproject(&self, lock: &InputFile, folder: &str) -> Result<Option<(Pyproject, InputFile)>> {
        let file = lock.sibling(std::path::Path::new(folder).join("pyproject.toml"));
        if self.project.is_none() || !file.path.is_file() {
            return Ok(None);
        }
        Ok(Some((Pyproject(toml(&file, &file.read()?)?), file)))
    }

    /// Notes that the installer will build a folder of the project's.
    fn build(&mut self, lock: &InputFile, folder: &str) -> Result<()> {
        let setup = lock.sibling(std::path::Path::new(folder).join("setup.py"));
        match self.pyproject(lock, folder)?.or_else(|| setup.path.is_file().then(|| (Pyproject::default(), setup))) {
            Some((pyproject, file)) => self.input.builds.push(Build { system: pyproject.build_system(), place: file.place(None) }),
            None => self.input.warnings.push(format!(
                "{} installs the folder `{folder}`, which has no pyproject.toml here, so its build backend is not carried",
                self.input.place
            )),
        }
        Ok(())
    }

    /// Notes a package that is a file or a folder of the project's. It travels with the project.
    fn add_local(&mut self, lock: &InputFile, name: Name, path: &str) -> Result<()> {
        self.input.provided.push(name);
        let last = path.rsplit(['/', '\\']).next().unwrap_or(path);
        if FileName::read(last, None).is_none() {
            return self.build(lock, path);
        }
        self.input
            .warnings
            .push(format!("{} installs the local file {path}, which must travel with the project", self.input.place));
        Ok(())
    }
}

fn toml<T: DeserializeOwned>(file: &InputFile, text: &str) -> Result<T> {
    toml::from_str(text).map_err(|cause| file.toml_error(text, &cause))
}

/// Refuses a lock whose major version is above `newest`. A newer minor version only adds to a format.
fn check_version(file: &InputFile, found: Option<String>, newest: u64) -> Result<()> {
    let Some(found) = found else {
        return Err(file.error(None, "it does not say which version of its format it has").hint(WRITE_AGAIN));
    };
    if found
        .trim_matches('"')
        .split('.')
        .next()
        .and_then(|major| major.parse::<u64>().ok())
        .is_some_and(|major| major <= newest)
    {
        return Ok(());
    }
    Err(file
        .error(None, format!("it has version {found}, but this program reads only versions up to {newest}"))
        .hint("install a newer version of sealift"))
}

/// `ALGORITHM:HEX`. `None` for an algorithm that is too weak or too rare to pin a file by.
fn checksum(text: &str) -> Result<Option<Checksum>> {
    match text.trim().split_once([':', '=']) {
        Some((kind, _)) if ["md5", "sha224", "sha384", "blake2b"].contains(&kind.to_ascii_lowercase().as_str()) => {
            Ok(None)
        }
        parts => parts
            .and_then(|(kind, digits)| Checksum::from_hex(kind, digits))
            .map(Some)
            .ok_or_else(|| Error::bad_input(format!("`{text}` is not a hash like sha256:HEX"))),
    }
}

/// A revision that may be a commit, or the name of a branch or tag.
fn git_pin(url: &str, revision: Option<String>, place: Place) -> GitPin {
    match revision {
        Some(commit) if is_commit_id(&commit) => GitPin::new(url, None, Some(commit), place),
        reference => GitPin::new(url, reference, None, place),
    }
}

fn is_remote(text: &str) -> bool {
    Url::parse(text.trim()).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}

fn other_vcs(kind: &str) -> Error {
    Error::bad_input(format!("`{kind}` repositories cannot be carried"))
        .hint("depend on a published version, an archive's URL or git")
}
