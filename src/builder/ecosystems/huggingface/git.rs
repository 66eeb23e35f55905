//! Git's names for commits and files, which is how the Hub names them.

use std::fmt;
use std::io::{self, Read};
use std::str::FromStr;

use crate::builder::model::digest_of;
use crate::format::{hex, text_type};

/// A git object's id in lower-case hexadecimal: SHA-1, or SHA-256 in a repository of the newer kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectId(String);

impl ObjectId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this is the id of a file with this size and content.
    pub fn names(&self, size: u64, content: impl Read) -> io::Result<bool> {
        let header = format!("blob {size}\0");
        let object = header.as_bytes().chain(content.take(size.saturating_add(1)));
        Ok(self.0
            == if self.0.len() == 40 {
                hex(&digest_of::<sha1::Sha1>(object)?)
            } else {
                hex(&digest_of::<sha2::Sha256>(object)?)
            })
    }
}

impl FromStr for ObjectId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_id = matches!(text.len(), 40 | 64) && text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
        is_id.then(|| Self(text.into())).ok_or_else(|| format!("`{text}` is not a git object id"))
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

text_type!(ObjectId);
