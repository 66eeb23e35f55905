//! Where modules come from: Go's cache, and the proxies that Go itself would ask.

use std::cell::OnceCell;
use std::env;
use std::path::PathBuf;
use std::process::Command;

use serde::Deserialize;
use url::Url;

use super::ModuleFile;
use crate::builder::fetch::{After, Ways};
use crate::builder::model::PublicUrl;
use crate::builder::project::{Project, Secrets};
use crate::builder::toolkit::tool;
use crate::console::{Error, Result};

pub struct Upstreams {
    chosen: Option<PublicUrl>,
    from: Vec<PathBuf>,
    secrets: Secrets,
    settings: OnceCell<Settings>,
}

/// What `go env` says.
#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
struct Settings {
    goproxy: String,
    gonoproxy: String,
    gomodcache: PathBuf,
}

impl Settings {
    fn ask_go() -> Option<Self> {
        let scratch = tool::scratch().ok()?;
        let mut go = Command::new("go");
        go.args(["env", "-json", "GOPROXY", "GONOPROXY", "GOMODCACHE"]);
        go.current_dir(scratch.path()).env("GOTOOLCHAIN", "local").env("GOWORK", "off");
        serde_json::from_slice(&tool::run(&mut go, "find the module proxy").ok()?).ok()
    }

    /// For a machine without Go.
    fn from_variables() -> Self {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let gopath = variable("GOPATH").and_then(|list| env::split_paths(&list).next());
        let gopath = gopath.unwrap_or_else(|| env::home_dir().unwrap_or_default().join("go"));
        Self {
            goproxy: variable("GOPROXY").unwrap_or_default(),
            gonoproxy: variable("GONOPROXY").or_else(|| variable("GOPRIVATE")).unwrap_or_default(),
            gomodcache: variable("GOMODCACHE").map_or_else(|| gopath.join("pkg/mod"), PathBuf::from),
        }
    }

    /// Go never gets past `direct` or `off`.
    fn proxies(&self) -> impl Iterator<Item = (String, After)> {
        let entries = self.goproxy.split_inclusive([',', '|']).map(|entry| match entry.strip_suffix('|') {
            Some(entry) => (entry.trim(), After::AnyFailure),
            None => (entry.trim_end_matches(',').trim(), After::Absence),
        });
        let entries = entries.filter(|(entry, _)| !entry.is_empty());
        let entries = entries.take_while(|(entry, _)| !["direct", "off"].contains(entry));
        entries.map(|(entry, after)| {
            (if entry.contains("://") { entry.into() } else { format!("https://{entry}") }, after)
        })
    }

    /// Whether a pattern matches the leading parts of a module's path.
    fn is_private(&self, module: &str) -> bool {
        self.gonoproxy.split(',').map(|pattern| pattern.trim().trim_end_matches('/')).any(|pattern| {
            let start: Vec<_> = module.split('/').take(pattern.split('/').count()).collect();
            glob::Pattern::new(&pattern.replace("[^", "[!")).is_ok_and(|pattern| pattern.matches(&start.join("/")))
        })
    }
}

/// The proxy that Go asks when nothing is set. `None` without Go.
pub fn built_in() -> Option<PublicUrl> {
    let mut go = Command::new("go");
    go.args(["env", "GOPROXY"]).current_dir("/").env_remove("GOPROXY").env("GOENV", "off").env("GOTOOLCHAIN", "local");
    String::from_utf8(tool::run(&mut go, "name its module proxy").ok()?).ok()?.split([',', '|']).next()?.parse().ok()
}

impl Upstreams {
    pub fn new(project: &Project, chosen: Option<PublicUrl>) -> Self {
        Self { chosen, from: project.from.clone(), secrets: project.secrets.clone(), settings: OnceCell::new() }
    }

    fn settings(&self) -> &Settings {
        self.settings.get_or_init(|| Settings::ask_go().unwrap_or_else(Settings::from_variables))
    }

    /// Each with the failures after which Go asks the next.
    fn chain(&self) -> Vec<(PublicUrl, After)> {
        let admit = |(url, after): (String, _)| Some((self.secrets.admit(&url).ok()?, after));
        match &self.chosen {
            Some(chosen) => vec![(chosen.clone(), After::Absence)],
            None => self.settings().proxies().filter_map(admit).collect(),
        }
    }

    pub fn proxies(&self) -> Vec<PublicUrl> {
        self.chain().into_iter().map(|(url, _)| url).collect()
    }

    /// The files on this machine that have a proxy's path.
    pub fn local(&self, path: &str) -> Vec<PathBuf> {
        let settings = self.settings();
        let proxies = settings.proxies().map(|(url, _)| url).filter(|url| url.starts_with("file:"));
        let proxies = proxies.filter_map(|url| Url::parse(&url).ok()?.to_file_path().ok());
        let caches = self.from.iter().chain([&settings.gomodcache]).map(|cache| cache.join("cache/download"));
        let folders = self.from.iter().cloned().chain(caches).chain(proxies);
        folders.map(|folder| folder.join(path)).filter(|file| file.is_file()).collect()
    }

    /// Asks the proxies in turn for the file with this extension.
    pub fn request(&self, file: &ModuleFile, extension: &str) -> Result<Ways> {
        let fill_the_cache = "`go mod download MODULE@VERSION` fills the cache that a build reads";
        if self.chosen.is_none() && self.settings().is_private(&file.module) {
            return Err(Error::failed("it is not in Go's cache, and GOPRIVATE or GONOPROXY keeps it from proxies")
                .hint(fill_the_cache));
        }
        Ways::in_turn(self.chain(), &file.path(extension)).ok_or_else(|| {
            Error::failed("it is not in Go's cache, and no module proxy is known")
                .hint("set `upstream` under [go], or install Go, whose GOPROXY is then used")
                .hint(fill_the_cache)
        })
    }
}
