//! `[[huggingface]]`: which repository, at which revision, and which of its files.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use toml::Spanned;

use crate::builder::model::{Place, PublicUrl};
use crate::builder::project::Project;
use crate::console::{Error, Result};
use crate::format::{limits, text_type};

pub const SECTION: &str = "huggingface";
pub const MAIN: &str = "main";
/// Each folder's listing has all that is below it, so their size grows with the square of this.
const DEEPEST_PATH: usize = 64;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    repo: RepoId,
    revision: Option<Revision>,
    #[serde(default)]
    kind: Kind,
    #[serde(default)]
    include: Vec<Pattern>,
    #[serde(default)]
    exclude: Vec<Pattern>,
    upstream: Option<Spanned<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Model,
    Dataset,
}

/// `OWNER/NAME`, or the bare name that some old repositories still answer to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RepoId(String);

/// A branch, a tag, a commit, or a reference such as `refs/pr/1`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(String);

/// A pattern of file names. As in the Hub's client, `*` crosses slashes, and a final slash means all that is below.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pattern(glob::Pattern);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Repo {
    /// `None` is the Hub itself, by whichever endpoint this machine's client uses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upstream: Option<PublicUrl>,
    pub kind: Kind,
    pub id: RepoId,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Selection {
    pub repo: Repo,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<Revision>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub include: Vec<Pattern>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<Pattern>,
}

/// Reads every `[[huggingface]]`, in the manifest's order.
pub fn read(project: &Project) -> Result<Vec<(Selection, Place)>> {
    let entries: Vec<Spanned<Entry>> = project.manifest.get(SECTION)?.unwrap_or_default();
    entries.into_iter().map(|entry| Entry::read(entry, project)).collect()
}

/// A client has one endpoint: the Hub's, or else that of the first entry.
pub fn main_upstream<'a>(selections: impl Iterator<Item = &'a Selection>) -> Option<&'a PublicUrl> {
    selections.map(|selection| selection.repo.upstream.as_ref()).min_by_key(Option::is_some).flatten()
}

impl Entry {
    fn read(entry: Spanned<Self>, project: &Project) -> Result<(Selection, Place)> {
        let place = project.manifest.place(&entry);
        let Self { repo: id, revision, kind, include, exclude, upstream } = entry.into_inner();
        let upstream = upstream.map(|text| project.url(&text).map(|url| url.below(""))).transpose()?;
        if id.0.starts_with("datasets/") {
            return Err(Error::bad_input(format!("`{id}` is a path on the Hub, not a repository"))
                .hint("leave out `datasets/`, and add `kind = \"dataset\"`")
                .context(place));
        }
        Ok((Selection { repo: Repo { upstream, kind, id }, revision, include, exclude }, place))
    }
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Dataset => "dataset",
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Model => "models",
            Self::Dataset => "datasets",
        }
    }
}

impl Repo {
    pub fn api_path(&self) -> String {
        format!("api/{}/{}", self.kind.plural(), self.id)
    }

    /// What a revision and a file's path follow.
    pub fn files_path(&self) -> String {
        match self.kind {
            Kind::Model => format!("{}/resolve", self.id),
            Kind::Dataset => format!("datasets/{}/resolve", self.id),
        }
    }
}

impl Selection {
    pub fn revision(&self) -> &str {
        self.revision.as_ref().map_or(MAIN, |revision| &revision.0)
    }

    pub fn takes(&self, path: &str) -> bool {
        let any = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches(path));
        (self.include.is_empty() || any(&self.include)) && !any(&self.exclude)
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.repo.id, self.revision())
    }
}

impl FromStr for RepoId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_name = |part: &str| {
            (1..=96).contains(&part.len())
                && part.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b))
                && part.trim_matches(['.', '-']) == part
        };
        let id = text.trim();
        // The entry explains `datasets/OWNER/NAME` better than this could.
        let name = id.strip_prefix("datasets/").unwrap_or(id);
        if name.split('/').count() > 2 || !name.split('/').all(is_name) {
            return Err(format!(
                "`{id}` is not a repository like OWNER/NAME; `revision` and `upstream` are keys of their own"
            ));
        }
        Ok(Self(id.into()))
    }
}

/// Whether text can be part of a URL's path and of a path in the client's cache, and mean the same in both.
pub fn is_plain_path(text: &str) -> bool {
    text.len() <= limits::PATH_BYTES
        && text.split('/').count() <= DEEPEST_PATH
        && !text.contains(char::is_control)
        && !text.split('/').any(|part| matches!(part, "" | "." | ".."))
}

impl FromStr for Revision {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim();
        if !is_plain_path(name) || name.contains(char::is_whitespace) {
            return Err(format!("`{name}` is not a branch, a tag or a commit"));
        }
        let is_commit = name.len() == 40 && name.bytes().all(|b| b.is_ascii_hexdigit());
        Ok(Self(if is_commit { name.to_ascii_lowercase() } else { name.into() }))
    }
}

impl Pattern {
    pub fn matches(&self, path: &str) -> bool {
        self.0.matches(path)
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut plain = text.replace('\\', "/");
        if plain.ends_with('/') {
            plain.push('*');
        }
        // To the client, two stars are no more than one.
        while plain.contains("**") {
            plain = plain.replace("**", "*");
        }
        glob::Pattern::new(&plain).map(Self).map_err(|cause| format!("`{text}` is not a valid pattern: {}", cause.msg))
    }
}

impl fmt::Display for RepoId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

text_type!(RepoId);
text_type!(Revision);
text_type!(Pattern);

#[cfg(test)]
mod tests {
    use super::Pattern;

    #[test]
    fn patterns_match_as_the_clients_do() {
        for (pattern, path, expected) in [
            ("*.json", "a/b/.c.json", true),
            ("onnx/", "onnx/deep/model.onnx", true),
            ("onnx", "onnx/model.onnx", false),
            ("onnx\\*", "onnx/model.onnx", true),
            ("**/*.bin", "a/b.bin", true),
            ("**/*.bin", "b.bin", false),
            ("part-[!0]?.csv", "part-12.csv", true),
            ("*.JSON", "a.json", false),
        ] {
            assert_eq!(pattern.parse::<Pattern>().unwrap().matches(path), expected, "{pattern} on {path}");
        }
    }
}
