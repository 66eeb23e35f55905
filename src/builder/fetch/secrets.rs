//! Credentials. Each is tied to one host, lives only in memory, and has no `Debug` or `Display`.

use std::collections::{BTreeSet, HashMap};
use std::env;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use base64::Engine;
use percent_encoding::percent_decode_str;
use reqwest::header::HeaderValue;
use url::Url;

use super::hidden::{Hidden, origin};
use super::variables::{Asker, Dialect, Filled, Variables};
use crate::builder::input::InputFile;
use crate::builder::model::{PublicUrl, placeholder};
use crate::console::{self, Error, Result};

/// Clones share what they know.
#[derive(Clone, Default)]
pub struct Secrets {
    known: Arc<Mutex<Known>>,
    /// The origins whose answers this one admits URLs from. With none, it admits them from inputs.
    answering: Vec<String>,
}

#[derive(Default)]
struct Known {
    /// `Authorization` values by URL prefix, from inputs and clients' settings.
    by_prefix: Vec<(PublicUrl, String)>,
    /// By `HOST` or `HOST:PORT`, from `SEALIFT_AUTH`.
    from_variable: HashMap<String, String>,
    from_netrc: HashMap<String, String>,
    /// A query may be a token, so it is left out of the lock and put back for the request.
    queries: HashMap<PublicUrl, String>,
    variables: Variables,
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

/// As anaconda.org's are: two letters, a hyphen and a UUID. In other URLs, `/t/` is too common to tell by.
fn is_like_conda_token(text: &str) -> bool {
    text.split('-').map(str::len).eq([2, 8, 4, 4, 4, 12])
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost"
        || host.trim_matches(['[', ']']).parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
}

impl Secrets {
    pub fn from_environment(public_variables: BTreeSet<String>) -> Result<Self> {
        let mut known = Known::default();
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
        let netrc = env::var_os("NETRC").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".netrc")));
        match netrc.filter(|path| path.exists()).map(|path| InputFile::named(&path).read()) {
            Some(Ok(text)) => known.from_netrc = parse_netrc(&text),
            Some(Err(error)) => console::warn(format_args!("{error}; its credentials are not used")),
            None => {}
        }
        Ok(Self { known: Arc::new(Mutex::new(known)), answering: Vec::new() })
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fills in the variables of a line or a setting. In a URL's path they stay placeholders, for [`Secrets::admit`].
    pub fn fill(&self, text: &str, dialect: &Dialect, asker: Asker<'_>) -> Filled {
        self.known().variables.fill(text, dialect, asker)
    }

    /// Fills in a token, a user or a password for an address. `None` if a variable that must be set is not.
    pub fn fill_credential(&self, text: &str, site: &PublicUrl, dialect: &Dialect, asker: Asker<'_>) -> Option<String> {
        self.known().variables.fill_credential(text, site.as_url(), dialect, asker)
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
            // An index's files are often beside it rather than under it.
            self.authorize(&public.root(), value.clone());
            self.authorize(&public, value);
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

    /// Sends this `Authorization` value with every request under a URL.
    pub fn authorize(&self, prefix: &PublicUrl, value: String) {
        let mut known = self.known();
        if !known.by_prefix.iter().any(|(earlier, _)| earlier == prefix) {
            known.by_prefix.push((prefix.clone(), value));
        }
    }

    pub(super) fn query(&self, url: &PublicUrl) -> Option<String> {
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
        // A credential that names only a host must not go in clear because some lock file says `http:`.
        let is_private = url.scheme() == "https" || is_loopback(url);
        let hosts = [public.host(), url.host_str()?];
        let names = hosts
            .map(|host| format!("{}://{host}", url.scheme()))
            .into_iter()
            .chain(hosts.map(String::from).into_iter().filter(|_| is_private));
        let value = in_url(url)
            .or_else(|| names.into_iter().find_map(|name| known.from_variable.get(&name).cloned()))
            .or_else(|| prefixes.max_by_key(|(prefix, _)| prefix.path().len()).map(|(_, value)| value.clone()))
            .or_else(|| known.from_netrc.get(url.host_str()?).filter(|_| is_private).cloned())?;
        let mut value = HeaderValue::try_from(value).ok()?;
        value.set_sensitive(true);
        Some(value)
    }
}

/// A `default` entry is ignored, since it would go to every host.
fn parse_netrc(text: &str) -> HashMap<String, String> {
    let mut words = Vec::new();
    let mut in_macro = false;
    for line in text.lines().map(str::trim).filter(|line| !line.starts_with('#')) {
        in_macro = line.starts_with("macdef") || (in_macro && !line.is_empty());
        if !in_macro {
            words.extend(netrc_words(line));
        }
    }
    let mut entries: Vec<[String; 3]> = Vec::new();
    let mut words = words.into_iter();
    while let Some(keyword) = words.next() {
        let field = match keyword.as_str() {
            "machine" | "default" => {
                let host = if keyword == "machine" { words.next().unwrap_or_default() } else { String::new() };
                entries.push([host.to_ascii_lowercase(), String::new(), String::new()]);
                continue;
            }
            "login" => 1,
            "password" => 2,
            _ => continue,
        };
        if let (Some(value), Some(entry)) = (words.next(), entries.last_mut()) {
            entry[field] = value;
        }
    }
    // The first entry for a host wins.
    entries
        .into_iter()
        .rev()
        .filter(|[host, ..]| !host.is_empty())
        .map(|[host, user, password]| (host, basic(&user, &password)))
        .collect()
}

fn netrc_words(line: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut rest = line.chars().peekable();
    while let Some(first) = rest.find(|c| !c.is_whitespace()) {
        let mut word = String::new();
        if first == '"' {
            while let Some(c) = rest.next().filter(|c| *c != '"') {
                word.extend(if c == '\\' { rest.next() } else { Some(c) });
            }
        } else {
            word.push(first);
            word.extend(std::iter::from_fn(|| rest.next_if(|c| !c.is_whitespace())));
        }
        words.push(word);
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn netrc_gives_each_host_its_own_entry_and_ignores_the_default() {
        let text = "# note\nmachine A.example.test login u password \"p \\\"q\"\nmacdef init\nmachine c login x\n\n\
                    machine b.example.test\n  login v\n  password w\ndefault login any password thing\n";
        let expected = [("a.example.test".into(), basic("u", "p \"q")), ("b.example.test".into(), basic("v", "w"))];
        assert_eq!(parse_netrc(text), HashMap::from(expected));
    }

    #[test]
    fn a_hosts_credential_goes_in_clear_only_where_its_entry_says_so() {
        let secrets = Secrets::default();
        secrets.known().from_netrc = parse_netrc("machine a.example.test login u password p");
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
    fn a_credential_goes_to_no_other_host_port_or_scheme() {
        let secrets = Secrets::default();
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
