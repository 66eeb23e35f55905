//! `[apt]`, and the files that it names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use deb822_fast::Deb822;
use serde::Deserialize;
use toml::Spanned;

use super::folders::{self, Folder};
use super::os::Os;
use super::package::{ANY_MACHINE, is_word};
use super::sources::Sources;
use crate::builder::model::{self, Arch, Place, Purl};
use crate::builder::project::{InputFile, Project};
use crate::console::{Error, Result};
use crate::format::Digest;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Section {
    pub sources: Option<Spanned<String>>,
    #[serde(default)]
    pub packages: Vec<Spanned<String>>,
    base: Option<Spanned<String>>,
    #[serde(default)]
    bootstrap: bool,
    #[serde(default)]
    recommends: bool,
    #[serde(default, rename = "may-lack-sources")]
    may_lack_sources: bool,
    #[serde(default)]
    folders: Vec<Spanned<String>>,
    #[serde(default)]
    pub distributions: BTreeMap<Os, Distribution>,
    pub library: Option<Spanned<crate::builder::library::Section>>,
}

/// What one distribution has in place of the section's `sources` and `base`, and besides its other lists.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Distribution {
    sources: Option<Spanned<String>>,
    #[serde(default)]
    pub packages: Vec<Spanned<String>>,
    base: Option<Spanned<String>>,
    #[serde(default)]
    folders: Vec<Spanned<String>>,
}

pub struct Apt {
    /// For an image that is none of the distributions.
    pub(super) default: Option<Wants>,
    pub(super) distributions: BTreeMap<Os, Wants>,
    pub(super) dir: PathBuf,
}

/// What one repository is to hold.
pub struct Wants {
    pub(super) os: Option<Os>,
    pub(super) sources: Option<Sources>,
    /// The architectures of the machines that will install.
    pub(super) architectures: Vec<String>,
    /// Each is solved on its own, as the packages of one machine.
    pub(super) lists: Vec<Vec<Spec>>,
    pub(super) bases: Vec<Base>,
    /// Where it was asked for.
    pub(super) bootstrap: Option<Place>,
    pub(super) recommends: bool,
    pub(super) folders: Vec<Folder>,
}

/// `NAME`, `NAME:ARCHITECTURE`, and either with `=VERSION` or `/SUITE`.
#[derive(Clone)]
pub struct Spec {
    pub text: String,
    pub place: Place,
}

/// What an image has installed.
pub struct Base {
    pub(super) digest: Digest,
    pub architecture: String,
    pub place: Place,
    pub foreign: BTreeSet<String>,
    pub status: String,
}

impl Spec {
    fn new(text: &str, place: Place) -> Result<Self> {
        let spec = Self { text: text.trim().into(), place };
        // To apt, a final dash means "remove".
        if spec.text.splitn(2, ['=', '/']).all(is_word) && !spec.text.ends_with('-') {
            return Ok(spec);
        }
        let error = Error::bad_input("not a package like jq, jq=1.6-2, jq/stable-backports or libc6:i386");
        Err(error.context(spec.place).hint("name one package at a time; put .deb files in `folders` of `[apt]`"))
    }

    pub fn name(&self) -> &str {
        self.text.split([':', '=', '/']).next().unwrap_or_default()
    }

    pub fn architecture(&self) -> Option<&str> {
        let (_, architecture) = self.text.split(['=', '/']).next()?.split_once(':')?;
        Some(architecture).filter(|architecture| ![ANY_MACHINE, "any", "native"].contains(architecture))
    }

    pub fn pin(&self) -> Option<Result<Purl>> {
        let architecture = self.architecture().map(|architecture| ("arch", architecture));
        Some(Purl::new("deb", self.name(), self.text.split_once('=')?.1, architecture.as_slice()))
    }
}

/// Packages parted by spaces or lines, with `#` comments.
pub fn read_list(file: &InputFile) -> Result<Vec<Spec>> {
    let text = file.read()?;
    let words = (1..).zip(text.lines()).flat_map(|(number, line)| {
        line.split('#').next().unwrap_or_default().split_whitespace().map(move |word| (number, word))
    });
    words.map(|(number, word)| Spec::new(word, file.place(Some(number)))).collect()
}

impl Base {
    fn read(file: &InputFile, wanted: &[String]) -> Result<Self> {
        let unusable = |what: String| file.error(None, what).hint("copy /var/lib/dpkg/status out of the image");
        let status = file.read()?;
        let parsed: Deb822 = status.parse().map_err(|cause| unusable(format!("it is no dpkg status: {cause}")))?;
        let installed = parsed.iter().filter(|paragraph| paragraph.get("Status").is_some());
        let mut installed: Vec<_> = installed
            .filter_map(|paragraph| Some((paragraph.get("Package")?, paragraph.get("Architecture")?.trim())))
            .filter(|(_, architecture)| *architecture != ANY_MACHINE && is_word(architecture))
            .collect();
        // The machine's own architecture is dpkg's.
        installed.sort_by_key(|(name, _)| name.trim() != "dpkg");
        let (_, native) = installed.first().ok_or_else(|| unusable("it lists no installed program".into()))?;
        if !wanted.iter().any(|architecture| architecture == native) {
            return Err(file
                .error(None, format!("it is of an {native} image, but `platforms` asks for {}", wanted.join(" and ")))
                .hint("add its platform to `platforms`, or take the status of another image"));
        }
        let foreign = installed.iter().filter(|(_, other)| other != native).map(|(_, other)| (*other).into()).collect();
        let (digest, place) = (Digest::of(status.as_bytes()), file.place(None));
        Ok(Self { digest, architecture: (*native).into(), place, foreign, status })
    }
}

pub fn read(project: &Project, locks: &[InputFile]) -> Result<Option<Apt>> {
    let section: Section = project.manifest.get("apt")?.unwrap_or_default();
    let is_waiting = section.may_lack_sources && section.sources.is_none() && section.distributions.is_empty();
    for list in locks.iter().filter(|_| is_waiting) {
        read_list(list)?;
        project.warn(format!(
            "the packages of {} are not carried until `sources` in `[apt]` names a copy of the sandbox's apt sources",
            list.place(None)
        ));
    }
    let locks = if is_waiting { &[] } else { locks };
    let mut apt = Apt { default: None, distributions: BTreeMap::new(), dir: project.manifest.dir().into() };
    if section.sources.is_some() || section.distributions.is_empty() {
        let (sources, base) = (section.sources.clone(), section.base.clone());
        let own = Distribution { sources, base, packages: Vec::new(), folders: Vec::new() };
        apt.default = read_wants(project, locks, &section, None, &own)?;
    }
    for (os, own) in &section.distributions {
        apt.distributions.extend(read_wants(project, locks, &section, Some(os), own)?.map(|wants| (os.clone(), wants)));
    }
    Ok((apt.default.is_some() || !apt.distributions.is_empty() || project.records.have("apt")).then_some(apt))
}

fn read_wants(
    project: &Project,
    locks: &[InputFile],
    section: &Section,
    os: Option<&Os>,
    distribution: &Distribution,
) -> Result<Option<Wants>> {
    let manifest = &project.manifest;
    let folders = [&section.folders[..], &distribution.folders].concat();
    let packages = section.packages.iter().chain(&distribution.packages);
    let own = packages.map(|text| Spec::new(text.get_ref(), manifest.place(text))).collect();
    let mut lists = std::iter::once(own).chain(locks.iter().map(read_list)).collect::<Result<Vec<Vec<_>>>>()?;
    lists.retain(|list| !list.is_empty());
    let bootstrap = section.bootstrap.then(|| manifest.file.place(None));
    if lists.is_empty() && bootstrap.is_none() && folders.is_empty() && section.library.is_none() {
        return Ok(None);
    }
    let linux = project.platforms.iter().filter(|platform| platform.os == model::Os::Linux);
    let architectures: Vec<String> = linux
        .map(|platform| match platform.arch {
            Arch::X86_64 => "amd64".into(),
            Arch::Aarch64 => "arm64".into(),
        })
        .collect();
    if architectures.is_empty() {
        let error = manifest.file.error(None, "apt packages are wanted, but none of `platforms` runs them");
        return Err(error.hint("add linux-x86_64 or linux-aarch64"));
    }
    let files = |pattern: &Option<Spanned<String>>| -> Result<Vec<InputFile>> {
        let paths = pattern.as_ref().map(|pattern| manifest.expand(pattern)).transpose()?;
        Ok(paths.into_iter().flatten().map(|path| manifest.file.sibling(path)).collect())
    };
    let sources = match &files(&distribution.sources)?[..] {
        [] if !folders.is_empty() && section.library.is_none() => None,
        [file] => Some(Sources::read(file.clone(), project)?),
        _ => {
            let table = os.map_or("apt".into(), |os| format!("apt.distributions.\"{os}\""));
            let problem = format!("apt packages are wanted, so `sources` in `[{table}]` must name one file");
            return Err(manifest.file.error(None, problem).hint(
                "copy the sandbox image's /etc/apt/sources.list.d/*.sources, or its /etc/apt/sources.list, beside the \
                 manifest, and write `[apt]` and `sources = \"debian.sources\"`",
            ));
        }
    };
    Ok(Some(Wants {
        os: os.cloned(),
        sources,
        lists,
        bases: files(&distribution.base)?.iter().map(|file| Base::read(file, &architectures)).collect::<Result<_>>()?,
        architectures,
        bootstrap,
        recommends: section.recommends,
        folders: folders::scan(project, &folders)?,
    }))
}
