//! Where artifacts come from: Maven's and Gradle's caches, and the repository that Maven itself would ask.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::layout::Coordinates;
use super::pom;
use crate::builder::fetch::{After, Fetcher, Ways};
use crate::builder::model::PublicUrl;
use crate::builder::project::{InputFile, Secrets};
use crate::builder::toolkit::{tool, xml};
use crate::console::{Error, Result};

pub struct Upstreams {
    chosen: Vec<PublicUrl>,
    secrets: Secrets,
    default: OnceCell<Result<Option<PublicUrl>>>,
    /// By POM.
    homes: RefCell<BTreeMap<Coordinates, Result<PublicUrl>>>,
}

fn home() -> PathBuf {
    env::home_dir().unwrap_or_default()
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The mirror that a settings file gives the default repository. One that names it wins over a pattern.
fn mirror_in(settings: &Path) -> Result<Option<String>> {
    if !settings.is_file() {
        return Ok(None);
    }
    let file = InputFile::named(settings);
    let text = file.read()?;
    // The parser's own message could quote a password.
    let document = xml::parse(&text).map_err(|cause| {
        file.error(Some(cause.pos().row as usize), "it is not plain XML")
            .hint("mend it, or list the build's repositories as `upstream` under [maven]")
    })?;
    let mirrors = xml::all(document.root_element(), "mirrors/mirror");
    let rules = || mirrors.iter().filter_map(|node| Some((xml::text(*node, "mirrorOf")?, xml::text(*node, "url")?)));
    let covers = |rule: &str| {
        let names: Vec<_> = rule.split(',').map(str::trim).collect();
        !names.contains(&"!central") && ["central", "*", "external:*"].iter().any(|name| names.contains(name))
    };
    let found = rules().find(|(rule, _)| *rule == "central").or_else(|| rules().find(|(rule, _)| covers(rule)));
    Ok(found.map(|(_, url)| url.into()))
}

fn maven_home() -> Option<PathBuf> {
    let scratch = tool::scratch().ok()?;
    let mut mvn = Command::new("mvn");
    mvn.args(["--batch-mode", "--version"]).current_dir(scratch.path()).env("MAVEN_BASEDIR", scratch.path());
    let said = tool::run(&mut mvn, "find the default repository").ok()?;
    String::from_utf8_lossy(&said).lines().find_map(|line| line.strip_prefix("Maven home: ")).map(PathBuf::from)
}

/// The default repository, which Maven 4 names in its own settings, perhaps through a property.
fn in_settings(maven: &Path) -> Option<String> {
    let text = InputFile::named(&maven.join("conf/settings.xml")).read().ok()?;
    let document = xml::parse(&text).ok()?;
    let places = ["repositories/repository", "profiles/profile/repositories/repository"];
    let mut repositories = places.iter().flat_map(|path| xml::all(document.root_element(), path));
    let url = xml::text(repositories.find(|node| xml::text(*node, "id") == Some("central"))?, "url")?;
    let Some(property) = url.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) else {
        return Some(url.into());
    };
    let files = children(&maven.join("conf")).filter(|file| file.extension().is_some_and(|end| end == "properties"));
    let mut texts = files.filter_map(|file| InputFile::named(&file).read().ok());
    let value = texts.find_map(|text| {
        let mut pairs = text.lines().filter_map(|line| line.split_once('='));
        pairs.find(|(key, _)| key.trim() == property).map(|(_, value)| value.trim().to_owned())
    })?;
    // As in `${env.MAVEN_REPO_CENTRAL:-URL}`.
    match value.strip_prefix("${env.").and_then(|rest| rest.strip_suffix('}')?.split_once(":-")) {
        Some((name, default)) => Some(env::var(name).ok().filter(|url| !url.is_empty()).unwrap_or(default.into())),
        None => Some(value),
    }
}

fn built_in(maven: &Path) -> Option<String> {
    in_super_pom(maven).or_else(|| in_settings(maven))
}

/// The repository of the POM that every project of Maven 3 inherits from.
fn in_super_pom(maven: &Path) -> Option<String> {
    let mut jars = children(&maven.join("lib")).filter(|jar| jar.to_string_lossy().contains("maven-model-builder"));
    let text = jars.find_map(|jar| pom::read_in_jar(File::open(jar).ok()?, "org/apache/maven/model/pom-4.0.0.xml"))?;
    xml::text(xml::parse(&text).ok()?.root_element(), "repositories/repository/url").map(Into::into)
}

/// That repository, if Maven is installed.
pub fn central() -> Option<PublicUrl> {
    Some(built_in(&maven_home()?)?.parse::<PublicUrl>().ok()?.below(""))
}

/// The cached files of the same version. Gradle may have this one under another name.
pub fn caches(id: &Coordinates) -> impl Iterator<Item = PathBuf> + use<> {
    let gradle = env::var_os("GRADLE_USER_HOME").map_or_else(|| home().join(".gradle"), PathBuf::from);
    let version = gradle.join("caches/modules-2/files-2.1").join(&id.group).join(&id.artifact).join(&id.version);
    // Gradle keeps each file in a folder that is named by its SHA-1.
    let in_gradle = children(&version).flat_map(|folder| children(&folder));
    [home().join(".m2/repository").join(id.path())].into_iter().chain(in_gradle)
}

impl Upstreams {
    pub fn new(chosen: Vec<PublicUrl>, secrets: Secrets) -> Self {
        Self { chosen, secrets, default: OnceCell::new(), homes: RefCell::default() }
    }

    fn ask_maven(&self) -> Result<Option<PublicUrl>> {
        let mut url = mirror_in(&home().join(".m2/settings.xml"))?;
        if url.is_none()
            && let Some(maven) = maven_home()
        {
            url = mirror_in(&maven.join("conf/settings.xml"))?.or_else(|| built_in(&maven));
        }
        Ok(url.and_then(|url| self.secrets.admit(&url).ok()))
    }

    pub fn repositories(&self) -> Result<Vec<PublicUrl>> {
        if !self.chosen.is_empty() {
            return Ok(self.chosen.clone());
        }
        self.default.get_or_init(|| self.ask_maven()).clone().map(Vec::from_iter)
    }

    /// Learns which repository has the POM of each of these files, which have no checksum.
    pub fn find_homes<'a>(&self, files: impl Iterator<Item = &'a Coordinates>, fetcher: &Fetcher<'_>) -> Result<()> {
        let (repositories, mut homes) = (self.repositories()?, self.homes.borrow_mut());
        let Some((last, others)) = repositories.split_last() else { return Ok(()) };
        let poms = files
            .map(|file| (file, file.with_extension("pom")))
            .filter(|(file, pom)| *file != pom && !homes.contains_key(pom));
        let mut poms = Vec::from_iter(poms.map(|(_, pom)| pom).collect::<BTreeSet<_>>());
        for repository in others {
            let urls: Vec<_> = poms.iter().map(|pom| repository.below(&pom.path())).collect();
            let answers =
                fetcher.documents(&urls, |_, answer| answer.map(|found| found.map(|_| repository.clone())).transpose());
            homes.extend(poms.iter().zip(answers).filter_map(|(pom, home)| Some((pom.clone(), home?))));
            poms.retain(|pom| !homes.contains_key(pom));
        }
        homes.extend(poms.into_iter().map(|pom| (pom, Ok(last.clone()))));
        Ok(())
    }

    /// The same as `request`, for a file that is pinned as first seen. No other repository may supply it.
    pub fn request_at_home(&self, id: &Coordinates) -> Result<Ways> {
        match self.homes.borrow().get(&id.with_extension("pom")) {
            Some(home) => Ok((&home.clone()?.below(&id.path())).into()),
            None => self.request(id),
        }
    }

    /// Asks the repositories in turn. Gradle's metadata does not say which has the file.
    pub fn request(&self, id: &Coordinates) -> Result<Ways> {
        Ways::in_turn(self.repositories()?.into_iter().map(|url| (url, After::Absence)), &id.path()).ok_or_else(|| {
            Error::failed("it is in neither Maven's nor Gradle's cache, and no repository is known")
                .hint("list the build's repositories as `upstream` under [maven]")
        })
    }
}
