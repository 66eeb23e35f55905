//! One package file, and what its channel's index says about it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::address::Address;
use super::channels::Source;
use crate::builder::model::{Artifact, Place, PublicUrl};
use crate::format::{Digest, Time};

pub type Pin = (Artifact, Package);
pub type Fields = BTreeMap<String, Value>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Package {
    pub channel: Source,
    pub subdir: String,
    pub record: Record,
    /// Whether loose specs brought it in.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub solved: bool,
    /// The path of a local file, from the manifest's folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

/// Channels correct a package's dependencies in their index, so the package's own word counts least.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Record {
    /// All of it.
    Whole(Fields),
    /// What a lock file knows, to be laid over the package's `info/index.json`.
    Patch(Fields),
}

impl Record {
    pub fn fields(&self) -> &Fields {
        let (Self::Whole(fields) | Self::Patch(fields)) = self;
        fields
    }

    /// Higher for one that knows more.
    pub fn worth(&self) -> (bool, usize) {
        (matches!(self, Self::Whole(_)), self.fields().len())
    }

    pub fn text(&self, field: &str) -> Option<&str> {
        self.fields().get(field)?.as_str()
    }

    pub fn sha256(&self) -> Option<Digest> {
        self.text("sha256")?.to_ascii_lowercase().parse().ok()
    }

    pub fn size(&self) -> Option<u64> {
        self.fields().get("size")?.as_u64()
    }

    /// When it was built, which is the only date that an index has.
    pub fn built(&self) -> Option<Time> {
        time(self.fields().get("timestamp")?)
    }
}

/// Old records count in seconds, and newer ones in milliseconds.
pub fn time(timestamp: &Value) -> Option<Time> {
    const LAST_SECOND_OF_9999: u64 = 253_402_300_799;

    let count = timestamp.as_u64().filter(|count| *count > 0)?;
    Some(Time::from_unix(if count > LAST_SECOND_OF_9999 { count / 1000 } else { count }))
}

/// A package that a lock file or the solver asks for. Its record holds its digests, where they are known.
#[derive(Clone)]
pub struct Row {
    pub address: Address,
    /// Differs from the address where a channel keeps its files elsewhere.
    pub url: PublicUrl,
    pub record: Record,
    pub place: Place,
    pub solved: bool,
    pub why: Option<String>,
}
