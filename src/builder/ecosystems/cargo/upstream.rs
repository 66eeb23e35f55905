//! Where crates come from: cargo's cache, and the registries that cargo itself would ask.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use serde::Deserialize;
use url::Url;

use super::Crate;
use super::registry::{Registry, index_folder, index_path};
use crate::builder::fetch::{Fetcher, Request, Secrets};
use crate::builder::input::InputFile;
use crate::builder::model::{Checksum, PublicUrl};
use crate::builder::project::Project;
use crate::builder::tool;
use crate::console::{Error, Result};
use crate::format::Time;

pub struct Upstreams {
    /// The manifest's stand-in for the default registry.
    chosen: Option<Registry>,
    dir: PathBuf,
    secrets: Secrets,
    cache_folders: OnceCell<Vec<PathBuf>>,
    settings: OnceCell<Result<Settings>>,
    /// Each registry's `dl`.
    templates: RefCell<BTreeMap<Registry, Result<String>>>,
}

/// The parts of cargo's configuration and credentials files that choose a registry.
#[derive(Default, Deserialize)]
struct Settings {
    #[serde(default)]
    source: BTreeMap<String, Source>,
    #[serde(default)]
    registries: BTreeMap<String, Source>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Source {
    replace_with: Option<String>,
    #[serde(alias = "index")]
    registry: Option<String>,
    token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct IndexConfig {
    dl: String,
    #[serde(default)]
    auth_required: bool,
}

/// A version as its registry's index lists it.
#[derive(Clone)]
pub struct Listed {
    pub version: String,
    pub checksum: Checksum,
    pub released: Option<Time>,
    /// As the index has it.
    pub line: Vec<u8>,
}

/// Index files, by registry and crate.
pub struct Published(BTreeMap<(Registry, String), Result<Vec<Listed>>>);

impl Published {
    /// Every version of that crate.
    pub fn versions(&self, id: &Crate) -> Result<&[Listed]> {
        let versions = self.0.get(&(id.registry.clone(), id.name.clone()));
        versions.map_or(Ok(&[]), |listed| listed.as_deref().map_err(Error::clone))
    }

    pub fn version(&self, id: &Crate) -> Result<Listed> {
        let listed = self.versions(id)?.iter().find(|listed| listed.version == id.version);
        listed.cloned().ok_or_else(|| Error::failed("its registry does not list it"))
    }
}

fn cargo_home() -> Option<PathBuf> {
    env::var_os("CARGO_HOME")
        .filter(|home| !home.is_empty())
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cargo")))
}

impl Settings {
    /// Nearer files win, key by key, and variables win over files.
    fn read(dir: &std::path::Path) -> Result<Self> {
        let dir = std::path::absolute(dir).unwrap_or_default();
        let homes = dir.ancestors().map(|dir| dir.join(".cargo")).chain(cargo_home());
        let mut merged = Self::default();
        for (key, value) in
            env::vars_os().filter_map(|(key, value)| Some((key.into_string().ok()?, value.into_string().ok()?)))
        {
            let Some((name, field)) = key.strip_prefix("CARGO_REGISTRIES_").and_then(|rest| rest.rsplit_once('_'))
            else {
                continue;
            };
            let source = merged.registries.entry(fold(name)).or_default();
            match field {
                "INDEX" => source.registry = Some(value),
                "TOKEN" => source.token = Some(value),
                _ => {}
            }
        }
        let names = ["config", "config.toml", "credentials", "credentials.toml"];
        for path in homes.flat_map(|home| names.map(|name| home.join(name))).filter(|path| path.is_file()) {
            let file = InputFile::named(&path);
            let text = file.read()?;
            let Self { source, registries } = toml::from_str(&text).map_err(|cause| file.toml_error(&text, &cause))?;
            for (ours, theirs) in [(&mut merged.source, source), (&mut merged.registries, registries)] {
                for (name, Source { replace_with, registry, token }) in theirs {
                    let ours = ours.entry(fold(&name)).or_default();
                    ours.replace_with = ours.replace_with.take().or(replace_with);
                    ours.registry = ours.registry.take().or(registry);
                    ours.token = ours.token.take().or(token);
                }
            }
        }
        Ok(merged)
    }
}

/// A name as both a file and a variable can spell it.
fn fold(name: &str) -> String {
    name.to_ascii_lowercase().replace('_', "-")
}

impl Source {
    fn is(&self, registry: &Registry) -> bool {
        self.registry.as_ref().is_some_and(|url| Registry::from_source(url, None).is_ok_and(|ours| ours == *registry))
    }
}

impl Upstreams {
    pub fn new(project: &Project, chosen: Option<Registry>) -> Self {
        let (cache_folders, settings, templates) = Default::default();
        Self {
            chosen,
            dir: project.manifest.dir().into(),
            secrets: project.secrets.clone(),
            cache_folders,
            settings,
            templates,
        }
    }

    pub fn cache_folders(&self) -> &[PathBuf] {
        self.cache_folders.get_or_init(|| {
            let folders = cargo_home().and_then(|home| fs::read_dir(home.join("registry/cache")).ok());
            folders.into_iter().flatten().flatten().map(|folder| folder.path()).collect()
        })
    }

    /// The registry that stands in for a locked one, with its token.
    pub fn effective(&self, locked: &Registry) -> Result<(Registry, Option<&str>)> {
        let settings = self.settings.get_or_init(|| Settings::read(&self.dir)).as_ref().map_err(Error::clone)?;
        let mut registry = self.chosen.clone().filter(|_| locked.is_default());
        if registry.is_none() {
            let is_locked = |(name, source): &(&String, &Source)| {
                source.is(locked) || (locked.is_default() && *name == "crates-io")
            };
            let first = settings.source.iter().find(is_locked).map(|(_, source)| source);
            let replacement = |source: &&Source| {
                let name = fold(source.replace_with.as_ref()?);
                settings.source.get(&name).or(settings.registries.get(&name))
            };
            // A folder of vendored sources has no .crate files, so the last registry in the chain is asked.
            let last =
                std::iter::successors(first, replacement).take(16).filter_map(|source| source.registry.as_ref()).last();
            registry = last.map(|url| Registry::from_source(url, Some(&self.secrets))).transpose()?;
        }
        let registry = registry.unwrap_or_else(|| locked.clone());
        let token =
            settings.registries.values().find(|named| named.is(&registry)).and_then(|named| named.token.as_deref());
        if let (Some(index), Some(token)) = (registry.sparse_url(), token) {
            self.secrets.authorize(&index, token.into());
        }
        Ok((registry, token))
    }

    fn template(&self, locked: &Registry, fetcher: &Fetcher<'_>) -> Result<String> {
        let (registry, token) = self.effective(locked)?;
        let config = match registry.sparse_url().map(|index| index.below("config.json")) {
            Some(url) => {
                fetcher
                    .document(&url)?
                    .ok_or_else(|| Error::failed(format!("{url} does not exist, so that is no sparse registry")))?
                    .body
            }
            None => config_in_git(registry.url().unwrap_or_default(), fetcher.options.timeout)?,
        };
        let IndexConfig { dl, auth_required } = serde_json::from_slice(&config)
            .map_err(|cause| Error::failed(format!("its registry's config.json is malformed: {cause}")))?;
        if let (true, Some(token), Ok(downloads)) = (auth_required, token, dl.parse::<PublicUrl>()) {
            self.secrets.authorize(&downloads.root(), token.into());
        }
        Ok(if dl.contains('{') { dl } else { format!("{}/{{crate}}/{{version}}/download", dl.trim_end_matches('/')) })
    }

    pub fn download(&self, id: &Crate, checksum: Checksum, fetcher: &Fetcher<'_>) -> Result<Request> {
        let mut templates = self.templates.borrow_mut();
        let template =
            templates.entry(id.registry.clone()).or_insert_with(|| self.template(&id.registry, fetcher)).clone()?;
        let url = template
            .replace("{crate}", &id.name)
            .replace("{version}", &id.version)
            .replace("{prefix}", &index_folder(&id.name))
            .replace("{lowerprefix}", &index_folder(&id.name.to_ascii_lowercase()))
            .replace("{sha256-checksum}", &checksum.sha256().map(|digest| digest.to_string()).unwrap_or_default());
        Url::parse(&url)
            .map(Request::from)
            .map_err(|cause| Error::failed(format!("its registry's `dl` is not a URL: {cause}")))
    }

    /// Reads the index files of some crates.
    pub fn published<'a>(&self, ids: impl Iterator<Item = &'a Crate>, fetcher: &Fetcher<'_>) -> Published {
        let mut files = BTreeMap::new();
        let mut asked = Vec::new();
        for (registry, name) in ids.map(|id| (id.registry.clone(), id.name.clone())).collect::<BTreeSet<_>>() {
            let index = self.effective(&registry).and_then(|(effective, _)| {
                let in_git = || {
                    Error::failed("its registry's index is in git")
                        .hint("have a current cargo write the lock file again")
                };
                effective.sparse_url().ok_or_else(in_git)
            });
            match index {
                Ok(index) => asked.push((Request::from(&index.below(&index_path(&name))), (registry, name))),
                Err(error) => drop(files.insert((registry, name), Err(error))),
            }
        }
        let (requests, keys): (Vec<_>, Vec<_>) = asked.into_iter().unzip();
        let read = fetcher
            .documents(requests, |_, answer| Ok(answer?.map(|answer| parse_index(&answer.body)).unwrap_or_default()));
        files.extend(keys.into_iter().zip(read));
        Published(files)
    }
}

/// The config.json of an index that is a git repository.
fn config_in_git(url: &str, timeout: Duration) -> Result<Vec<u8>> {
    // For any other scheme git runs a helper program, which a lock file must not choose.
    if !["https://", "http://", "ssh://", "git://", "file://"].iter().any(|scheme| url.starts_with(scheme)) {
        return Err(Error::failed("its registry's address is neither a sparse index's nor a git repository's"));
    }
    let (scratch, purpose) = (tool::scratch()?, "read a registry's index");
    let mut clone = Command::new("git");
    clone.args(["clone", "--quiet", "--bare", "--depth=1", "--", url]).arg(scratch.path());
    clone.env("GIT_TERMINAL_PROMPT", "0").env("GIT_HTTP_LOW_SPEED_LIMIT", "1");
    tool::run(clone.env("GIT_HTTP_LOW_SPEED_TIME", timeout.as_secs().max(1).to_string()), purpose)?;
    tool::run(Command::new("git").arg("--git-dir").arg(scratch.path()).args(["show", "HEAD:config.json"]), purpose)
}

/// A line that does not parse is a later schema's, which cargo passes over too.
fn parse_index(file: &[u8]) -> Vec<Listed> {
    #[derive(Deserialize)]
    struct Line {
        vers: String,
        cksum: String,
        pubtime: Option<String>,
    }

    let lines = file.split(|b| *b == b'\n').filter_map(|line| Some((line, serde_json::from_slice::<Line>(line).ok()?)));
    lines
        .filter_map(|(line, Line { vers, cksum, pubtime })| {
            Some(Listed {
                version: vers,
                line: line.into(),
                checksum: Checksum::from_hex("sha256", &cksum)?,
                released: pubtime.and_then(|time| time.parse().ok()),
            })
        })
        .collect()
}
