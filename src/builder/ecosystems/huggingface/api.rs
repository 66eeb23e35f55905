//! Asks a hub what a revision means, and which files a commit has.

use std::collections::HashSet;

use reqwest::header::{HeaderMap, LINK};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::entry::{Repo, RepoId};
use super::git::ObjectId;
use crate::builder::fetch::{Answer, Fetcher, Request};
use crate::builder::model::PublicUrl;
use crate::builder::model::time::from_rfc3339;
use crate::builder::toolkit::{license, parsing};
use crate::console::{Error, Result};
use crate::format::Time;

pub const ACCESS_HINT: &str = "a private or gated repository needs a token that may read it (`hf auth login`, or \
                               HF_TOKEN), and a gated one also that its terms are accepted on its web page";
const NAME_HINT: &str = "check `repo` and `revision`, and that a data set has `kind = \"dataset\"`";
/// The Hub lists a thousand files on each.
const MOST_PARTS: usize = 5000;
const ANSWER_BYTES: u64 = 64 << 20;

/// What a hub says of one commit.
#[derive(Clone, Serialize, Deserialize)]
pub struct Commit {
    pub id: ObjectId,
    /// The hub's own name for the repository, which may have moved.
    pub repo: RepoId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub license: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pipeline: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub library: Option<String>,
}

#[derive(Deserialize)]
pub struct Listed {
    pub path: String,
    pub size: u64,
    /// For a large file, this names only the pointer that git holds.
    pub oid: ObjectId,
    pub lfs: Option<Lfs>,
}

#[derive(Deserialize)]
pub struct Lfs {
    /// The SHA-256 of the content, unless the hub withholds it.
    pub oid: String,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Row {
    File(Listed),
    /// A folder, or what the Hub calls `unknown`, such as a submodule.
    #[serde(other)]
    Other,
}

pub struct Api<'a> {
    pub endpoint: &'a PublicUrl,
    pub repo: &'a Repo,
    pub fetcher: &'a Fetcher<'a>,
}

impl Commit {
    pub fn bare(id: ObjectId, repo: RepoId) -> Self {
        Self { id, repo, time: None, license: None, tags: Vec::new(), pipeline: None, library: None }
    }
}

fn time(value: &Value) -> Option<Time> {
    from_rfc3339(value.as_str()?)
}

fn next_link(headers: &HeaderMap) -> Option<&str> {
    let links = headers.get_all(LINK).iter().filter_map(|value| value.to_str().ok()).flat_map(|value| value.split('<'));
    let mut links = links.filter_map(|link| link.split_once('>'));
    links.find(|(_, about)| about.replace(['"', ' '], "").contains(";rel=next")).map(|(target, _)| target)
}

impl Api<'_> {
    /// A revision is one part of the path, even if it has slashes.
    pub fn url(&self, what: &str, revision: &str) -> Url {
        let mut url = self.endpoint.below(&self.repo.api_path()).as_url().clone();
        if let Ok(mut parts) = url.path_segments_mut() {
            parts.extend([what, revision]);
        }
        url
    }

    fn get<T: DeserializeOwned>(&self, url: &Url) -> Result<(T, Answer)> {
        // To a caller without a token, the Hub answers 401 for a repository that does not exist, too.
        let answer = self.fetcher.document(Request::from(url.clone()).up_to(ANSWER_BYTES)).and_then(|answer| {
            answer.ok_or_else(|| Error::failed(format!("{} has no such repository or revision", self.endpoint)))
        });
        let answer =
            answer.map_err(|error| if error.is_passing() { error } else { error.hint(NAME_HINT).hint(ACCESS_HINT) })?;
        let read = parsing::INDEX.parse(&answer.body, || serde_json::from_slice(&answer.body));
        let read = read.map_err(|cause| self.unreadable(cause))?.map_err(|cause| self.unreadable(cause))?;
        Ok((read, answer))
    }

    fn unreadable(&self, cause: impl std::fmt::Display) -> Error {
        Error::failed(format!("{} does not answer as a hub does: {cause}", self.endpoint))
            .hint("check `upstream` and HF_ENDPOINT")
    }

    /// A long listing comes in parts. Shows each to `is_enough`, until that says so or the parts end.
    fn each_part<T: DeserializeOwned>(&self, first: Url, mut is_enough: impl FnMut(Vec<T>) -> bool) -> Result<()> {
        let (mut url, mut seen) = (first, HashSet::new());
        while seen.len() < MOST_PARTS && !seen.contains(&url) {
            seen.insert(url.clone());
            let (rows, answer) = self.get(&url)?;
            if is_enough(rows) {
                return Ok(());
            }
            let Some(link) = next_link(&answer.headers) else { return Ok(()) };
            let next = answer.url.join(link).map_err(|cause| self.unreadable(cause))?;
            // A mirror may pass on the Hub's own links, of which only the cursor matters.
            if next.origin() == answer.url.origin() { url = next } else { url.set_query(next.query()) }
        }
        Err(self
            .unreadable(format_args!("the parts of its listing go round in a circle, or are more than {MOST_PARTS}")))
    }

    pub fn commit(&self, revision: &str) -> Result<Commit> {
        let (info, _): (Value, _) = self.get(&self.url("revision", revision))?;
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let id: ObjectId = text(&info["sha"]).unwrap_or_default().parse().map_err(|cause| self.unreadable(cause))?;
        if revision.parse().is_ok_and(|asked: ObjectId| asked != id) {
            return Err(Error::refused(format!("{} answers for this commit with another, {id}", self.endpoint))
                .hint("the hub, or something on the way to it, changes answers; find out why before you go on"));
        }
        let tags: Vec<_> = info["tags"].as_array().into_iter().flatten().filter_map(text).collect();
        let tagged = || tags.iter().find_map(|tag| tag.strip_prefix("license:")).map(str::to_owned);
        Ok(Commit {
            id,
            repo: text(&info["id"]).and_then(|id| id.parse().ok()).unwrap_or_else(|| self.repo.id.clone()),
            time: time(&info["lastModified"]),
            license: text(&info["cardData"]["license"]).or_else(tagged).as_deref().and_then(license::named),
            pipeline: text(&info["pipeline_tag"]),
            library: text(&info["library_name"]),
            tags,
        })
    }

    /// The newest commit from before a time in the history of another.
    pub fn commit_before(&self, head: &ObjectId, cut_off: Time) -> Result<Option<Commit>> {
        let mut found = None;
        self.each_part(self.url("commits", head.as_str()), |rows: Vec<Value>| {
            found = rows.into_iter().find(|row| time(&row["date"]).is_some_and(|time| time < cut_off));
            found.is_some()
        })?;
        let Some(row) = found else { return Ok(None) };
        let id: ObjectId = row["id"].as_str().unwrap_or_default().parse().map_err(|cause| self.unreadable(cause))?;
        Ok(Some(Commit { time: time(&row["date"]), ..self.commit(id.as_str())? }))
    }

    pub fn files(&self, commit: &ObjectId) -> Result<Vec<Listed>> {
        let mut url = self.url("tree", commit.as_str());
        url.set_query(Some("recursive=true&expand=false"));
        let mut files = Vec::new();
        self.each_part(url, |rows| {
            files.extend(rows.into_iter().filter_map(|row| if let Row::File(file) = row { Some(file) } else { None }));
            false
        })?;
        Ok(files)
    }
}
