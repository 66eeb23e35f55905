//! `${NAME}` in a project's files. Where it falls in a URL's path it stays a placeholder, and elsewhere it is filled in.

use std::collections::BTreeSet;
use std::env;
use std::ops::Range;

use url::Url;

use super::hidden::{self, Hidden, SHORTEST_SECRET, Value};
use crate::builder::model::{Place, placeholder};
use crate::console;

/// How the names of our own variables start.
const OWN: &str = "SEALIFT_";
const PUBLIC_HINT: &str = "if the value is no secret, list its variable in the manifest's `public-variables`";

/// How one family of files writes variables.
pub struct Dialect {
    /// Parts what is between the braces into a name, and the text to use if that is not set.
    pub split: fn(&str) -> (&str, Option<&str>),
    /// Whether the last part of a URL is known to be no secret, as a package's file name is.
    pub is_public_ending: fn(&str) -> bool,
}

/// Where text with variables is.
#[derive(Clone, Copy)]
pub enum Asker<'a> {
    Project(&'a Place),
    /// The user's own settings, which are not reported.
    User,
}

pub struct Filled {
    pub text: String,
    /// Variables without a value, other than those that are placeholders now. The text still names them.
    pub lacking: Vec<String>,
}

#[derive(Default)]
pub struct Variables {
    /// The variables that the manifest says are no secrets.
    pub public: BTreeSet<String>,
    /// How the names of clients' token variables start. A project's file can send a value anywhere, so it gets none of those.
    pub withheld: Vec<&'static str>,
    pub hidden: Hidden,
    /// The variables that a project's files ask for and that are not set.
    pub unset: BTreeSet<String>,
    /// Each file, variable and host that has been reported.
    told: BTreeSet<(String, String, Option<String>)>,
    /// Each file that has an address with placeholders, and that address's host and variable.
    in_paths: BTreeSet<(String, String, String)>,
}

/// One use of a variable.
struct Use<'a> {
    name: &'a str,
    value: Value,
    has_fallback: bool,
    /// Where it is in the expanded text.
    span: Range<usize>,
}

/// A URL in expanded text.
struct Address {
    /// Its scheme and host. `None` if those cannot be read.
    origin: Option<Url>,
    whole: Range<usize>,
    /// Where its user and password are.
    user: Range<usize>,
    path: Range<usize>,
    /// Its last part, if that is public. `path` ends before it.
    ending: Range<usize>,
}

fn look_up(name: &str, withheld: &[&str]) -> Value {
    if name.starts_with(OWN) || withheld.iter().any(|start| name.starts_with(start)) {
        return Value::Withheld;
    }
    env::var(name).map_or(Value::Unset, Value::Set)
}

fn expand<'a>(text: &'a str, dialect: &Dialect, withheld: &[&str]) -> (String, Vec<Use<'a>>) {
    let (mut expanded, mut uses, mut rest) = (String::new(), Vec::new(), text);
    while let Some((before, (inside, after))) = rest.split_once("${").and_then(|(a, b)| Some((a, b.split_once('}')?))) {
        expanded.push_str(before);
        let ((name, fallback), start) = ((dialect.split)(inside), expanded.len());
        let value = look_up(name, withheld);
        match (&value, fallback) {
            (Value::Set(value), _) => expanded.push_str(value),
            (_, Some(fallback)) => expanded.push_str(fallback),
            (_, None) => expanded.push_str(&placeholder::written(inside)),
        }
        uses.push(Use { name, value, has_fallback: fallback.is_some(), span: start..expanded.len() });
        rest = after;
    }
    (expanded + rest, uses)
}

fn addresses(text: &str, dialect: &Dialect) -> Vec<Address> {
    let until = |from: usize, ends: &str| {
        let part = text[from..].split(|c: char| c.is_whitespace() || ends.contains(c)).next().unwrap_or_default();
        // A URL may be quoted, or followed by a marker.
        from + part.trim_end_matches(['"', '\'', ';']).len()
    };
    let mut found: Vec<Address> = Vec::new();
    for (colon, _) in text.match_indices("://") {
        let start = text[..colon].trim_end_matches(|c: char| c.is_ascii_alphabetic() || c == '+').len();
        let scheme = text[start..colon].trim_start_matches("git+");
        if scheme == "file" || found.last().is_some_and(|last| last.whole.contains(&colon)) {
            continue;
        }
        let authority = colon + "://".len()..until(colon + "://".len(), "/?#");
        let host =
            text[authority.clone()].rfind('@').map_or(authority.start, |at| authority.start + at + 1)..authority.end;
        let mut path = authority.end..until(authority.end, "?#");
        path.end = path.start + text[path.clone()].trim_end_matches('/').len();
        let last = match text[path.clone()].rsplit_once('@') {
            // What follows is a revision, which the lock must name.
            Some((_, revision)) if text[start..colon].starts_with("git") => revision.len() + 1,
            _ => text[path.clone()]
                .rsplit('/')
                .next()
                .filter(|last| (dialect.is_public_ending)(last))
                .map_or(0, str::len),
        };
        let ending = path.end - last..path.end;
        path.end = ending.start;
        let origin = Url::parse(&format!("{scheme}://{}/", &text[host.clone()])).ok();
        found.push(Address { origin, whole: start..until(colon, ""), user: authority.start..host.start, path, ending });
    }
    found
}

/// What two ranges have in common. An empty `span` counts where it touches `within`.
fn overlap(span: &Range<usize>, within: &Range<usize>) -> Option<Range<usize>> {
    let common = span.start.max(within.start)..span.end.min(within.end);
    (common.start < common.end || (span.is_empty() && common.start == common.end)).then_some(common)
}

impl Variables {
    /// Fills in a line or a setting that may have URLs.
    pub fn fill(&mut self, text: &str, dialect: &Dialect, asker: Asker<'_>) -> Filled {
        let (mut text, uses) = expand(text, dialect, &self.withheld);
        if uses.is_empty() {
            return Filled { text, lacking: Vec::new() };
        }
        let addresses = addresses(&text, dialect);
        let names_package = |one: &&Use| {
            addresses
                .iter()
                .any(|url| !one.span.is_empty() && overlap(&one.span, &url.ending) == Some(one.span.clone()))
        };
        let in_endings: BTreeSet<_> = uses.iter().filter(names_package).map(|one| one.name).collect();
        let (mut placeholders, mut lacking) = (Vec::new(), Vec::new());
        for one in &uses {
            let has_value = matches!(one.value, Value::Set(_));
            let is_secret =
                !self.public.contains(one.name) && !in_endings.contains(one.name) && (has_value || !one.has_fallback);
            let own: Vec<_> = addresses.iter().filter(|url| overlap(&one.span, &url.whole).is_some()).collect();
            let earlier = placeholders.len();
            for address in &own {
                self.tell(one, address.origin.as_ref(), asker);
                if is_secret {
                    placeholders.extend(self.hide(one, address, &text, asker));
                }
            }
            if own.is_empty() {
                self.tell(one, None, asker);
                if let (true, Value::Set(value)) = (is_secret, &one.value) {
                    hidden::keep_secret(value, one.name);
                }
            }
            if !has_value && !one.has_fallback && placeholders.len() == earlier {
                lacking.push(one.name.to_owned());
            }
        }
        for (span, label) in placeholders.into_iter().rev() {
            text.replace_range(span, &placeholder::written(&label));
        }
        for Address { origin, path, ending, .. } in self::addresses(&text, dialect) {
            if let Some(mut url) = origin {
                url.set_path(&text[path.start..ending.end]);
                self.hidden.add_address(&url);
            }
        }
        Filled { text, lacking }
    }

    /// Fills in a token, a user or a password for some address. `None` if a variable that must be set is not.
    pub fn fill_credential(&mut self, text: &str, origin: &Url, dialect: &Dialect, asker: Asker<'_>) -> Option<String> {
        let (text, uses) = expand(text, dialect, &self.withheld);
        for one in &uses {
            self.tell(one, Some(origin), asker);
            if !self.public.contains(one.name) {
                self.add_credential(one, &text[one.span.clone()], origin);
            }
        }
        uses.iter().all(|one| one.has_fallback || matches!(one.value, Value::Set(_))).then_some(text)
    }

    /// An index may put a credential that it was sent in the paths of its files.
    fn add_credential(&mut self, one: &Use<'_>, text: &str, origin: &Url) {
        let value = match one.value {
            Value::Set(_) if text.len() >= SHORTEST_SECRET => Value::Set(text.into()),
            // A lock may have its placeholder, and fetching then names it.
            Value::Unset => Value::Unset,
            Value::Set(_) | Value::Withheld => return,
        };
        self.hidden.add(one.name, &value, &hidden::origin(origin));
    }

    /// Hides what a variable puts in an address, but for its host. Gives the part of the path that needs a placeholder.
    fn hide(
        &mut self,
        one: &Use<'_>,
        address: &Address,
        text: &str,
        asker: Asker<'_>,
    ) -> Option<(Range<usize>, String)> {
        let Some(origin) = &address.origin else {
            if let Value::Set(value) = &one.value {
                hidden::keep_secret(value, one.name);
            }
            return None;
        };
        let mut in_path = None;
        if let Some(span) = overlap(&one.span, &address.path) {
            let part = text[span.clone()].trim_start_matches('/');
            let (start, part) = (span.end - part.len(), part.trim_end_matches('/'));
            let value = if let Value::Set(_) = one.value { Value::Set(part.into()) } else { one.value.clone() };
            // An empty value keeps its place, so that the lock does not depend on it.
            if !part.is_empty() || (one.span.is_empty() && start > address.path.start) {
                in_path = Some((start..start + part.len(), self.hidden.add(one.name, &value, &hidden::origin(origin))));
                if let Asker::Project(place) = asker {
                    self.in_paths.insert((place.file.to_string(), origin.authority().into(), one.name.into()));
                }
            }
        }
        let query = address.ending.end..address.whole.end;
        for span in [&address.user, &query].into_iter().filter_map(|part| overlap(&one.span, part)) {
            for word in text[span].split([':', '@', '?', '&']) {
                self.add_credential(one, word, origin);
            }
        }
        in_path
    }

    /// Says what a project's file asks for, before anything is sent.
    fn tell(&mut self, one: &Use<'_>, origin: Option<&Url>, asker: Asker<'_>) {
        let Asker::Project(place) = asker else { return };
        let host = origin.map(|origin| origin.authority().to_owned());
        if !self.told.insert((place.file.to_string(), one.name.into(), host.clone())) {
            return;
        }
        let purpose = host.map_or("in no host's address".into(), |host| format!("for {host}"));
        let state = match one.value {
            Value::Set(_) => "",
            Value::Unset => "; it is not set",
            Value::Withheld => "; no project's file is given that one",
        };
        if one.value == Value::Unset {
            self.unset.insert(one.name.into());
        }
        console::note(format_args!("{place} asks for the variable {}, {purpose}{state}", one.name));
    }

    /// About addresses that a sandbox's client may ask for, but that the snapshot knows only with placeholders.
    pub fn warnings(&self) -> Vec<String> {
        let in_paths = self.in_paths.iter().map(|(file, host, name)| {
            format!(
                "{file} puts {} in a path on {host}, and the snapshot has that placeholder instead of the value, so a \
                 client in the sandbox that fills it in will miss; leave it unset there, or {PUBLIC_HINT}",
                placeholder::written(name)
            )
        });
        let spelled_out = self.hidden.spelled_out.iter().map(|start| {
            let is_token = placeholder::labels(start).any(|label| label.starts_with(hidden::CONDA_TOKEN));
            format!(
                "an input spells out the secret in {}, which the snapshot does not hold, so a client in the sandbox \
                 that asks for that input's URLs will miss; write the placeholder in the sandbox's copy of it{}",
                placeholder::replace(start, |label| Some(placeholder::written(label))),
                if is_token { String::new() } else { format!(", or {PUBLIC_HINT}") }
            )
        });
        in_paths.chain(spelled_out).collect()
    }
}
