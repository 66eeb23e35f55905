//! pixi.lock, conda-lock files and explicit lists, read into one kind of entry.

mod conda_lock;
mod explicit;
mod pixi;

use std::fmt;

use serde::de::DeserializeOwned;
use url::Url;

use super::address::{Address, FileName, Tokens, masked};
use super::channels::Source;
use super::package::{Fields, Record, Row};
use crate::builder::model::{Checksum, GitPin, Place, Purl, PypiPin, is_commit_id};
use crate::builder::project::{InputFile, Secrets};
use crate::builder::toolkit::yaml;
use crate::console::{Error, Result};

pub enum Entry {
    Conda(Box<Row>),
    Pypi(PypiPin),
    Git { kind: &'static str, name: String, version: String, pin: GitPin },
    Uncarried(Omission),
}

/// What is left out of a lock file. It is data and not a sentence, since it is in the fingerprint.
pub enum Omission {
    Local {
        location: String,
    },
    Source {
        name: String,
    },
    /// Everything, since it is locked for none of these.
    All {
        subdirs: Vec<String>,
    },
}

/// Follows the lock file's name.
impl fmt::Display for Omission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local { location } => write!(
                f,
                "names {}, which is local and is not carried; \
                 if it is a package file, name its folder in `folders` of `[conda]`",
                masked(location)
            ),
            Self::Source { name } => write!(
                f,
                "says that `{name}` is built from source, which is not locked whole; \
                 put its build backend in `packages` of `[conda]`"
            ),
            Self::All { subdirs } => write!(f, "has nothing for {}", subdirs.join(" or ")),
        }
    }
}

/// Each entry, after the subdirs that it is locked for. None means any.
pub type Entries = Vec<(Vec<String>, Entry)>;

pub enum Format {
    Explicit,
    Pixi,
    CondaLock,
}

impl Format {
    pub fn of(text: &str) -> Option<Self> {
        let has = |start: &str| text.lines().any(|line| line.starts_with(start));
        if text.lines().any(|line| line.trim().eq_ignore_ascii_case("@EXPLICIT")) {
            Some(Self::Explicit)
        } else if has("environments:") && has("packages:") {
            Some(Self::Pixi)
        } else {
            (has("metadata:") && has("package:")).then_some(Self::CondaLock)
        }
    }
}

pub fn read(file: &InputFile, tokens: &mut Tokens, secrets: &Secrets) -> Result<Entries> {
    let text = file.read()?;
    let reader = &mut Reader { file, tokens, secrets };
    match Format::of(&text) {
        Some(Format::Explicit) => explicit::read(&text, reader),
        Some(Format::Pixi) => pixi::read(&text, reader),
        Some(Format::CondaLock) => conda_lock::read(&text, reader),
        None => Err(file.error(None, "it is not a whole pixi.lock, conda-lock file or list with `@EXPLICIT`").hint(
            "write one with `pixi lock`, `conda-lock` or `conda list --explicit --sha256`, or put loose specs in \
             `packages` of `[conda]`",
        )),
    }
}

pub fn pins(file: &InputFile, secrets: &Secrets) -> Result<Vec<Purl>> {
    let entries = read(file, &mut Tokens::default(), secrets)?;
    let purls = entries.into_iter().filter_map(|(_, entry)| match entry {
        Entry::Conda(row) => {
            let Address { channel, subdir, file } = row.address;
            Some(FileName::parse(&file).and_then(|file| file.purl(&Source::Url(channel).usual_name(), &subdir)))
        }
        Entry::Pypi(pin) => Some(Purl::new("pypi", &pin.name, &pin.version, &[])),
        Entry::Git { kind, name, version, pin } => {
            Some(Purl::new(kind, &name, &version, &[("vcs_url", &pin.vcs_url())]))
        }
        Entry::Uncarried(_) => None,
    });
    purls.collect()
}

struct Reader<'a> {
    file: &'a InputFile,
    tokens: &'a mut Tokens,
    secrets: &'a Secrets,
}

fn is_remote(location: &str) -> bool {
    location.contains("://") && !location.starts_with("file:")
}

impl Reader<'_> {
    fn yaml<T: DeserializeOwned>(&self, text: &str) -> Result<T> {
        yaml::document(self.file, text).map_err(|error| error.hint("have the file's own tool write it again"))
    }

    fn check_version(&self, text: &str, known: std::ops::RangeInclusive<u64>) -> Result<()> {
        let stated = text.lines().find_map(|line| line.strip_prefix("version:")?.split('#').next());
        let Some(found) = stated.and_then(|number| number.trim().trim_matches(['"', '\'']).parse().ok()) else {
            return Ok(());
        };
        if known.contains(&found) {
            return Ok(());
        }
        let hint =
            if found > *known.end() { "install a newer version of sealift" } else { "lock again with a newer tool" };
        let problem = format!("it has version {found}, but this program reads {} to {}", known.start(), known.end());
        Err(self.file.error(None, problem).hint(hint))
    }

    /// `fields` are what the lock knows of its record, digests included.
    fn conda(&mut self, location: &str, fields: Fields, place: Place) -> Result<Entry> {
        if !is_remote(location) {
            return Ok(Entry::Uncarried(Omission::Local { location: location.into() }));
        }
        for (key, length) in [("sha256", 64), ("md5", 32)] {
            let digits = fields.get(key).and_then(|value| value.as_str());
            if digits.is_some_and(|it| it.len() != length || !it.bytes().all(|b| b.is_ascii_hexdigit())) {
                return Err(Error::bad_input(format!("its {key} is not {length} hexadecimal digits")).context(place));
            }
        }
        let url = self.tokens.admit(location, self.secrets).map_err(|error| error.context(&place))?;
        let address = Address::of(&url).map_err(|error| error.context(&place))?;
        Ok(Entry::Conda(Box::new(Row { address, url, record: Record::Patch(fields), place, solved: false, why: None })))
    }

    /// A Python package. `None` for a local one, which travels with its project.
    fn pypi(
        &self,
        name: &str,
        version: &str,
        location: &str,
        sha256: Option<&str>,
        place: Place,
    ) -> Result<Option<Entry>> {
        let (name, version) = (name.to_owned(), version.to_owned());
        let location = location.strip_prefix("direct+").unwrap_or(location);
        if location.starts_with("git+") {
            return Ok(Some(Entry::Git { kind: "pypi", name, version, pin: git(location, place)? }));
        }
        if !is_remote(location) {
            return Ok(None);
        }
        let digits = sha256.or(location.split_once("#sha256=").and_then(|(_, rest)| rest.split('&').next()));
        let checksum = digits.map(|digits| {
            Checksum::from_hex("sha256", digits)
                .ok_or_else(|| Error::bad_input("its sha256 is not 64 hexadecimal digits").context(&place))
        });
        // Some indexes sort projects by their first letter, as in `/t/tqdm/`.
        let is_token =
            |folder: &str| !folder.replace(['_', '.'], "-").eq_ignore_ascii_case(&name.replace(['_', '.'], "-"));
        let url = self.secrets.admit_with_conda_token(location, is_token).map_err(|error| error.context(&place))?;
        Ok(Some(Entry::Pypi(PypiPin { name, version, url, checksum: checksum.transpose()?, place })))
    }
}

/// `git+URL?rev=REF#COMMIT` as pixi writes it, or `git+URL@REF` as pip does.
fn git(location: &str, place: Place) -> Result<GitPin> {
    let mut url =
        Url::parse(location).map_err(|cause| Error::bad_input(format!("not a URL: {cause}")).context(&place))?;
    let is_commit = |text: &String| is_commit_id(text);
    let named = url.query_pairs().find(|(key, _)| ["rev", "tag", "branch"].contains(&key.as_ref()));
    let mut reference = named.map(|(_, value)| value.into_owned());
    if let Some((path, after)) = url.path().to_owned().rsplit_once('@') {
        reference = Some(after.into());
        url.set_path(path);
    }
    let commit = url.fragment().map(String::from).filter(is_commit).or(reference.clone().filter(is_commit));
    Ok(GitPin::new(url.as_str(), reference, commit, place))
}

/// Leaves out what a lock does not state.
fn known(record: serde_json::Value) -> Fields {
    let serde_json::Value::Object(fields) = record else { return Fields::new() };
    fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
}
