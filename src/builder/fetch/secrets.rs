//! Credentials. Each is tied to one host, lives only in memory, and has no `Debug` or `Display`.

use std::collections::HashMap;
use std::env;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use base64::Engine;
use percent_encoding::percent_decode_str;
use reqwest::header::HeaderValue;
use url::Url;

use crate::builder::input::InputFile;
use crate::builder::model::PublicUrl;
use crate::console::{self, Error, Result};

/// Clones share their contents.
#[derive(Clone, Default)]
pub struct Secrets(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    /// `Authorization` values by URL prefix, from inputs and clients' settings.
    by_prefix: Vec<(PublicUrl, String)>,
    /// By `HOST` or `HOST:PORT`, from `SEALIFT_AUTH`.
    from_variable: HashMap<String, String>,
    from_netrc: HashMap<String, String>,
    /// A query may be a token, so it is left out of the lock and put back for the request.
    queries: HashMap<PublicUrl, String>,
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

/// A variable that a project's own file asks for. It can send the value anywhere, so credentials
/// that are plainly for something else count as unset.
pub fn project_variable(name: &str) -> Option<String> {
    let is_for_others =
        ["SEALIFT_", "HF_TOKEN", "HUGGING_FACE_", "CARGO_REGISTR"].iter().any(|start| name.starts_with(start));
    env::var(name).ok().filter(|_| !is_for_others)
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost"
        || host.trim_matches(['[', ']']).parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
}

impl Secrets {
    pub fn from_environment() -> Result<Self> {
        let mut known = Known::default();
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
        Ok(Self(Arc::new(Mutex::new(known))))
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads a URL from an input, and keeps its user, password and query for fetching it.
    pub fn admit(&self, text: &str) -> Result<PublicUrl> {
        let url = Url::parse(text.trim()).map_err(|cause| Error::bad_input(format!("not a URL: {cause}")))?;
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

    /// The credential for exactly this address. It is asked again at every redirect, so none travels to another host.
    pub fn authorization(&self, url: &Url) -> Option<HeaderValue> {
        let public = PublicUrl::of(url).ok()?;
        let known = self.known();
        let inside = public.below("").to_string();
        let prefixes =
            known.by_prefix.iter().filter(|(prefix, _)| inside.starts_with(prefix.below("").as_url().as_str()));
        // A credential that names only a host must not go in clear because some lock file says `http:`.
        let is_private = url.scheme() == "https" || is_loopback(url);
        let hosts = [public.host(), url.host_str()?];
        let names = hosts
            .map(|host| format!("{}://{host}", url.scheme()))
            .into_iter()
            .chain(hosts.map(String::from).into_iter().filter(|_| is_private));
        let value = in_url(url)
            .or_else(|| names.into_iter().find_map(|name| known.from_variable.get(&name).cloned()))
            .or_else(|| prefixes.max_by_key(|(prefix, _)| prefix.as_url().path().len()).map(|(_, value)| value.clone()))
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
