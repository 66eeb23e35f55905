//! What a recall names: one file by its digest, or a package, with or without a version.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use crate::console::{Error, Result};
use crate::format::{Digest, limits};
use crate::review::{Name, identity};
use crate::store::Block;

#[derive(Clone)]
pub enum Target {
    File(Digest),
    Package { written: String, key: Key },
}

/// A package as it is compared. The depot knows no ecosystem's rules, so only case, escapes and a version's `v` are alike.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    name: String,
    /// Empty for every version.
    version: String,
}

impl Key {
    fn of(purl: &str) -> Self {
        let [kind, name, version] = Name::of(purl).decoded().map(|part| part.to_lowercase());
        Self { name: format!("{kind}/{name}"), version: version.strip_prefix('v').unwrap_or(&version).into() }
    }

    fn covers(&self, other: &Self) -> bool {
        self.name == other.name && (self.version.is_empty() || self.version == other.version)
    }

    /// Without all that some ecosystem ignores, or that people leave out.
    fn loosely(&self) -> (String, &str) {
        let letters = self.name.rsplit('/').next().unwrap_or_default().chars().filter(|c| c.is_alphanumeric());
        let version = self.version.rsplit(':').next().and_then(|rest| rest.split(['-', '+']).next());
        (letters.collect(), version.unwrap_or_default().trim_end_matches(".0"))
    }
}

impl Target {
    pub fn matches<'a>(
        &self,
        mut purls: impl Iterator<Item = &'a str>,
        mut files: impl Iterator<Item = Digest>,
    ) -> bool {
        match self {
            Self::File(digest) => files.any(|file| file == *digest),
            Self::Package { key, .. } => purls.any(|purl| key.covers(&Key::of(purl))),
        }
    }

    /// Whether it may be a package whose version, if none is written, is unknown.
    pub fn may_be(&self, purl: &str) -> bool {
        let other = Key::of(purl);
        matches!(self, Self::Package { key, .. } if key.covers(&other) || other.covers(key))
    }

    /// Whether a person may have meant this package.
    pub fn resembles(&self, purl: &str) -> bool {
        let Self::Package { key, .. } = self else { return false };
        let other = Key::of(purl);
        let ((name, version), theirs) = (key.loosely(), other.loosely());
        name == theirs.0 && (version.is_empty() || version == theirs.1)
    }

    pub fn is_that_of(&self, block: &Block) -> bool {
        match (self, block.target.parse()) {
            (Self::File(ours), Ok(Self::File(theirs))) => *ours == theirs,
            (Self::Package { key: ours, .. }, Ok(Self::Package { key, .. })) => *ours == key,
            _ => false,
        }
    }
}

impl FromStr for Target {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if let Some(digits) = text.strip_prefix("sha256:") {
            return digits
                .to_ascii_lowercase()
                .parse()
                .map(Self::File)
                .map_err(|_| "a SHA-256 has 64 hexadecimal digits");
        }
        let (written, Name { ecosystem, path, .. }) = (identity(text), Name::of(text));
        let is_plain = text.len() <= 2 * limits::PATH_BYTES && text.bytes().all(|b| b.is_ascii_graphic());
        if !text.starts_with("pkg:")
            || !is_plain
            || ecosystem.is_empty()
            || path.is_empty()
            || written.ends_with(['@', '/'])
        {
            return Err("write it like pkg:npm/example@1.2.3, pkg:npm/example for every version, or sha256:DIGEST");
        }
        let key = Key::of(written);
        if written.contains(['*', '<', '>', '=', '^', ',', '|'])
            || key.version.starts_with('~')
            || key.version.ends_with(".x")
        {
            return Err("the depot cannot compare versions, so name each one, or none for all of them");
        }
        Ok(Self::Package { written: written.into(), key })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(digest) => write!(f, "sha256:{digest}"),
            Self::Package { written, .. } => f.write_str(written),
        }
    }
}

/// Every block, for a lookup at each request.
#[derive(Default)]
pub struct Blocklist {
    files: HashMap<Digest, Block>,
    packages: HashMap<Key, Block>,
}

impl Blocklist {
    pub fn new(blocks: &[Block]) -> Result<Self> {
        let mut list = Self::default();
        for block in blocks {
            match block.target.parse().map_err(|why| Error::failed(why).context(&block.target))? {
                Target::File(digest) => list.files.insert(digest, block.clone()),
                Target::Package { key, .. } => list.packages.insert(key, block.clone()),
            };
        }
        Ok(list)
    }

    pub fn count(&self) -> usize {
        self.files.len() + self.packages.len()
    }

    pub fn find<'a>(
        &self,
        purls: impl Iterator<Item = &'a str>,
        mut files: impl Iterator<Item = Digest>,
    ) -> Option<&Block> {
        let of_package =
            |key: Key| self.packages.get(&key).or_else(|| self.packages.get(&Key { version: String::new(), ..key }));
        let by_name = purls.filter(|_| !self.packages.is_empty()).map(Key::of).find_map(of_package);
        by_name.or_else(|| files.find_map(|digest| self.files.get(&digest)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_package_is_matched_in_any_spelling_that_is_the_same_everywhere() {
        for (target, purl, expected) in [
            ("pkg:npm/@team/a@1.0.0", "pkg:npm/%40team/a@1.0.0", true),
            ("pkg:npm/@team/a", "pkg:npm/%40team/a@2.0.0", true),
            ("pkg:pypi/Torch@2.5.1+cpu", "pkg:pypi/torch@2.5.1%2Bcpu?file_name=x.whl", true),
            ("pkg:golang/example.test/m@1.2.3", "pkg:golang/example.test/m@v1.2.3", true),
            ("pkg:pypi/a@1?file_name=one.whl", "pkg:pypi/a@1?file_name=other.whl", true),
            ("pkg:npm/lodash-merge", "pkg:npm/lodash.merge@1.0.0", false),
            ("pkg:npm/a@1.0.1", "pkg:npm/a@1.0.10", false),
            ("pkg:npm/a", "pkg:pypi/a@1", false),
        ] {
            let block =
                Block { target: target.into(), reason: String::new(), since: crate::format::Time::from_unix(0) };
            let found = Blocklist::new(&[block]).unwrap().find([purl].into_iter(), [].into_iter()).is_some();
            let matches = target.parse::<Target>().unwrap().matches([purl].into_iter(), [].into_iter());
            assert_eq!((found, matches), (expected, expected), "{target}");
        }
        for bad in
            ["lodash", "pkg:npm", "pkg:npm/", "pkg:npm/a@", "pkg:npm/a@>=1", "pkg:npm/a*", "pkg:npm/a b", "sha256:ab"]
        {
            assert!(bad.parse::<Target>().is_err(), "{bad}");
        }
    }
}
