//! Python packages, served as a simple index.
//!
//! ```text
//! read/ ─▶ wants: entries and loose specs ─resolve/─▶ files for each target ─render/─▶ indexes, setup.sh
//! ```

mod archive;
mod fingerprint;
mod index_page;
mod library;
mod machines;
mod names;
mod pep;
mod profile;
mod pyproject;
mod read;
mod record;
mod rehearse;
mod render;
mod resolve;
mod rust;
mod settings;
mod target;
mod upstream;
mod wants;
mod wheelhouse;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toml::Spanned;

pub use self::library::PypiLibrary;
use self::pep::Name;
use self::read::{Format, Reader};
use self::target::{Python, Target, Targets};
use self::upstream::Upstreams;
use self::wants::{Entry, File, Files, Input, Source};
use self::wheelhouse::Wheelhouse;
use crate::builder::ecosystem::{Ecosystem, Kept, Pinned, Resolver};
use crate::builder::fetch::{Fetcher, Ways};
use crate::builder::model::fingerprint::Json;
use crate::builder::model::{Artifact, Fetched, Found, Handover, PipPart, Place, Profile, PublicUrl, Purl, PypiPin};
use crate::builder::project::{InputFile, Project, Secrets, folders};
use crate::builder::routes::RouteTable;
use crate::console::Result;
use crate::format::{Digest, NameRule};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Section {
    upstream: Option<Spanned<String>>,
    python: Option<Spanned<Vec<Python>>>,
    packages: Vec<Spanned<String>>,
    folders: Vec<Spanned<String>>,
    library: Option<Spanned<crate::builder::library::Section>>,
}

fn on_platforms(pythons: &[Python], project: &Project) -> Targets {
    let on = |platform| pythons.iter().map(move |python| Target { platform, python: *python });
    project.platforms.iter().copied().flat_map(on).collect()
}

pub struct Pypi {
    inputs: Vec<Input>,
    /// The manifest's Pythons on its platforms. If it names none, a Python that an input cannot serve is only left out.
    required: Targets,
    folders: Wheelhouse,
    manifest: Place,
    upstreams: Upstreams,
}

/// Where one file belongs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Facts {
    project: Name,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    #[serde(default, skip_serializing_if = "Listing::is_default")]
    listing: Listing,
    /// For a file without a URL. It gives the path that the public index has for the same bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    blake2b: Option<Digest>,
}

/// Which index lists a file.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Listing {
    #[default]
    Default,
    Index(PublicUrl),
    /// It is asked for by its URL.
    Unlisted,
}

impl Listing {
    fn is_default(&self) -> bool {
        *self == Self::Default
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Shared {
    /// The index that clients use when they are told of none, as one of them gave it.
    #[serde(skip_serializing_if = "Option::is_none")]
    public: Option<PublicUrl>,
    /// Other addresses of the index that is served as `pypi/simple/`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    main: BTreeSet<PublicUrl>,
    /// The `NAME==VERSION` lines that a later solve starts from, by what was solved and then by target.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    solved: BTreeMap<String, BTreeMap<String, BTreeSet<String>>>,
    /// Rules of `deny` within which something could not be solved, such as for one Python.
    #[serde(rename = "limiting-rules", skip_serializing_if = "BTreeSet::is_empty")]
    limiting_rules: BTreeSet<Purl>,
    /// Each page of links that a client reads, with the files on it that are carried.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pages: BTreeMap<PublicUrl, BTreeSet<PublicUrl>>,
    /// The crates that building each sdist takes.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    crates: BTreeMap<String, rust::Crates>,
}

impl Ecosystem for Pypi {
    const NAME: &'static str = "pypi";
    const PROFILE: &'static Profile = &profile::PROFILE;
    const HAS_VARIABLES: bool = true;
    type Facts = Facts;
    type Shared = Shared;

    fn claims_name(name: &str) -> bool {
        Format::by_name(name).is_some_and(|format| format != Format::Project)
    }

    fn claims_project(name: &str) -> bool {
        Format::by_name(name) == Some(Format::Project)
    }

    fn has_dependencies(project: &InputFile) -> bool {
        read::project::has_dependencies(project)
    }

    fn covers(input: &InputFile) -> Vec<InputFile> {
        match Format::by_name(&input.name()) {
            Some(Format::Requirements) | None => Vec::new(),
            _ if input.name().ends_with(".py.lock") => Vec::new(),
            Some(Format::Pipfile) => vec![input.sibling("Pipfile")],
            Some(_) => read::project::covered_by(input),
        }
    }

    /// Files such as `requirements/dev.txt` have any name.
    fn may_be_lock(path: &Path) -> bool {
        let name = InputFile::named(path).name();
        let has_telling_name =
            ["reqs", "deps", "dependencies"].iter().any(|word| name.split(['.', '-', '_']).any(|own| own == *word));
        name.ends_with(".txt")
            && !name.contains("constraints")
            && (has_telling_name || path.iter().any(|part| part.eq_ignore_ascii_case("requirements")))
    }

    fn claims_text(text: &str) -> bool {
        Format::by_text(text).is_some()
    }

    fn pins(lock: &InputFile, secrets: &Secrets) -> Result<Vec<Purl>> {
        Reader::read(lock, None, secrets, &Targets::new())?.purls()
    }

    fn read(project: &Project, locks: &[InputFile], handover: &mut Handover) -> Result<Option<Self>> {
        let manifest = &project.manifest;
        let Section { upstream, python, packages, folders, library } = manifest.get(Self::NAME)?.unwrap_or_default();
        let upstreams = Upstreams::new(project, upstream.map(|text| project.url(&text)).transpose()?);
        if let Some(empty) = python.as_ref().filter(|list| list.get_ref().is_empty()) {
            let error = manifest.error_at(empty, "`python` is empty");
            return Err(error.hint("leave it out to mean every Python that the locks allow"));
        }
        let required = on_platforms(&python.map(Spanned::into_inner).unwrap_or_default(), project);
        let targets = if required.is_empty() {
            on_platforms(&Vec::from_iter(Python::usual()), project)
        } else {
            required.clone()
        };

        let mut readers = locks
            .iter()
            .map(|lock| Reader::read(lock, Some(project), &project.secrets, &targets))
            .collect::<Result<Vec<_>>>()?;
        if !packages.is_empty() {
            let mut reader = Reader::new(Some(project), &project.secrets, manifest.file.place(None), &targets);
            (reader.input.is_open, reader.input.is_list) = (true, true);
            let lines = packages.iter().map(|line| (manifest.file_of(line), &**line.get_ref(), manifest.place(line)));
            read::read_lines(&mut reader, lines, true)?;
            readers.push(reader);
        }
        for PipPart { path, place, lines, pythons } in handover.pip.drain(..) {
            let file = InputFile::new(path, Path::new(&*place.file));
            let picked = pythons
                .iter()
                .filter_map(|(platform, version)| Some(Target { platform: *platform, python: version.parse().ok()? }));
            let mut reader = Reader::new(Some(project), &project.secrets, file.place(None), &picked.collect());
            (reader.input.is_open, reader.input.has_own_python) = (true, true);
            read::read_lines(
                &mut reader,
                lines.iter().map(|(line, place)| (&file, line.as_str(), place.clone())),
                true,
            )?;
            if reader.input.targets.is_empty() && !pythons.is_empty() {
                reader.input.warnings.push(format!(
                    "the `pip:` part of {} is not carried, since its Python is older than 3",
                    file.place(None)
                ));
            }
            readers.push(reader);
        }
        let mut inputs = Vec::new();
        for Reader { input, git, .. } in readers {
            handover.git.extend(git.into_iter().filter(|git| git.is_needed).map(|git| git.pin));
            inputs.push(input);
        }
        for pin in handover.pypi.drain(..) {
            let place = pin.place.clone();
            inputs.push(handed_over(pin, &targets).map_err(|error| error.context(place))?);
        }
        if inputs.is_empty() && folders.is_empty() && library.is_none() && !project.records.have(Self::NAME) {
            return Ok(None);
        }
        let listed = folders::list(manifest, &folders)?.into_iter().flat_map(|listing| listing.files);
        let paths: Vec<_> = listed.map(|path| manifest.dir().join(path)).collect();
        let wheelhouse = Wheelhouse::of(&paths, Some(&project.hash_cache))?;
        if let Some(first) = folders.first().filter(|_| wheelhouse.is_empty()) {
            let error = manifest.error_at(first, "`folders` holds no wheel and no sdist");
            return Err(error.hint("`pip download --dest FOLDER NAME` fills a folder"));
        }
        Ok(Some(Self { inputs, required, folders: wheelhouse, manifest: manifest.file.place(None), upstreams }))
    }

    fn settings(&self) -> Option<Json> {
        fingerprint::settings(&self.inputs)
    }

    fn hand_on(pinned: &Pinned<Self>, found: &mut Found) {
        for (sdist, crates) in &pinned.shared.crates {
            let by = pinned.artifacts.iter().filter(|(one, _)| one.name == *sdist).flat_map(|(one, _)| &one.by);
            found.crates.extend(by.flat_map(|file| crates.pins(sdist, file)));
        }
    }

    fn resolve(&self, resolver: &mut Resolver<'_>, previous: Pinned<Self>) -> Result<Pinned<Self>> {
        resolve::resolve(self, resolver, &previous)
    }

    fn place(artifact: &Artifact, facts: &Facts) -> String {
        match (&facts.listing, &artifact.url) {
            (Listing::Unlisted, Some(url)) => url.to_string(),
            _ => artifact.name.clone(),
        }
    }

    /// A kept file stays on the index and the pages of links where it was.
    fn keep(
        _wants: Option<&Self>,
        _resolver: &mut Resolver<'_>,
        kept: Kept<Self>,
        pinned: &mut Pinned<Self>,
    ) -> Result<()> {
        let is_used = |pins: &[(Artifact, Facts)], url: &PublicUrl| {
            pins.iter().any(|(_, facts)| matches!(&facts.listing, Listing::Index(own) if own == url))
        };
        let main = kept.earlier.shared.main.into_iter();
        pinned.shared.main.extend(main.filter(|url| is_used(&kept.artifacts, url) && !is_used(&pinned.artifacts, url)));
        let urls: BTreeSet<_> = kept.artifacts.iter().filter_map(|(artifact, _)| artifact.url.as_ref()).collect();
        for (page, linked) in kept.earlier.shared.pages {
            for url in linked.into_iter().filter(|url| urls.contains(url)) {
                pinned.shared.pages.entry(page.clone()).or_default().insert(url);
            }
        }
        pinned.artifacts.extend(kept.artifacts);
        Ok(())
    }

    fn limiting_rules(shared: &Shared) -> impl Iterator<Item = &Purl> {
        shared.limiting_rules.iter()
    }

    fn caches(&self, artifact: &Artifact, facts: &Facts) -> Vec<PathBuf> {
        let linked = self.inputs.iter().flat_map(|input| &input.sources);
        let linked =
            linked.filter_map(|source| if let Source::Folder(wheelhouse) = source { Some(wheelhouse) } else { None });
        let files = linked.chain([&self.folders]).flat_map(|wheelhouse| wheelhouse.project(&facts.project));
        let in_folders = files.filter(|file| file.name == artifact.name).filter_map(|file| file.path.clone());
        in_folders.chain(artifact.url.as_ref().and_then(|url| self.upstreams.in_pips_cache(url))).collect()
    }

    fn locate(&self, artifact: &Artifact, facts: &Facts, _fetcher: &Fetcher<'_>) -> Result<Ways> {
        self.upstreams.locate(&facts.project, &facts.listing, &File::of(artifact))
    }

    fn add_recorded(&self, resolver: &Resolver<'_>, pinned: &mut Pinned<Self>) -> Result<()> {
        pinned.artifacts.extend(resolver.project.records.files(Self::NAME)?);
        resolve::choose_main(self, pinned);
        Ok(())
    }

    fn name_rules() -> Vec<NameRule> {
        names::rules()
    }

    fn render_absent(table: &mut RouteTable<'_>) -> Result<()> {
        render::absent(table)
    }

    fn render(shared: &Shared, artifacts: &[Fetched<'_, Facts>], table: &mut RouteTable<'_>) -> Result<()> {
        render::render(shared, artifacts, table)
    }
}

/// A row of another ecosystem's lock.
fn handed_over(PypiPin { name, version, url, checksum, place }: PypiPin, targets: &Targets) -> Result<Input> {
    let (name, file) = (Name::read(&name)?, File { checksum, ..File::at(url) });
    let (version, files) = match file.version(&name) {
        Some(version) => (Some(version), Files::Chosen(file)),
        None => (pep::version(&version).ok(), Files::Direct(file)),
    };
    let entries = vec![Entry::new(name, version, files, targets.clone(), place.clone())];
    Ok(Input { entries, ..Input::new(place, targets.clone()) })
}
