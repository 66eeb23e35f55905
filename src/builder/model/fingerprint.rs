//! The text whose digest tells whether an ecosystem's part of `sealift.lock` is stale.
//!
//! Users' locks hold digests of this text, so it is a format: every key and its place is written out by hand, and none
//! may change. It is JSON without spaces. A new key is added with [`Object::and_if`], so that a project that does not use
//! it keeps its fingerprint.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use super::{Checksum, GitPin, Place, Platform, PublicUrl, Purl};
use crate::format::{BlobRef, Digest, Time};

/// Something that resolving depends on. An implementation takes its struct apart without `..`, so that whoever adds a
/// field has to decide whether it belongs here.
pub trait Fingerprint {
    fn fingerprint(&self) -> Json;
}

/// JSON whose keys stay in the order in which they were written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Json(String);

impl Json {
    pub fn text(text: impl Display) -> Self {
        Self(serde_json::Value::from(text.to_string()).to_string())
    }

    pub fn list(items: impl IntoIterator<Item: Fingerprint>) -> Self {
        let items: Vec<_> = items.into_iter().map(|item| item.fingerprint().0).collect();
        Self(format!("[{}]", items.join(",")))
    }

    /// An object with no key yet.
    pub fn object() -> Object {
        Object(Vec::new())
    }

    /// One case of several, with what it holds.
    pub fn case(name: &str, value: impl Fingerprint) -> Self {
        Self::object().and(name, value).end()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

pub struct Object(Vec<String>);

impl Object {
    pub fn and(mut self, key: &str, value: impl Fingerprint) -> Self {
        self.0.push(format!("{}:{}", Json::text(key).0, value.fingerprint().0));
        self
    }

    pub fn and_if(self, is_used: bool, key: &str, value: impl Fingerprint) -> Self {
        if is_used { self.and(key, value) } else { self }
    }

    pub fn end(self) -> Json {
        Json(format!("{{{}}}", self.0.join(",")))
    }
}

/// Makes each type's fingerprint its `Display`, which then may not change either.
macro_rules! fingerprint_as_text {
    ($($name:ty),*) => {$(
        impl $crate::builder::model::fingerprint::Fingerprint for $name {
            fn fingerprint(&self) -> $crate::builder::model::fingerprint::Json {
                $crate::builder::model::fingerprint::Json::text(self)
            }
        }
    )*};
}
pub(crate) use fingerprint_as_text;

fingerprint_as_text!(str, String, Checksum, Digest, Platform, PublicUrl, Purl, Time);

impl Fingerprint for Json {
    fn fingerprint(&self) -> Json {
        self.clone()
    }
}

impl Fingerprint for bool {
    fn fingerprint(&self) -> Json {
        Json(self.to_string())
    }
}

impl Fingerprint for u64 {
    fn fingerprint(&self) -> Json {
        Json(self.to_string())
    }
}

/// Its objects are sorted by key.
impl Fingerprint for serde_json::Value {
    fn fingerprint(&self) -> Json {
        Json(self.to_string())
    }
}

impl<T: Fingerprint + ?Sized> Fingerprint for &T {
    fn fingerprint(&self) -> Json {
        T::fingerprint(self)
    }
}

impl<T: Fingerprint> Fingerprint for Option<T> {
    fn fingerprint(&self) -> Json {
        self.as_ref().map_or_else(|| Json("null".into()), T::fingerprint)
    }
}

impl<T: Fingerprint> Fingerprint for Vec<T> {
    fn fingerprint(&self) -> Json {
        Json::list(self)
    }
}

impl<T: Fingerprint> Fingerprint for BTreeSet<T> {
    fn fingerprint(&self) -> Json {
        Json::list(self)
    }
}

impl<A: Fingerprint, B: Fingerprint> Fingerprint for (A, B) {
    fn fingerprint(&self) -> Json {
        Json::list([self.0.fingerprint(), self.1.fingerprint()])
    }
}

impl<K: Display, V: Fingerprint> Fingerprint for BTreeMap<K, V> {
    fn fingerprint(&self) -> Json {
        self.iter().fold(Json::object(), |object, (key, value)| object.and(&key.to_string(), value)).end()
    }
}

/// The file alone, so that a new comment or blank line does not make a lock stale.
impl Fingerprint for Place {
    fn fingerprint(&self) -> Json {
        Json::text(&self.file)
    }
}

impl Fingerprint for BlobRef {
    fn fingerprint(&self) -> Json {
        let Self { sha256, size } = self;
        Json::object().and("sha256", sha256).and("size", size).end()
    }
}

impl Fingerprint for GitPin {
    fn fingerprint(&self) -> Json {
        let Self { url, reference, commit, place } = self;
        Json::object().and("url", url).and("reference", reference).and("commit", commit).and("place", place).end()
    }
}
