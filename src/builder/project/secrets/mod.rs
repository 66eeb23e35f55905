//! Credentials. Each is tied to one host, lives only in memory, and has no `Debug` or `Display`.

mod hidden;
mod netrc;
mod variables;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::env;
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use base64::Engine;
use percent_encoding::percent_decode_str;
use reqwest::header::HeaderValue;
use url::Url;

use self::hidden::{Hidden, origin};
use self::variables::Variables;
pub use self::variables::{Asker, Dialect, Filled};
use super::InputFile;
use crate::builder::model::{Profile, PublicUrl, placeholder};
use crate::console::{self, Error, Result};

const IN_URL: &str = "the user and password in a URL";

/// The credentials of one run, and the secrets that were taken out of URLs.
///
/// Every URL from an input passes through [`Secrets::admit`], which keeps its secret parts here and gives back an address
/// that is safe to write down. The fetcher puts them back for each request. Clones share what they know.
#[derive(Clone)]
pub struct Secrets {
    known: Arc<Mutex<Known>>,
    /// The origins whose answers this one admits URLs from. With none, it admits them from inputs.
    answering: Vec<String>,
}

#[derive(Default)]
struct Known {
    /// `Authorization` values by URL prefix, from inputs and clients' settings.
    by_prefix: Vec<(PublicUrl, Credential)>,
    /// Those in URLs again, since an index's files are often beside it rather than under it.
    beside: BTreeMap<PublicUrl, Credential>,
    /// `Authorization` values from `SEALIFT_AUTH`, by `HOST` or `HOST:PORT`.
    from_variable: HashMap<String, String>,
    from_netrc: HashMap<String, String>,
    /// A query may be a token, so it is left out of the lock and put back for the request.
    queries: HashMap<PublicUrl, String>,
    variables: Variables,
}

#[derive(Clone)]
struct Credential {
    value: String,
    /// Where it was found, for `--verbose`.
    source: String,
}

fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(format!("{user}:{password}")))
}

/// The `Authorization` value for a URL's user and password.
fn in_url(url: &Url) -> Option<String> {
    let decode = |part| percent_decode_str(part).decode_utf8_lossy();
    (!url.username().is_empty() || url.password().is_some())
        .then(|| basic(&decode(url.username()), &decode(url.password().unwrap_or_default())))
}

/// A conda token is two letters, a hyphen and a UUID. In other URLs, `/t/` is too common to tell by.
fn is_like_conda_token(text: &str) -> bool {
    text.split('-').map(str::len).eq([2, 8, 4, 4, 4, 12])
}

pub fn netrc_path() -> Option<PathBuf> {
    env::var_os("NETRC").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".netrc")))
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost"
        || host.trim_matches(['[', ']']).parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
}

impl Secrets {
    /// Starts with no credential of the user's, for reading files without fetching.
    pub fn none(profiles: &[&Profile]) -> Self {
        let mut known = Known::default();
        known.variables.withheld = profiles.iter().flat_map(|profile| profile.token_variables).copied().collect();
        Self { known: Arc::new(Mutex::new(known)), answering: Vec::new() }
    }

    pub fn from_environment(public_variables: BTreeSet<String>, profiles: &[&Profile]) -> Result<Self> {
        let secrets = Self::none(profiles);
        let mut known = secrets.known();
        known.variables.public = public_variables;
        for (number, entry) in (1..).zip(env::var("SEALIFT_AUTH").unwrap_or_default().split_whitespace()) {
            let (host, secret) = entry
                .split_once('=')
                .filter(|(host, _)| {
                    !host.is_empty() && !host.trim_start_matches("http://").trim_start_matches("https://").contains('/')
                })
                .ok_or_else(|| {
                    Error::bad_input(format!("entry {number} of SEALIFT_AUTH is malformed"))
                        .hint("write HOST=USER:PASSWORD or HOST=TOKEN, with spaces between entries")
                })?;
            let value = secret
                .split_once(':')
                .map_or_else(|| format!("Bearer {secret}"), |(user, password)| basic(user, password));
            known.from_variable.insert(host.to_ascii_lowercase(), value);
        }
        match netrc_path().filter(|path| path.exists()).map(|path| InputFile::named(&path).read()) {
            Some(Ok(text)) => known.from_netrc = netrc::parse(&text),
            Some(Err(error)) => console::warn(format_args!("{error}; its credentials are not used")),
            None => {}
        }
        drop(known);
        Ok(secrets)
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fills in the variables of a line or a setting. In a URL's path they stay placeholders, for [`Secrets::admit`].
    pub fn fill(&self, text: &str, dialect: &Dialect, asker: Asker<'_>) -> Filled {
        self.known().variables.fill(text, dialect, asker)
    }

    /// Fills in a token, a user or a password for an address. `None` if a variable that must be set is not.
    pub fn fill_credential(
        &self,
        text: &str,
        origin: &PublicUrl,
        dialect: &Dialect,
        asker: Asker<'_>,
    ) -> Option<String> {
        self.known().variables.fill_credential(text, origin.as_url(), dialect, asker)
    }

    /// For the URLs in what these upstreams answer, which may repeat a secret that they were sent.
    pub fn in_answers_of<'a>(&self, upstreams: impl IntoIterator<Item = &'a PublicUrl>) -> Self {
        Self { known: self.known.clone(), answering: upstreams.into_iter().map(|url| origin(url.as_url())).collect() }
    }

    /// Reads a URL from an input. Its user, password and query, and any secret in its path, are kept for fetching it.
    pub fn admit(&self, text: &str) -> Result<PublicUrl> {
        self.admit_with(text, |hidden, url| {
            if self.answering.is_empty() {
                hidden.conceal_start(url);
                hidden.conceal_conda_tokens(url, is_like_conda_token);
            } else {
                hidden.conceal_echoes(url, &self.answering);
            }
        })
    }

    /// The same, where the caller knows better which `/t/TOKEN/` is a conda token.
    pub fn admit_with_conda_token(&self, text: &str, is_token: impl Fn(&str) -> bool) -> Result<PublicUrl> {
        self.admit_with(text, |hidden, url| {
            hidden.conceal_start(url);
            hidden.conceal_conda_tokens(url, is_token);
        })
    }

    /// The same, for a caller that takes the secrets out of the path itself.
    pub fn admit_as_written(&self, text: &str) -> Result<PublicUrl> {
        self.admit_with(text, |_, _| {})
    }

    fn admit_with(&self, text: &str, conceal: impl FnOnce(&mut Hidden, &mut Url)) -> Result<PublicUrl> {
        let mut url = Url::parse(text.trim()).map_err(|cause| Error::bad_input(format!("not a URL: {cause}")))?;
        PublicUrl::of(&url).map_err(Error::bad_input)?;
        self.with_hidden(|hidden| {
            hidden.disarm(&mut url);
            conceal(hidden, &mut url);
        });
        let public = PublicUrl::of(&url).map_err(Error::bad_input)?;
        if let Some(value) = in_url(&url) {
            let credential = Credential { value: value.clone(), source: IN_URL.into() };
            self.known().beside.entry(public.clone()).or_insert(credential);
            self.authorize(&public, value, IN_URL);
        }
        if let Some(query) = url.query() {
            self.known().queries.insert(public.clone(), query.to_owned());
        }
        Ok(public)
    }

    /// Says that an address was admitted when it was locked, so its placeholders may be filled in on any host.
    pub fn admit_locked(&self, url: &PublicUrl) {
        self.with_hidden(|hidden| hidden.allow(url.as_url()));
    }

    /// An address with its secrets in its path, for a request or a native tool.
    pub fn reveal(&self, url: &Url) -> Result<Url> {
        self.with_hidden(|hidden| hidden.reveal(url))
    }

    /// The same for a repository's, which need not be a URL.
    pub fn reveal_text(&self, address: &str) -> Result<String> {
        match Url::parse(address.trim_start_matches("git+")) {
            Ok(url) if placeholder::labels(address).next().is_some() => self.reveal(&url).map(Into::into),
            _ => Ok(address.into()),
        }
    }

    pub fn with_hidden<T>(&self, work: impl FnOnce(&mut Hidden) -> T) -> T {
        work(&mut self.known().variables.hidden)
    }

    /// The variables that a project's files ask for in vain.
    pub fn unset_variables(&self) -> Vec<String> {
        self.known().variables.unset.iter().cloned().collect()
    }

    pub fn warnings(&self) -> Vec<String> {
        self.known().variables.warnings()
    }

    /// Sends this `Authorization` value with every request under a URL. `source` says where it was found.
    pub fn authorize(&self, prefix: &PublicUrl, value: String, source: impl Display) {
        let mut known = self.known();
        if !known.by_prefix.iter().any(|(earlier, _)| earlier == prefix) {
            known.by_prefix.push((prefix.clone(), Credential { value, source: source.to_string() }));
        }
    }

    pub fn query(&self, url: &PublicUrl) -> Option<String> {
        self.known().queries.get(url).cloned()
    }

    /// The credential for exactly this revealed address. It is asked again at every redirect, so none travels to another host.
    pub fn authorization(&self, url: &Url) -> Option<HeaderValue> {
        let public = PublicUrl::of(url).ok()?;
        let known = self.known();
        let inside = public.below("").as_url().to_string();
        let revealed = |prefix: &PublicUrl| known.variables.hidden.reveal(prefix.below("").as_url()).ok();
        let prefixes = known.by_prefix.iter().filter_map(|(prefix, value)| Some((revealed(prefix)?, value)));
        let prefixes = prefixes.filter(|(prefix, _)| inside.starts_with(prefix.as_str()));
        let nearest = || {
            let neighbours = known.beside.iter().filter(|(other, _)| other.as_url().origin() == url.origin());
            let shared =
                |other: Url| other.path().split('/').zip(url.path().split('/')).take_while(|(a, b)| a == b).count();
            neighbours.rev().max_by_key(|(other, _)| revealed(other).map(shared)).map(|(_, found)| found.clone())
        };
        // A credential that names only a host must not go in clear because some lock file says `http:`.
        let is_private = url.scheme() == "https" || is_loopback(url);
        let hosts = [public.host(), url.host_str()?];
        let names = hosts
            .map(|host| format!("{}://{host}", url.scheme()))
            .into_iter()
            .chain(hosts.map(String::from).into_iter().filter(|_| is_private));
        let from = |source: &str, value: &String| Credential { value: value.clone(), source: source.into() };
        let Credential { value, source } = in_url(url)
            .map(|value| from(IN_URL, &value))
            .or_else(|| names.into_iter().find_map(|name| Some(from("SEALIFT_AUTH", known.from_variable.get(&name)?))))
            .or_else(|| prefixes.max_by_key(|(prefix, _)| prefix.path().len()).map(|(_, found)| found.clone()))
            .or_else(nearest)
            .or_else(|| Some(from("the netrc file", known.from_netrc.get(url.host_str()?)?)).filter(|_| is_private))?;
        tracing::debug!("the credential for {} comes from {source}", public.host());
        let mut value = HeaderValue::try_from(value).ok()?;
        value.set_sensitive(true);
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hosts_credential_goes_in_clear_only_where_its_entry_says_so() {
        let secrets = Secrets::none(&[]);
        secrets.known().from_netrc = netrc::parse("machine a.example.test login u password p");
        secrets.known().from_variable =
            ["b.example.test", "http://c.example.test"].map(|host| (host.into(), "Bearer t".into())).into();
        let is_sent = |url: &str| secrets.authorization(&url.parse().unwrap()).is_some();
        assert!(
            is_sent("https://a.example.test/")
                && is_sent("https://b.example.test/")
                && is_sent("http://c.example.test/")
        );
        assert!(!is_sent("http://a.example.test/") && !is_sent("http://b.example.test:8080/"));
    }

    #[test]
    fn files_beside_two_indexes_on_one_host_get_the_nearer_ones_login() {
        let secrets = Secrets::none(&[]);
        for team in ["one", "two"] {
            secrets.admit(&format!("https://u:{team}@a.example.test/teams/{team}/simple")).unwrap();
        }
        for team in ["one", "two"] {
            let file = format!("https://a.example.test/teams/{team}/files/x").parse().unwrap();
            assert_eq!(secrets.authorization(&file).unwrap(), basic("u", team));
        }
    }

    #[test]
    fn a_credential_goes_to_no_other_host_port_or_scheme() {
        let secrets = Secrets::none(&[]);
        let public = secrets.admit("https://u:p%40@a.example.test/simple?token=t").unwrap();
        assert_eq!(public.to_string(), "https://a.example.test/simple");
        let sent = |url: &str| secrets.authorization(&url.parse().unwrap());
        assert_eq!(sent("https://a.example.test/files/x").unwrap(), basic("u", "p@"));
        for other in [
            "https://a.example.test.evil.test/simple",
            "https://a.example.test:444/simple",
            "http://a.example.test/simple",
        ] {
            assert!(sent(other).is_none(), "{other}");
        }
    }
}
