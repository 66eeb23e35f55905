//! Where crates come from: cargo's cache, and the registries that cargo itself would ask.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde::Deserialize;
use url::Url;

use super::Crate;
use super::registry::{Registry, index_folder, index_path};
use super::settings::{Settings, cargo_home};
use crate::builder::fetch::{Fetcher, Options, Request};
use crate::builder::model::{Checksum, PublicUrl, UNDATED};
use crate::builder::project::{Project, Secrets};
use crate::builder::toolkit::tool;
use crate::console::{Error, Result};
use crate::format::Time;

const TOKEN_SOURCE: &str = "cargo's credentials";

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
    /// The version's line in the index, unchanged.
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

    /// `None` if the registry gives no date. It fails if the registry did not answer.
    pub fn date(&self, id: &Crate) -> Result<Option<Time>> {
        match self.version(id) {
            Err(error) if error.is_passing() => Err(error.context(UNDATED)),
            listed => Ok(listed.ok().and_then(|line| line.released)),
        }
    }

    pub fn version(&self, id: &Crate) -> Result<Listed> {
        let listed = self.versions(id)?.iter().find(|listed| listed.version == id.version);
        listed.cloned().ok_or_else(|| Error::failed("its registry does not list it"))
    }
}

impl Upstreams {
    pub fn new(project: &Project, chosen: Option<Registry>) -> Self {
        Self {
            chosen,
            dir: project.manifest.dir().into(),
            secrets: project.secrets.clone(),
            cache_folders: OnceCell::new(),
            settings: OnceCell::new(),
            templates: RefCell::default(),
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
        let registry = match (self.chosen.as_ref().filter(|_| locked.is_default()), settings.replacement(locked)) {
            (Some(chosen), _) => chosen.clone(),
            (None, Some(url)) => Registry::from_source(url, Some(&self.secrets))?,
            (None, None) => locked.clone(),
        };
        let token = settings.token(&registry);
        if let (Some(index), Some(token)) = (registry.sparse_url(), token) {
            self.secrets.authorize(&index, token.into(), TOKEN_SOURCE);
        }
        Ok((registry, token))
    }

    fn template(&self, locked: &Registry, fetcher: &Fetcher<'_>) -> Result<String> {
        let (registry, _) = self.effective(locked)?;
        let config = match registry.sparse_url().map(|index| index.below("config.json")) {
            Some(url) => {
                fetcher
                    .document(&url)?
                    .ok_or_else(|| Error::failed(format!("{url} does not exist, so that is no sparse registry")))?
                    .body
            }
            None => config_in_git(registry.url().unwrap_or_default(), fetcher.options)?,
        };
        self.template_in(&config, locked)
    }

    /// Spares asking for a config.json that is at hand.
    pub fn learn_config(&self, config: &[u8], locked: &Registry) {
        self.templates.borrow_mut().insert(locked.clone(), self.template_in(config, locked));
    }

    fn template_in(&self, config: &[u8], locked: &Registry) -> Result<String> {
        let (_, token) = self.effective(locked)?;
        let IndexConfig { dl, auth_required } = serde_json::from_slice(config)
            .map_err(|cause| Error::failed(format!("its registry's config.json is malformed: {cause}")))?;
        if let (true, Some(token), Ok(downloads)) = (auth_required, token, dl.parse::<PublicUrl>()) {
            self.secrets.authorize(&downloads.root(), token.into(), TOKEN_SOURCE);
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
                Err(error) => {
                    files.insert((registry, name), Err(error));
                }
            }
        }
        let (requests, keys): (Vec<_>, Vec<_>) = asked.into_iter().unzip();
        let read = fetcher
            .documents(requests, |_, answer| Ok(answer?.map(|answer| parse_index(&answer.body)).unwrap_or_default()));
        files.extend(keys.into_iter().zip(read));
        Published(files)
    }
}

/// git in a folder of its own, for a registry's index. It gives up on a server that is silent for so long.
pub fn git_for(url: &str, folder: &Path, silence: Duration) -> Result<Command> {
    // For any other scheme git runs a helper program, which a lock file must not choose.
    if !["https://", "http://", "ssh://", "git://", "file://"].iter().any(|scheme| url.starts_with(scheme)) {
        return Err(Error::failed("its registry's address is neither a sparse index's nor a git repository's"));
    }
    let mut git = Command::new("git");
    git.current_dir(folder).env("GIT_CEILING_DIRECTORIES", folder.parent().unwrap_or(folder));
    git.env("GIT_TERMINAL_PROMPT", "0").env("GIT_HTTP_LOW_SPEED_LIMIT", "1");
    git.env("GIT_HTTP_LOW_SPEED_TIME", silence.as_secs().max(1).to_string());
    Ok(git)
}

/// The config.json of an index that is a git repository.
fn config_in_git(url: &str, options: Options) -> Result<Vec<u8>> {
    let (scratch, purpose) = (tool::scratch()?, "read a registry's index");
    let git = |silence| git_for(url, scratch.path(), silence);
    // A server that answers at all may then take long to prepare its pack.
    tool::run(git(options.timeout)?.args(["ls-remote", "--", url, "HEAD"]), purpose)?;
    tool::run(git(options.max_wait)?.args(["clone", "--quiet", "--bare", "--depth=1", "--", url, "."]), purpose)?;
    tool::run(Command::new("git").arg("--git-dir").arg(scratch.path()).args(["show", "HEAD:config.json"]), purpose)
}

/// A line that does not parse is a later schema's, which cargo passes over too.
pub fn parse_index(file: &[u8]) -> Vec<Listed> {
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
