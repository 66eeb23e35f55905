//! Warnings about installs that may need more than the snapshot has.

use std::collections::{BTreeSet, HashMap};

use nodejs_semver::{Range, Version};

use super::entry::{Declared, split_name};
use super::platform::is_named_for;
use crate::builder::model::Platform;

/// The packages that one input brings.
pub struct Review<'a> {
    input: &'a str,
    platforms: &'a BTreeSet<Platform>,
    versions: HashMap<&'a str, Vec<&'a str>>,
}

impl<'a> Review<'a> {
    pub fn new(input: &'a str, platforms: &'a BTreeSet<Platform>) -> Self {
        Self { input, platforms, versions: HashMap::new() }
    }

    pub fn add(&mut self, name: &'a str, version: &'a str) {
        self.versions.entry(name).or_default().push(version);
    }

    /// What is not a range or a version, such as a URL or a link, is taken to match.
    fn has(&self, name: &str, range: &str) -> bool {
        let (name, range) = range.strip_prefix("npm:").and_then(split_name).unwrap_or((name, range));
        let range = Range::parse(range).ok();
        self.versions.get(name).into_iter().flatten().any(|version| {
            Version::parse(version).ok().zip(range.as_ref()).is_none_or(|(version, range)| range.satisfies(&version))
        })
    }

    /// An optional platform package that the input has dropped, for each target that installs the package.
    pub fn dropped(&self, package: &str, declared: &Declared) -> Vec<String> {
        let mut warnings = Vec::new();
        for platform in self.platforms.iter().filter(|platform| declared.limits.allow(**platform)) {
            let needed = declared.optional.iter().filter(|(name, _)| is_named_for(name, *platform));
            warnings.extend(needed.filter(|(name, range)| !self.has(name, range)).map(|(name, range)| {
                format!(
                    "{} lacks {name}@{range}, an optional package that {package} needs on {platform}; \
                     a lock file gets it back when it is written anew, with no node_modules beside it",
                    self.input
                )
            }));
        }
        warnings
    }

    pub fn script(&self, package: &str, declared: &Declared) -> Option<String> {
        let runs = declared.has_install_script && self.platforms.iter().any(|one| declared.limits.allow(*one));
        runs.then(|| {
            format!("{package} has an install script, which may download more; carry what it needs with `[[file]]`")
        })
    }
}
