//! The settings and the cache of this machine's own Hub client.

use std::collections::BTreeMap;
use std::env;
use std::fmt::Display;
use std::path::PathBuf;

use serde::Deserialize;

use super::api::{Commit, Lfs, Listed};
use super::entry::{Repo, Selection};
use super::git::ObjectId;
use crate::builder::model::PublicUrl;
use crate::builder::project::{InputFile, Secrets};
use crate::console::{self, Error, Result};

pub const THE_HUB: &str = "https://huggingface.co/";

pub struct Client {
    endpoint: PublicUrl,
    cache: PathBuf,
}

/// `trees/COMMIT.json`.
#[derive(Deserialize)]
struct CachedTree {
    files: BTreeMap<String, CachedFile>,
}

#[derive(Deserialize)]
struct CachedFile {
    size: u64,
    blob_id: ObjectId,
    lfs_sha256: Option<String>,
}

fn variable(names: &[&str]) -> Option<String> {
    names.iter().filter_map(|name| env::var(name).ok()).find(|value| !value.trim().is_empty())
}

fn path_variable(names: &[&str]) -> Option<PathBuf> {
    let value = variable(names)?;
    value.strip_prefix("~/").map_or_else(|| Some(PathBuf::from(&value)), |rest| Some(env::home_dir()?.join(rest)))
}

impl Client {
    /// The client's token is for the client's endpoint alone: a manifest cannot send it elsewhere.
    pub fn from_environment(secrets: &Secrets) -> Result<Self> {
        let endpoint = variable(&["HF_ENDPOINT"]).unwrap_or_else(|| THE_HUB.into());
        let endpoint = secrets.admit(&endpoint).map_err(|error| error.context("HF_ENDPOINT"))?.below("");
        let home = path_variable(&["HF_HOME"]).unwrap_or_else(|| {
            let default = || env::home_dir().unwrap_or_default().join(".cache");
            path_variable(&["XDG_CACHE_HOME"]).unwrap_or_else(default).join("huggingface")
        });
        let mut token = variable(&["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"]);
        let token_file = path_variable(&["HF_TOKEN_PATH"]).unwrap_or_else(|| home.join("token"));
        if token.is_none() && token_file.exists() {
            match InputFile::named(&token_file).read() {
                Ok(text) => token = Some(text),
                Err(error) => console::warn(format_args!("{error}; its token is not used")),
            }
        }
        if let Some(token) = token.filter(|token| !token.trim().is_empty()) {
            secrets.authorize(&endpoint, format!("Bearer {}", token.trim()), "the Hub client's token");
        }
        let cache = path_variable(&["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"]).unwrap_or_else(|| home.join("hub"));
        Ok(Self { endpoint, cache })
    }

    pub fn endpoint<'a>(&'a self, repo: &'a Repo) -> &'a PublicUrl {
        repo.upstream.as_ref().unwrap_or(&self.endpoint)
    }

    pub fn file_url(&self, repo: &Repo, commit: &ObjectId, path: &str) -> PublicUrl {
        self.endpoint(repo).below(&format!("{}/{commit}/{path}", repo.files_path()))
    }

    fn folder(&self, repo: &Repo) -> PathBuf {
        self.cache.join(format!("{}--{}", repo.kind.plural(), repo.id.to_string().replace('/', "--")))
    }

    /// Where a file may be: under its commit, or under its digest if it came with another commit.
    pub fn cached_file(&self, repo: &Repo, commit: &ObjectId, path: &str, digest: &str) -> Vec<PathBuf> {
        let folder = self.folder(repo);
        vec![folder.join("snapshots").join(commit.as_str()).join(path), folder.join("blobs").join(digest)]
    }

    fn read_cached<T, E: Display>(&self, repo: &Repo, relative: &str, parse: fn(&str) -> Result<T, E>) -> Result<T> {
        let path = self.folder(repo).join(relative);
        if !path.exists() {
            return Err(Error::failed(format!(
                "`--offline` forbids asking the Hub, and there is no {}",
                path.display()
            ))
            .hint("run this without `--offline`, or first fill the cache with `hf download` (version 2)"));
        }
        parse(InputFile::named(&path).read()?.trim()).map_err(|cause| {
            Error::failed(format!("{} is damaged: {cause}", path.display())).hint("run this without `--offline`")
        })
    }

    /// What a revision meant when the client last asked.
    pub fn cached_commit(&self, selection: &Selection) -> Result<Commit> {
        let id = match selection.revision().parse() {
            Ok(id) => id,
            Err(_) => self.read_cached(&selection.repo, &format!("refs/{}", selection.revision()), str::parse)?,
        };
        Ok(Commit::bare(id, selection.repo.id.clone()))
    }

    /// Every file of a commit, whether or not the client fetched it.
    pub fn cached_files(&self, repo: &Repo, commit: &ObjectId) -> Result<Vec<Listed>> {
        let CachedTree { files } =
            self.read_cached(repo, &format!("trees/{commit}.json"), |text| serde_json::from_str(text))?;
        let listed = files.into_iter().map(|(path, CachedFile { size, blob_id, lfs_sha256 })| Listed {
            path,
            size,
            oid: blob_id,
            lfs: lfs_sha256.map(|oid| Lfs { oid }),
        });
        Ok(listed.collect())
    }
}
