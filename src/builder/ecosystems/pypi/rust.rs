//! The crates that an sdist's own Cargo.lock pins.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::builder::model::{Checksum, CratePin, Place};
use crate::builder::toolkit::parsing;

/// Each as `NAME VERSION SHA256`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Crates(BTreeSet<String>);

/// What an sdist has for cargo.
#[derive(Clone, Default)]
pub struct Rust {
    pub crates: Crates,
    pub has_manifest: bool,
    pub has_lock: bool,
    pub is_vendored: bool,
    /// Whether a lock is unreadable, or has crates from git or from another registry.
    pub is_incomplete: bool,
}

#[derive(Deserialize)]
struct Lock {
    #[serde(default)]
    package: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    source: Option<String>,
    checksum: Option<String>,
}

/// Whether a path inside an sdist, in parts, may be that of one of cargo's files for the build.
pub fn is_for_cargo(path: &[&str]) -> bool {
    let is_aside =
        |folder: &&str| ["test", "example", "bench", "fuzz", "doc"].iter().any(|word| folder.starts_with(word));
    match path {
        [_, folders @ .., "Cargo.lock" | "Cargo.toml" | ".cargo-checksum.json"] => {
            folders.len() < 5 && !folders.iter().any(is_aside)
        }
        _ => false,
    }
}

impl Rust {
    pub fn add_lock(&mut self, text: &str) {
        self.has_lock = true;
        let Ok(Ok(Lock { package })) = parsing::TOML.parse(text.as_bytes(), || toml::from_str(text)) else {
            self.is_incomplete = true;
            return;
        };
        let default = format!("registry+{}", tame_index::CRATES_IO_INDEX);
        for Package { name, version, source, checksum } in package {
            match (source, checksum) {
                (None, _) => {}
                (Some(source), Some(checksum)) if source == default => {
                    self.crates.0.insert(format!("{name} {version} {checksum}"));
                }
                _ => self.is_incomplete = true,
            }
        }
    }

    /// Why building the sdist may fail even with its crates.
    pub fn doubt(&self) -> Option<&'static str> {
        match self {
            Self { is_vendored: true, .. } => None,
            Self { has_manifest: true, has_lock: false, .. } => {
                Some("has no Cargo.lock, so its crates are not carried")
            }
            Self { is_incomplete: true, .. } => {
                Some("takes crates from elsewhere than the default registry, which are not carried")
            }
            _ => None,
        }
    }

    pub fn needed(&self) -> Option<&Crates> {
        Some(&self.crates).filter(|crates| !self.is_vendored && !crates.0.is_empty())
    }
}

impl Crates {
    /// `file` is the input that asked for the sdist.
    pub fn pins<'a>(&'a self, sdist: &'a str, file: &'a str) -> impl Iterator<Item = CratePin> + 'a {
        self.0.iter().filter_map(move |line| {
            let [name, version, digits] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
            Some(CratePin {
                name: name.into(),
                version: version.into(),
                checksum: Checksum::from_hex("sha256", digits)?,
                why: format!("needed to build {sdist}"),
                place: Place { file: file.into(), line: None },
            })
        })
    }
}
