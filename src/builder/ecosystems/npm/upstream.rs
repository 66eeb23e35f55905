//! Where packages come from: the registries that the clients themselves would ask.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;
use std::process::Command;

use reqwest::header::{ACCEPT, HeaderValue};
use serde::Deserialize;
use serde_json::value::RawValue;
use url::Url;

use super::Package;
use super::entry::{scope, strongest, tarball_path};
use super::settings::Settings;
use crate::builder::fetch::{After, Answer, Fetcher, Link, Request, Way, Ways};
use crate::builder::model::{Checksum, PublicUrl, time};
use crate::builder::project::{InputFile, Secrets};
use crate::builder::toolkit::{parsing, tool};
use crate::console::{Error, Result, Upstream};
use crate::format::Time;

/// The short form is a tenth of the size, but has no dates.
pub const SHORT_FORM: &str = "application/vnd.npm.install-v1+json; q=1.0, application/json; q=0.8, */*";

pub struct Upstreams {
    /// The manifest's stand-in for the default registry.
    chosen: Option<PublicUrl>,
    user: Settings,
    secrets: Secrets,
    configured: OnceCell<Result<PublicUrl>>,
    built_in: OnceCell<Option<PublicUrl>>,
}

/// A version as its registry lists it.
#[derive(Clone)]
pub struct Listed {
    pub checksum: Option<Checksum>,
    pub tarball: Option<PublicUrl>,
    pub released: Option<Time>,
}

/// One of npm's settings, as a variable gives it.
pub fn variable(setting: &str) -> Option<String> {
    let name = format!("npm_config_{setting}");
    [name.clone(), name.to_uppercase()].iter().find_map(|name| env::var(name).ok().filter(|value| !value.is_empty()))
}

/// npm, asking for no news. It runs at the root, where no other user can have left settings for it to find.
pub fn npm() -> Command {
    let mut npm = Command::new("npm");
    npm.current_dir("/").args(["--update-notifier=false", "--logs-max=0"]);
    npm
}

/// The registry that yarn 1 uses when nothing is set.
fn yarns_registry() -> Option<PublicUrl> {
    let mut yarn = Command::new("yarn");
    yarn.current_dir("/").env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
    yarn.env("HOME", "/nonexistent").env("COREPACK_ENABLE_NETWORK", "0");
    let said = tool::run(yarn.args(["config", "get", "registry", "--no-default-rc"]), "name its registry").ok()?;
    Some(String::from_utf8(said).ok()?.parse::<PublicUrl>().ok()?.below(""))
}

impl Upstreams {
    pub fn new(chosen: Option<PublicUrl>, secrets: &Secrets) -> Result<Self> {
        let npmrc = variable("userconfig").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".npmrc")));
        let user =
            npmrc.map(|path| Settings::of_user(&InputFile::named(&path), secrets)).transpose()?.unwrap_or_default();
        Ok(Self { chosen, user, secrets: secrets.clone(), configured: OnceCell::new(), built_in: OnceCell::new() })
    }

    /// The registry that npm uses when nothing is set. `None` without npm.
    pub fn built_in(&self) -> Option<&PublicUrl> {
        let ask = || {
            let mut npm = npm();
            npm.env_clear().envs(env::vars_os().filter(|(name, _)| !name.eq_ignore_ascii_case("npm_config_registry")));
            npm.args(["config", "get", "registry", "--userconfig=absent", "--globalconfig=absent-too"]);
            String::from_utf8(tool::run(&mut npm, "name its registry").ok()?).ok()?.parse().ok()
        };
        self.built_in.get_or_init(ask).as_ref()
    }

    /// Yarn has another name for npm's registry, and sends it the same token. Yarn 2 and later also take a token that
    /// names no registry.
    pub fn share_tokens<'a>(&'a self, settings: impl Iterator<Item = &'a Settings>) {
        let settings: Vec<_> = settings.chain([&self.user]).collect();
        let yarns = OnceCell::new();
        let yarns = || yarns.get_or_init(yarns_registry).as_ref();
        for (own, token) in settings.iter().flat_map(|own| own.unplaced.iter().map(move |token| (*own, token))) {
            // A project chooses where its own tokens go, and never where the user's do.
            let [mut for_scope, mut for_all] = [[own, &self.user].into_iter(), [own, &self.user].into_iter()];
            let named = token.scope.as_ref().and_then(|scope| for_scope.find_map(|one| one.scopes.get(scope)));
            let is_elsewhere = |scope: &String| settings.iter().any(|other| other.scopes.contains_key(scope));
            if named.is_none() && token.scope.as_ref().is_some_and(is_elsewhere) {
                continue;
            }
            let named = named.or_else(|| for_all.find_map(|one| one.registry.as_ref())).or(self.chosen.as_ref());
            let defaults = || self.built_in().into_iter().chain(yarns()).collect();
            for registry in named.map_or_else(defaults, |named| vec![named]) {
                token.authorize(registry, &self.secrets);
            }
        }
        if settings.iter().any(|settings| settings.has_credentials)
            && let Some(token) = self.built_in().and_then(|url| self.secrets.authorization(url.as_url()))
            && let Some((alias, token)) = yarns().zip(token.to_str().ok())
        {
            self.secrets.authorize(alias, token.into(), "npm's token for its default registry");
        }
    }

    fn configured(&self) -> Result<PublicUrl> {
        let ask = || {
            let address = match (variable("registry"), &self.user.registry) {
                (Some(address), _) => address,
                (None, Some(url)) => return Ok(url.clone()),
                (None, None) => {
                    let said = tool::run(npm().args(["config", "get", "registry"]), "name the default registry")?;
                    String::from_utf8_lossy(&said).into_owned()
                }
            };
            Ok(self.secrets.admit(&address).map_err(|error| error.context("npm's `registry` setting"))?.below(""))
        };
        let configured: Result<_> = self.configured.get_or_init(ask).clone();
        configured.map_err(|error| error.hint("set `upstream` in the manifest's `[npm]`"))
    }

    /// The default registry, for inputs that name these. As in npm, the built-in one means whichever is configured.
    pub fn default_registry<'a>(&self, named: impl IntoIterator<Item = &'a PublicUrl>) -> Result<PublicUrl> {
        let named = || named.into_iter().find(|url| Some(*url) != self.built_in()).cloned();
        self.chosen.clone().or_else(named).map_or_else(|| self.configured(), Ok)
    }

    pub fn user_scopes(&self) -> &BTreeMap<String, PublicUrl> {
        &self.user.scopes
    }

    pub fn scope_registry<'a>(&'a self, package: &'a Package) -> Option<&'a PublicUrl> {
        package.scope_registry.as_ref().or_else(|| self.user.scopes.get(scope(&package.name)?))
    }

    pub fn registry(&self, package: &Package) -> Result<PublicUrl> {
        self.scope_registry(package).cloned().map_or_else(|| self.default_registry(&package.registries), Ok)
    }

    pub fn download(&self, package: &Package) -> Result<Ways> {
        let registry = self.registry(package)?;
        let own = package.urls.iter().find(|url| url.as_url().as_str().starts_with(registry.as_url().as_str()));
        let usual = own.cloned().unwrap_or_else(|| registry.below(&tarball_path(&package.name, &package.version)));
        // Private registries often keep tarballs in places of their own.
        Ok(Ways::from(&usual).or(After::Refusal, self.as_listed(package, &registry)))
    }

    /// A tarball at the address that a lock gives. As npm does, it sends a registry's token anywhere on its host.
    pub fn at<'a>(
        &'a self,
        url: &PublicUrl,
        package: Option<&Package>,
        settings: impl Iterator<Item = &'a Settings>,
    ) -> Ways {
        let own_scope = package.and_then(|package| scope(&package.name));
        let named = settings.chain([&self.user]).flat_map(|settings| {
            own_scope.and_then(|scope| settings.scopes.get(scope)).into_iter().chain(&settings.registry)
        });
        let Some(registry) = named.chain(&self.chosen).find(|registry| registry.root() == url.root()) else {
            return url.into();
        };
        let ways = Ways::from(Request::from(url).with_login_of(registry));
        // The link may be signed, in a query that no lock keeps.
        package.iter().fold(ways, |ways, package| ways.or(After::Refusal, self.as_listed(package, registry)))
    }

    fn as_listed(&self, package: &Package, registry: &PublicUrl) -> Way {
        let (url, secrets) = (packument_url(registry, &package.name), self.secrets.in_answers_of([registry]));
        let request = Request::from(url.clone()).header(ACCEPT, HeaderValue::from_static(SHORT_FORM));
        Way::listed(&package.version, request.with_login_of(registry), move |answer| {
            let packument = Packument::read(Some(answer), &url)?;
            let link = |version: &String| {
                let Listed { checksum, tarball, .. } = packument.version(version, &url, &secrets).ok()?;
                Some(Link { name: version.clone(), checksum, url: tarball? })
            };
            Ok(packument.versions.keys().filter_map(link).collect())
        })
    }

    /// Every version of a name, from the registry that npm would ask with these settings.
    pub fn versions(&self, name: &str, settings: &Settings, fetcher: &Fetcher<'_>) -> Result<Vec<String>> {
        let own = scope(name).and_then(|scope| settings.scopes.get(scope).or(self.user.scopes.get(scope)));
        let url = packument_url(&own.cloned().map_or_else(|| self.default_registry(&settings.registry), Ok)?, name);
        let answer =
            fetcher.document(Request::from(url.clone()).header(ACCEPT, HeaderValue::from_static(SHORT_FORM)))?;
        Ok(Packument::read(answer, &url)?.versions.into_keys().collect())
    }

    /// What their registries say of some packages, in order. Each name is asked for once.
    pub fn listed(&self, packages: &[&Package], with_dates: bool, fetcher: &Fetcher<'_>) -> Vec<Result<Listed>> {
        let mut found = BTreeMap::new();
        let mut asking: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (index, package) in packages.iter().enumerate() {
            match self.registry(package) {
                Ok(registry) => {
                    asking.entry((packument_url(&registry, &package.name), registry)).or_default().push(index)
                }
                Err(error) => drop(found.insert(index, Err(error))),
            }
        }
        let accept = HeaderValue::from_static(if with_dates { "application/json" } else { SHORT_FORM });
        let asking = Vec::from_iter(asking);
        let requests = asking.iter().map(|((url, _), _)| Request::from(url.clone()).header(ACCEPT, accept.clone()));
        fetcher.documents(requests, |at, answer| {
            let ((url, registry), indices) = &asking[at];
            let secrets = self.secrets.in_answers_of([registry]);
            let packument = answer.and_then(|answer| Packument::read(answer, url));
            for index in indices {
                let packument = packument.as_ref().map_err(Error::clone);
                found.insert(
                    *index,
                    packument.and_then(|packument| packument.version(&packages[*index].version, url, &secrets)),
                );
            }
        });
        found.into_values().collect()
    }
}

/// A scope's slash is escaped here, and only here.
pub fn packument_url(registry: &PublicUrl, name: &str) -> Url {
    let mut url = registry.as_url().clone();
    url.set_path(&format!("{}{}", registry.as_url().path(), name.replace('/', "%2f")));
    url
}

/// Old packages have anything in any field, so fields stay unparsed until they are needed.
#[derive(Deserialize)]
struct Packument {
    #[serde(default)]
    versions: BTreeMap<String, Published>,
    #[serde(default, deserialize_with = "fields")]
    time: Fields,
}

#[derive(Deserialize)]
struct Published {
    dist: Option<Box<RawValue>>,
}

pub type Fields = BTreeMap<String, Box<RawValue>>;

pub fn fields<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Fields, D::Error> {
    Ok(serde_json::from_str(<&RawValue>::deserialize(deserializer)?.get()).unwrap_or_default())
}

pub fn text(fields: &Fields, key: &str) -> Option<String> {
    serde_json::from_str(fields.get(key)?.get()).ok()
}

impl Packument {
    fn read(answer: Option<Answer>, url: &Url) -> Result<Self> {
        let absent = || {
            Error::failed(format!("{url} does not exist"))
                .hint("a private package needs `@scope:registry` and a token in .npmrc")
        };
        let body = answer.ok_or_else(absent)?.body;
        parsing::VERSIONS
            .parse(&body, || serde_json::from_slice(&body))
            .map_err(|error| error.context(url).because(Upstream::Unanswered))?
            .map_err(|cause| Error::failed(format!("{url} is not a package's document: {cause}")))
    }

    fn version(&self, version: &str, url: &Url, secrets: &Secrets) -> Result<Listed> {
        let Published { dist } =
            self.versions.get(version).ok_or_else(|| Error::failed(format!("{url} does not list that version")))?;
        let dist: Fields = dist.as_ref().and_then(|dist| serde_json::from_str(dist.get()).ok()).unwrap_or_default();
        let sha1 = || Checksum::from_hex("sha1", &text(&dist, "shasum")?);
        Ok(Listed {
            checksum: text(&dist, "integrity").as_deref().and_then(strongest).or_else(sha1),
            tarball: text(&dist, "tarball").and_then(|address| secrets.admit(url.join(&address).ok()?.as_str()).ok()),
            released: text(&self.time, version).as_deref().and_then(time::from_rfc3339),
        })
    }
}
