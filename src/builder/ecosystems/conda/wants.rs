//! `[conda]`, and the lock files' rows for the wanted platforms.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::address::{Tokens, is_word, subdir_of};
use super::environment::{self, Environment};
use super::folders::{self, Folder};
use super::lockfile::{self, Entry, Omission};
use super::package::Row;
use super::repodata::Indexes;
use super::settings::Settings;
use crate::builder::model::{Handover, PipPart, Place, Platform, PublicUrl};
use crate::builder::project::{InputFile, Project};
use crate::console::{Error, Result};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Section {
    pub upstream: Option<Spanned<String>>,
    channels: Vec<Spanned<String>>,
    pub packages: Vec<Spanned<String>>,
    virtual_packages: BTreeMap<System, String>,
    folders: Vec<Spanned<String>>,
    pub library: Option<Spanned<crate::builder::library::Section>>,
}

impl Section {
    /// Its channels and its machine, with no specs yet.
    pub fn loose(&self, project: &Project, tokens: &mut Tokens) -> Result<Loose> {
        let (place, channels) = (project.manifest.file.place(None), channels(&[], self, project, tokens)?);
        Ok(Loose { specs: Vec::new(), place, channels, system: self.virtual_packages.clone() })
    }
}

/// What a package can require of the machine.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum System {
    Archspec,
    Cuda,
    Glibc,
    Linux,
    Osx,
    Win,
}

pub struct Conda {
    pub(super) subdirs: Vec<String>,
    pub(super) locked: Vec<Row>,
    pub(super) loose: Option<Loose>,
    pub(super) environments: Vec<Loose>,
    pub(super) folders: Vec<Folder>,
    pub(super) omissions: Vec<(Place, Omission)>,
    pub(super) tokens: Tokens,
    /// The upstream indexes that were needed for fetching, each asked for once.
    pub(super) indexes: Indexes,
    pub(super) dir: PathBuf,
}

pub struct Loose {
    pub specs: Vec<Spec>,
    pub place: Place,
    /// If this is empty, micromamba's configured channels are used.
    pub(super) channels: Vec<WantedChannel>,
    pub(super) system: BTreeMap<System, String>,
}

#[derive(Clone)]
pub enum WantedChannel {
    Url(PublicUrl),
    /// Wherever micromamba would look for it.
    Name(String),
}

#[derive(Clone)]
pub struct Spec {
    pub text: String,
    /// micromamba's selector: `linux`, `osx`, `win` or `unix`.
    pub system: Option<String>,
    pub place: Place,
}

impl System {
    pub fn name(self) -> &'static str {
        match self {
            Self::Archspec => "archspec",
            Self::Cuda => "cuda",
            Self::Glibc => "glibc",
            Self::Linux => "linux",
            Self::Osx => "osx",
            Self::Win => "win",
        }
    }
}

impl Spec {
    pub fn new(text: &str, place: Place) -> Result<Self> {
        let spec = Self { text: text.trim().into(), system: None, place };
        let is_file = spec.text.contains("://") || spec.text.ends_with(".conda") || spec.text.ends_with(".tar.bz2");
        if is_word(spec.name()) && !spec.text.starts_with('-') && !is_file && !spec.text.contains(char::is_control) {
            return Ok(spec);
        }
        Err(Error::bad_input("not a spec like numpy, python=3.12 or conda-forge::jq>=1.7")
            .context(spec.place)
            .hint("put addresses in an explicit list, and files in `folders` of `[conda]`"))
    }

    pub fn applies_to(&self, subdir: &str) -> bool {
        self.system
            .as_ref()
            .is_none_or(|system| subdir.starts_with(system) || (system == "unix" && !subdir.starts_with("win")))
    }

    pub fn name(&self) -> &str {
        let named = self.text.rsplit("::").next().unwrap_or_default();
        named.split([' ', '=', '<', '>', '!', '~', '[']).next().unwrap_or_default()
    }
}

impl Loose {
    pub fn channel_urls(&self, project: &Project) -> Result<Vec<PublicUrl>> {
        let has_names = self.channels.is_empty() || self.channels.iter().any(|it| matches!(it, WantedChannel::Name(_)));
        let settings = if has_names { Settings::of_micromamba()? } else { Settings::default() };
        let own = settings.channels.iter().filter(|_| self.channels.is_empty()).cloned().map(WantedChannel::Name);
        let mut urls = Vec::new();
        for wanted in self.channels.iter().cloned().chain(own) {
            match wanted {
                WantedChannel::Url(url) => urls.push(url),
                WantedChannel::Name(name) => {
                    for text in settings.urls(&name) {
                        let url = Tokens::default().admit(&text, &project.secrets);
                        urls.push(url.map_err(|error| error.context("a channel in micromamba's settings"))?.below(""));
                    }
                }
            }
        }
        let mut seen = std::collections::BTreeSet::new();
        urls.retain(|url| seen.insert(url.clone()));
        if urls.is_empty() {
            return Err(Error::bad_input("no channel is known for its loose conda specs")
                .context(&self.place)
                .hint("name one in `[conda]`, as in `channels = [\"conda-forge\"]`"));
        }
        Ok(urls)
    }

    /// Every one is given, so that nothing of the build host shows in a solution. An empty version means absent.
    pub fn virtual_packages(&self, subdir: &str) -> [(&'static str, &str); 6] {
        let processor = if subdir.ends_with("-64") { "x86_64" } else { "aarch64" };
        let defaults = [
            (System::Archspec, processor),
            (System::Cuda, ""),
            (System::Glibc, "2.28"),
            (System::Linux, "4.18"),
            (System::Osx, "13.0"),
            (System::Win, "10.0"),
        ];
        defaults.map(|(key, default)| (key.name(), self.system.get(&key).map_or(default, String::as_str)))
    }
}

pub fn is_environment(file: &InputFile) -> Result<bool> {
    let text = file.read()?;
    Ok(lockfile::Format::of(&text).is_none() && (environment::is_name(&file.name()) || environment::is_one(&text)))
}

impl Conda {
    fn add_environment(
        &mut self,
        file: &InputFile,
        section: &Section,
        project: &Project,
        handover: &mut Handover,
    ) -> Result<()> {
        let (Environment { channels: mut names, specs, pip }, place) = (environment::read(file)?, file.place(None));
        names.retain(|name| name != "nodefaults");
        let mut all = channels(
            &Vec::from_iter(names.iter().map(|name| (&**name, place.clone()))),
            section,
            project,
            &mut self.tokens,
        )?;
        // As in `bioconda::a`.
        let in_specs = specs.iter().filter_map(|spec| Some((spec.text.rsplit_once("::")?.0, spec.place.clone())));
        let in_specs: Vec<_> = in_specs.filter(|(name, _)| !names.iter().any(|own| own == name)).collect();
        if !in_specs.is_empty() {
            all.extend(channels(&in_specs, section, project, &mut self.tokens)?);
        }
        if !specs.is_empty() {
            self.environments.push(Loose { specs, place, channels: all, system: section.virtual_packages.clone() });
        }
        let picked = handover.found.pythons.get(&*file.place(None).file);
        let python = |platform: &Platform| Some((*platform, picked?.get(subdir_of(platform)?)?.clone()));
        let pythons = project.platforms.iter().filter_map(python).collect();
        handover.pip.extend((!pip.is_empty()).then(|| PipPart {
            path: file.path.clone(),
            place: file.place(None),
            lines: pip,
            pythons,
        }));
        Ok(())
    }

    fn add_lock(&mut self, lock: &InputFile, project: &Project, handover: &mut Handover) -> Result<()> {
        let all = lockfile::read(lock, &mut self.tokens, &project.secrets)?;
        let is_empty = all.is_empty();
        let is_wanted = |subdirs: &[String]| subdirs.is_empty() || subdirs.iter().any(|it| self.subdirs.contains(it));
        let wanted: Vec<_> = all.into_iter().filter(|(subdirs, _)| is_wanted(subdirs)).collect();
        if wanted.is_empty() && !is_empty {
            self.omissions.push((lock.place(None), Omission::All { subdirs: self.subdirs.clone() }));
        }
        for (_, entry) in wanted {
            match entry {
                Entry::Conda(row) => self.locked.push(*row),
                Entry::Pypi(pin) => handover.pypi.push(pin),
                Entry::Git { pin, .. } => handover.git.push(pin),
                Entry::Uncarried(omission) => self.omissions.push((lock.place(None), omission)),
            }
        }
        Ok(())
    }
}

/// Some channels that a file names, or the manifest's own if there are none.
fn channels(
    named: &[(&str, Place)],
    section: &Section,
    project: &Project,
    tokens: &mut Tokens,
) -> Result<Vec<WantedChannel>> {
    let url = |text: &str, place: &Place, tokens: &mut Tokens| {
        tokens.admit(text, &project.secrets).map(|url| url.below("")).map_err(|error| error.context(place))
    };
    let upstream =
        section.upstream.as_ref().map(|text| url(text.get_ref(), &project.manifest.place(text), tokens)).transpose()?;
    let own: Vec<_> =
        section.channels.iter().map(|text| (text.get_ref().as_str(), project.manifest.place(text))).collect();
    let named = if named.is_empty() { &own } else { named };
    if named.is_empty() {
        return Ok(upstream.map(WantedChannel::Url).into_iter().collect());
    }
    let wanted = named.iter().map(|(text, place)| match (text.trim().trim_end_matches('/'), &upstream) {
        (name, _) if !name.split('/').all(is_word) => url(text, place, tokens).map(WantedChannel::Url),
        // Without `channels`, it is one channel's own address.
        (name, Some(upstream)) if own.is_empty() && upstream.file_name() == name => {
            Ok(WantedChannel::Url(upstream.clone()))
        }
        (name, Some(upstream)) => Ok(WantedChannel::Url(tokens.take_out(&upstream.below(name).below("")))),
        (name, None) => Ok(WantedChannel::Name(name.into())),
    });
    wanted.collect()
}

pub fn read(project: &Project, locks: &[InputFile], handover: &mut Handover) -> Result<Option<Conda>> {
    let manifest = &project.manifest;
    let section: Section = manifest.get("conda")?.unwrap_or_default();
    if locks.is_empty()
        && section.packages.is_empty()
        && section.folders.is_empty()
        && section.library.is_none()
        && !project.records.have("conda")
    {
        return Ok(None);
    }
    let subdirs: Vec<String> = project.platforms.iter().filter_map(subdir_of).map(Into::into).collect();
    if subdirs.is_empty() {
        let error = manifest.file.error(None, "conda packages are wanted, but none of `platforms` runs them");
        return Err(error.hint("add a platform without musl, such as linux-x86_64"));
    }
    let mut tokens = Tokens::default();
    let loose = section.loose(project, &mut tokens)?;
    let specs = section.packages.iter().map(|text| Spec::new(text.get_ref(), manifest.place(text)));
    let loose = Loose { specs: specs.collect::<Result<_>>()?, ..loose };
    let mut conda = Conda {
        subdirs,
        locked: Vec::new(),
        environments: Vec::new(),
        loose: Some(loose).filter(|loose| !loose.specs.is_empty()),
        folders: folders::scan(project, &section.folders)?,
        omissions: Vec::new(),
        tokens,
        indexes: Indexes::default(),
        dir: manifest.dir().into(),
    };
    for file in locks {
        if is_environment(file)? {
            conda.add_environment(file, &section, project, handover)?;
        } else {
            conda.add_lock(file, project, handover)?;
        }
    }
    Ok(Some(conda))
}
