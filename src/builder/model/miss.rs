//! What a client asked for in vain, and the manifest lines that would carry it.

use serde::{Deserialize, Serialize};

use super::PublicUrl;

/// A request that the depot could not answer, as `sealift-depot misses` reports it. Package code chose this text.
#[derive(Clone, Serialize, Deserialize)]
pub struct Miss {
    /// Below the channel.
    pub path: Option<String>,
    /// The original URL, if it was asked for by that.
    pub url: Option<String>,
    /// Unless it was GET or HEAD.
    pub method: Option<String>,
}

/// An addition to a manifest.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remedy {
    /// An item of `[section] packages`.
    Package { section: &'static str, spec: String },
    /// A `[[section]]` with these keys.
    Entry { section: &'static str, fields: Vec<(&'static str, String)> },
}

impl Miss {
    pub fn wanted(&self) -> String {
        self.method.iter().chain(self.url.as_ref().or(self.path.as_ref())).cloned().collect::<Vec<_>>().join(" ")
    }
}

impl Remedy {
    /// A `[[file]]`.
    pub fn file(url: &str) -> Option<Self> {
        Some(Self::Entry { section: "file", fields: vec![("url", url.parse::<PublicUrl>().ok()?.to_string())] })
    }
}
