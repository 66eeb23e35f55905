//! Secrets in the paths of URLs. Everywhere but in the request itself, each is a placeholder such as `${TOKEN}`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use crate::builder::model::placeholder;
use crate::console::{self, Error, Result, replace_encoded};

/// Shorter text is too likely to be in a URL or a message by chance.
pub const SHORTEST_SECRET: usize = 6;
/// The label of a conda token in a URL that is not a conda package's.
pub const CONDA_TOKEN: &str = "conda-token";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const PACKAGE_ENDINGS: [&str; 6] = [".whl", ".tar.gz", ".tgz", ".zip", ".tar.bz2", ".conda"];

#[derive(Clone, PartialEq, Eq)]
pub enum Value {
    Set(String),
    Unset,
    /// A credential for something else. Its placeholder is sent as it is.
    Withheld,
}

struct Secret {
    value: Value,
    /// The origins that it may be sent to.
    origins: BTreeSet<String>,
}

#[derive(Default)]
pub struct Hidden {
    by_label: BTreeMap<String, Secret>,
    /// How addresses with a secret really start, and how they start with placeholders. Both end in a slash.
    starts: BTreeMap<String, String>,
    /// Whether any address has a placeholder, with a value or not.
    pub has_addresses: bool,
    /// The starts, with placeholders, that some input has with the secret itself.
    pub spelled_out: BTreeSet<String>,
}

/// `SCHEME://HOST[:PORT]`, for git's URLs too.
pub fn origin(url: &Url) -> String {
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    format!("{}://{}{port}", url.scheme(), url.host_str().unwrap_or_default())
}

/// Whether text is unlike a word, and so can be taken for the secret wherever it is.
fn is_distinctive(text: &str) -> bool {
    text.len() > 10 || (text.len() >= SHORTEST_SECRET && !text.bytes().all(|b| b.is_ascii_alphabetic()))
}

/// Keeps a value out of messages.
pub fn keep_secret(value: &str, label: &str) {
    let shown = placeholder::written(label);
    if is_distinctive(value) {
        console::keep_secret(value, &shown);
    } else if !value.is_empty() {
        console::keep_secret(&format!("/{value}/"), &format!("/{shown}/"));
    }
}

/// `NAME` for the labels `NAME`, `NAME.2` and `NAME.encoded`.
fn variable_of(label: &str) -> &str {
    label.split('.').next().unwrap_or(label)
}

impl Hidden {
    /// Lets a value be sent to an origin, and gives its label.
    pub fn add(&mut self, name: &str, value: &Value, origin: &str) -> String {
        let mut label = name.replace(|c| c == '.' || !placeholder::is_in_label(c), "_");
        while self.by_label.get(&label).is_some_and(|known| known.value != *value) {
            label.push('_');
        }
        let mut forms = vec![(label.clone(), value.clone())];
        if let Value::Set(text) = value {
            // An index may repeat a value in another encoding, or only one folder of it.
            let encoded = ("encoded".to_owned(), utf8_percent_encode(text, RESERVED).to_string());
            let folders = (1..).zip(text.split('/')).map(|(number, folder)| (number.to_string(), folder.to_owned()));
            keep_secret(text, &label);
            for (suffix, form) in folders.chain([encoded]) {
                if form != *text && form.len() >= SHORTEST_SECRET {
                    keep_secret(&form, &label);
                    forms.push((format!("{label}.{suffix}"), Value::Set(form)));
                }
            }
        }
        for (label, value) in forms {
            let secret = self.by_label.entry(label).or_insert(Secret { value, origins: BTreeSet::new() });
            secret.origins.insert(origin.into());
        }
        label
    }

    /// Notes an address with placeholders, so that it is known where an input spells it out.
    pub fn add_address(&mut self, url: &Url) {
        self.has_addresses |= placeholder::labels(url.path()).next().is_some();
        let mut start = url.clone();
        let mut path = String::new();
        for segment in url.path().split('/') {
            path.extend([segment, "/"]);
            start.set_path(&path);
            let Ok(real) = self.reveal(&start) else { return };
            if placeholder::labels(segment).next().is_some() && real != start && !real.path().ends_with("//") {
                let [real, start] = [&real, &start].map(|url| format!("{}{}", origin(url), url.path()));
                self.starts.entry(real).or_insert(start);
            }
        }
    }

    /// Lets the placeholders of an address be filled in, wherever it leads.
    pub fn allow(&mut self, url: &Url) {
        for label in placeholder::labels(url.path()) {
            if let Some(secret) = self.by_label.get_mut(label) {
                secret.origins.insert(origin(url));
            }
        }
    }

    /// Spoils placeholders that are not ours, or any index or package could have a secret sent to a host of its choice.
    pub fn disarm(&self, url: &mut Url) {
        let is_ours = |label: &str| self.by_label.get(label).is_some_and(|known| known.origins.contains(&origin(url)));
        let path = placeholder::replace(url.path(), |label| (!is_ours(label)).then(|| format!("%24%7B{label}%7D")));
        url.set_path(&path);
    }

    /// For an address in an input. It has a secret if it starts like one that a variable was put in.
    pub fn conceal_start(&mut self, url: &mut Url) {
        let (origin, folder) = (origin(url), format!("{}{}/", origin(url), url.path()));
        // Of the starts that fit, the longest sorts last.
        for (real, start) in self.starts.iter().rev() {
            let concealed = replace_encoded(&folder, real, start);
            if concealed != folder && concealed.starts_with(start) {
                url.set_path(&concealed[origin.len()..concealed.len() - 1]);
                self.spelled_out.insert(start.clone());
                return;
            }
        }
    }

    /// For an address in an upstream's answer. It may have, anywhere in its path, what one of `asked` was sent.
    pub fn conceal_echoes(&mut self, url: &mut Url, asked: &[String]) {
        let mut sent = Vec::new();
        for (label, Secret { value, origins }) in &self.by_label {
            if let (Value::Set(value), true) = (value, asked.iter().any(|origin| origins.contains(origin))) {
                sent.extend((!value.is_empty()).then(|| (value.as_str(), placeholder::encoded(label))));
            }
        }
        if sent.is_empty() {
            return;
        }
        sent.sort_by_key(|(value, _)| Reverse(value.len()));
        // A package's own file name says what it is, and must stay.
        let (mut path, file) = match url.path().rsplit_once('/') {
            Some((folder, file)) if PACKAGE_ENDINGS.iter().any(|end| file.ends_with(end)) => {
                (format!("{folder}/"), Some(file.to_owned()))
            }
            _ => (format!("{}/", url.path()), None),
        };
        // Exact spellings go first, so that revealing gives the very same address.
        for replace in [|text: &str, from: &str, to: &str| text.replace(from, to), replace_encoded] {
            for (value, shown) in &sent {
                path = if is_distinctive(value) {
                    replace(&path, value, shown)
                } else {
                    replace(&path, &format!("/{value}/"), &format!("/{shown}/"))
                };
            }
        }
        match file {
            Some(file) => path.push_str(&file),
            None => drop(path.pop()),
        }
        url.set_path(&path);
        self.allow(url);
    }

    /// Hides the `TOKEN` of each `/t/TOKEN/` that `is_token` accepts.
    pub fn conceal_conda_tokens(&mut self, url: &mut Url, is_token: impl Fn(&str) -> bool) {
        if !url.path().contains("/t/") {
            return;
        }
        let mut segments: Vec<String> = url.path().split('/').map(Into::into).collect();
        for at in 1..segments.len() - 1 {
            let segment = &segments[at];
            if segments[at - 1] == "t"
                && !segment.is_empty()
                && placeholder::labels(segment).next().is_none()
                && is_token(segment)
            {
                segments[at] = placeholder::encoded(&self.add(CONDA_TOKEN, &Value::Set(segment.clone()), &origin(url)));
                self.spelled_out.insert(format!("{}{}/", origin(url), segments[..=at].join("/")));
            }
        }
        url.set_path(&segments.join("/"));
        self.add_address(url);
    }

    /// The address to ask. Text that only looks like a placeholder stays as it is.
    pub fn reveal(&self, url: &Url) -> Result<Url> {
        let mut values = BTreeMap::new();
        for label in placeholder::labels(url.path()) {
            let Some(secret) = self.by_label.get(label).or(self.by_label.get(variable_of(label))) else { continue };
            match &secret.value {
                Value::Unset => {
                    let name = variable_of(label);
                    return Err(Error::failed(format!(
                        "its address on {} needs the variable {name}, which is not set",
                        url.authority()
                    ))
                    .hint(format_args!("set {name}, and run the same command again")));
                }
                Value::Set(value) if self.by_label.contains_key(label) && secret.origins.contains(&origin(url)) => {
                    values.insert(label, value.clone());
                }
                Value::Set(_) | Value::Withheld => {}
            }
        }
        let mut real = url.clone();
        if !values.is_empty() {
            real.set_path(&placeholder::replace(url.path(), |label| values.get(label).cloned()));
        }
        Ok(real)
    }

    /// Text with the values in place of its placeholders, as version 0.1.0 had it.
    pub fn fill_in(&self, text: &str) -> String {
        placeholder::replace(text, |label| match &self.by_label.get(label)?.value {
            Value::Set(value) => Some(value.clone()),
            Value::Unset | Value::Withheld => Some(placeholder::encoded(label)),
        })
    }

    /// Whether text has an address with its secret in it.
    pub fn is_spelled_out_in(&self, text: &str) -> bool {
        self.starts.keys().any(|real| replace_encoded(text, real, "") != text)
    }

    /// Takes the secrets out of a line of a lock that version 0.1.0 wrote.
    pub fn conceal_line(&self, line: &str) -> String {
        let mut line = line.to_owned();
        for (real, start) in self.starts.iter().rev() {
            // A repository's purl has no scheme.
            let [real, start] = [real, start].map(|url| url.split_once("://").unwrap_or_default().1);
            line =
                replace_encoded(&line, real, &placeholder::replace(start, |label| Some(placeholder::written(label))));
        }
        for (label, secret) in &self.by_label {
            if let Value::Set(value) = &secret.value
                && is_distinctive(value)
            {
                line = replace_encoded(&line, &format!("/{value}/"), &format!("/{}/", placeholder::written(label)));
            }
        }
        line
    }
}
