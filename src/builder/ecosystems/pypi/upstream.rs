//! Which index is meant where an input names none, and where a file can be had.

use std::cell::OnceCell;
use std::env;
use std::path::PathBuf;
use std::process::Command;

use sha2::Digest as _;

use super::pep::Name;
use super::wants::File;
use super::{Listing, index_page};
use crate::builder::fetch::{After, Link, Way, Ways};
use crate::builder::model::PublicUrl;
use crate::builder::project::{Project, Secrets};
use crate::builder::toolkit::tool;
use crate::console::{Error, Result};
use crate::format::hex;

/// Every address here ends in a slash.
pub struct Upstreams {
    pub stated: Option<PublicUrl>,
    secrets: Secrets,
    public: OnceCell<Option<PublicUrl>>,
    configured: OnceCell<Option<PublicUrl>>,
}

/// uv, kept from the project's settings and from downloading a Python.
pub fn uv() -> Command {
    let mut uv = Command::new("uv");
    uv.current_dir("/").args(["pip", "compile", "--quiet", "--color=never", "--no-header", "--no-python-downloads"]);
    // Otherwise it runs the Python of any `.venv` above its scratch folder, which another user can plant.
    uv.arg("--system").args(interpreter().into_iter().flat_map(|path| ["--python", path]));
    uv
}

/// Any CPython will do, since the target is given by flags. Unless told, uv tries every one on PATH in each run.
fn interpreter() -> Option<&'static str> {
    static FOUND: std::sync::OnceLock<Option<String>> = std::sync::OnceLock::new();
    let find = || {
        let mut uv = Command::new("uv");
        uv.current_dir("/").args([
            "python",
            "find",
            "--system",
            "--no-config",
            "--no-python-downloads",
            "cpython>=3.8",
        ]);
        Some(String::from_utf8(tool::run(&mut uv, "find a Python").ok()?).ok()?.trim().to_owned())
    };
    FOUND.get_or_init(find).as_deref()
}

/// Keeps a user's own settings from choosing packages, but not from choosing how the network is reached.
pub fn without_settings(uv: &mut Command) -> &mut Command {
    let kept = ["CACHE", "TLS", "CERT", "HTTP", "INSECURE", "INSTALL_DIR"];
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    for name in names.filter(|name| name.starts_with("UV_") && !kept.iter().any(|part| name.contains(part))) {
        uv.env_remove(name);
    }
    uv.arg("--no-config")
}

/// The URL that follows some text in what a client prints. A client that is absent has no answer.
fn ask(client: &mut Command, after: &[&str]) -> Option<String> {
    let said = String::from_utf8(tool::run(client, "name its index").ok()?).ok()?;
    let rest = after.iter().find_map(|text| Some(said.split_once(text)?.1))?;
    Some(rest.split_whitespace().next()?.trim_matches(['\'', ')', '.']).to_owned())
}

fn ask_uv(uv: &mut Command) -> Option<String> {
    ask(uv.args(["--offline", "--emit-index-url", "/dev/null"]), &["--index-url"])
}

fn pip(arguments: &[&str]) -> Command {
    let mut python = Command::new("python3");
    python.current_dir("/").args(["-m", "pip"]).args(arguments);
    python
}

impl Upstreams {
    pub fn new(project: &Project, stated: Option<PublicUrl>) -> Self {
        let stated = stated.map(|url| url.below(""));
        Self { stated, secrets: project.secrets.clone(), public: OnceCell::new(), configured: OnceCell::new() }
    }

    /// The index that is built into the clients.
    pub fn public(&self) -> Option<&PublicUrl> {
        let find = || {
            let mut pip = pip(&["--isolated", "install", "--help"]);
            let pip = pip.env("PIP_CONFIG_FILE", "/dev/null").env("COLUMNS", "1000");
            let said = ask_uv(without_settings(&mut uv())).or_else(|| ask(pip, &["Package Index (default"]))?;
            Some(said.parse::<PublicUrl>().ok()?.below(""))
        };
        self.public.get_or_init(find).as_ref()
    }

    /// The manifest's, or else the one that this user's uv or pip is set to.
    pub fn default_index(&self) -> Result<&PublicUrl> {
        let admit = |text: String| Some(self.secrets.admit(&text).ok()?.below(""));
        let find = || {
            let variables = ["UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"];
            variables
                .iter()
                .find_map(|name| admit(env::var(name).ok()?))
                .or_else(|| admit(ask_uv(&mut uv())?).filter(|url| Some(url) != self.public()))
                .or_else(|| admit(ask(&mut pip(&["config", "list"]), &["install.index-url=", "global.index-url="])?))
                .or_else(|| self.public().cloned())
        };
        self.stated.as_ref().or_else(|| self.configured.get_or_init(find).as_ref()).ok_or_else(|| {
            Error::failed("no index is named for it, and neither uv nor pip is here to say which they would use")
                .hint("set `upstream` in `[pypi]`, or install uv")
        })
    }

    /// The address at which an index is asked. The default index stands in for the public one, as its mirror.
    pub fn address<'a>(&'a self, listing: &'a Listing) -> Result<&'a PublicUrl> {
        match listing {
            Listing::Index(url) if self.stated.as_ref() == Some(url) || self.public() != Some(url) => Ok(url),
            _ => self.default_index(),
        }
    }

    fn as_listed(&self, index: &PublicUrl, project: &Name, file: &File) -> Way {
        let (url, secrets) = (index.below(project.as_str()).below(""), self.secrets.clone());
        Way::listed(&file.name, index_page::request(&url), move |answer| {
            let link = |File { name, checksum, url, .. }| Some(Link { name, checksum, url: url? });
            Ok(index_page::parse(&url, Some(answer), &secrets)?.into_iter().filter_map(link).collect())
        })
    }

    /// For a file that this very index has listed. Its link may be signed, in a query that no lock keeps.
    pub fn locate_on(&self, index: &PublicUrl, project: &Name, file: &File) -> Ways {
        let listed = self.as_listed(index, project, file);
        match &file.url {
            Some(url) => Ways::from(url).or(After::Refusal, listed),
            None => listed.into(),
        }
    }

    pub fn locate(&self, project: &Name, listing: &Listing, file: &File) -> Result<Ways> {
        let on_index = || self.address(listing).map(|index| self.as_listed(index, project, file));
        let Some(url) = &file.url else { return on_index().map(Ways::from) };
        if *listing == Listing::Unlisted {
            return Ok(url.into());
        }
        // Asking for the default index also learns the credentials that the clients have for it.
        let default = self.default_index().ok();
        let is_mirrored = default.is_some_and(|index| index.host() != url.host() && Some(index) != self.public());
        Ok(match listing {
            Listing::Index(named) if is_mirrored && self.public() == Some(named) => on_index()?.into(),
            // A lock that names no index may still be of the public one.
            Listing::Default if is_mirrored => Ways::from(on_index()?).or(After::AnyFailure, url),
            // Its name may be private, and is not told to an index on another host.
            Listing::Default if default.is_none_or(|index| index.host() != url.host()) => url.into(),
            // The link may be signed, in a query that no lock keeps.
            _ => on_index().into_iter().fold(url.into(), |ways: Ways, listed| ways.or(After::Refusal, listed)),
        })
    }

    /// Where pip keeps what it has downloaded from a URL.
    pub fn in_pips_cache(&self, url: &PublicUrl) -> Option<PathBuf> {
        let caches = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
        let cache = env::var_os("PIP_CACHE_DIR").map(PathBuf::from).or(caches.map(|caches| caches.join("pip")))?;
        let key = hex(&sha2::Sha224::digest(self.secrets.reveal(url.as_url()).ok()?.as_str()));
        Some((0..5).fold(cache.join("http-v2"), |folder, at| folder.join(&key[at..=at])).join(format!("{key}.body")))
    }
}
