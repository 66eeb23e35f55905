//! Registries, as Cargo.lock names them.

use serde::{Deserialize, Serialize};
use tame_index::{CRATES_IO_HTTP_INDEX, CRATES_IO_INDEX};
use url::Url;

use crate::builder::model::PublicUrl;
use crate::builder::project::Secrets;
use crate::console::{Error, Result};
use crate::format::Digest;

/// `None` is cargo's default. Another is its index's URL as cargo's settings spell it:
/// `sparse+URL`, or a git repository's URL.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Registry(Option<String>);

impl Registry {
    /// A credential in the URL is left out of the registry's name.
    pub fn from_source(source: &str, secrets: Option<&Secrets>) -> Result<Self> {
        let source = source.trim();
        let source = source.strip_prefix("registry+").unwrap_or(source);
        if [CRATES_IO_INDEX, CRATES_IO_HTTP_INDEX].contains(&source) {
            return Ok(Self(None));
        }
        let (kind, address) = source.strip_prefix("sparse+").map_or(("", source), |address| ("sparse+", address));
        let mut url = Url::parse(address)
            .map_err(|cause| Error::bad_input(format!("a registry's address is not a URL: {cause}")))?;
        if let Ok(public) = PublicUrl::of(&url) {
            if let Some(secrets) = secrets {
                secrets.admit(address)?;
            }
            url = public.as_url().clone();
        } else if url.password().is_some() {
            url.set_password(None).map_err(|()| Error::bad_input("a registry's address has a password but no host"))?;
        }
        Ok(Self(Some(format!("{kind}{url}"))))
    }

    /// In a manifest, a plain http URL means a sparse index, and one that ends in `.git` a repository.
    pub fn sparse_unless_stated(self) -> Self {
        Self(
            self.0.map(
                |url| if url.starts_with("http") && !url.ends_with(".git") { format!("sparse+{url}") } else { url },
            ),
        )
    }

    pub fn is_default(&self) -> bool {
        self.0.is_none()
    }

    pub fn url(&self) -> Option<&str> {
        self.0.as_deref()
    }

    /// The index's URL, with its final slash. `None` for an index in git.
    pub fn sparse_url(&self) -> Option<PublicUrl> {
        let url: PublicUrl = self.url().unwrap_or(CRATES_IO_HTTP_INDEX).strip_prefix("sparse+")?.parse().ok()?;
        Some(url.below(""))
    }

    /// Tells registries apart in paths and in cargo's settings.
    pub fn label(&self) -> Option<String> {
        let url = self.url()?;
        let host = url.split(['/', '@']).filter(|part| !part.is_empty()).nth(1).unwrap_or_default();
        let host: String = host.chars().take(40).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
        Some(format!("{host}-{}", Digest::of(url.as_bytes()).short()))
    }

    /// Where it is served.
    pub fn prefix(&self) -> String {
        self.label().map_or_else(|| "cargo/".into(), |label| format!("cargo/registries/{label}/"))
    }
}

/// Where an index keeps a crate's file.
pub fn index_path(name: &str) -> String {
    let name = name.to_ascii_lowercase();
    format!("{}/{name}", index_folder(&name))
}

pub fn index_folder(name: &str) -> String {
    let part = |range| name.get(range).unwrap_or_default();
    match name.len() {
        length @ ..=2 => length.to_string(),
        3 => format!("3/{}", part(0..1)),
        _ => format!("{}/{}", part(0..2), part(2..4)),
    }
}

/// Names become parts of paths and URLs.
pub fn is_crate_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_')
}
