//! Cargo.lock, versions 1 to 4.

use std::collections::HashMap;

use serde::Deserialize;
use toml::Spanned;
use url::Url;

use super::Crate;
use super::registry::{Registry, is_crate_name};
use crate::builder::model::{Checksum, GitPin, Place};
use crate::builder::project::{InputFile, Lines, Secrets};
use crate::console::{Error, Result};

const NEWEST_VERSION: u64 = 4;
const WRITE_AGAIN: &str = "restore the file from version control, or write it again with `cargo generate-lockfile`";

#[derive(Deserialize)]
struct Version {
    /// Versions 1 and 2 do not say so.
    version: Option<u64>,
}

#[derive(Deserialize)]
struct Wire {
    package: Option<Vec<Spanned<Package>>>,
    /// The project itself, in the oldest files.
    root: Option<serde::de::IgnoredAny>,
    /// Version 1 keeps checksums here.
    #[serde(default)]
    metadata: HashMap<String, String>,
    #[serde(default)]
    patch: Patches,
}

/// Cargo loads the source of every patch, even of one that nothing uses.
#[derive(Default, Deserialize)]
struct Patches {
    #[serde(default)]
    unused: Vec<Spanned<Package>>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    source: Option<String>,
    checksum: Option<String>,
}

#[derive(Clone)]
pub struct Locked {
    pub id: Crate,
    pub checksum: Option<Checksum>,
    pub place: Place,
}

#[derive(Default)]
pub struct Contents {
    pub crates: Vec<Locked>,
    /// Each with its name and version.
    pub git: Vec<(String, String, GitPin)>,
}

pub fn read(file: &InputFile, secrets: Option<&Secrets>) -> Result<Contents> {
    let text = file.read()?;
    let Version { version } = toml::from_str(&text).map_err(|cause| file.toml_error(&text, &cause))?;
    if let Some(version) = version.filter(|version| *version > NEWEST_VERSION) {
        return Err(file
            .error(
                None,
                format!("it has version {version}, but this program reads only versions 1 to {NEWEST_VERSION}"),
            )
            .hint("install a newer version of sealift"));
    }
    let Wire { package, root, metadata, patch } =
        toml::from_str(&text).map_err(|cause| file.toml_error(&text, &cause))?;
    if package.is_none() && root.is_none() {
        return Err(file.error(None, "it lists no package").hint(WRITE_AGAIN));
    }
    let lines = Lines::of(&text);
    let mut contents = Contents::default();
    for package in package.into_iter().flatten().chain(patch.unused) {
        let place = file.place(Some(lines.at(package.span().start)));
        let added = contents.add(package.into_inner(), &metadata, secrets, place.clone());
        added.map_err(|error| error.context(place).hint(WRITE_AGAIN))?;
    }
    Ok(contents)
}

impl Contents {
    fn add(
        &mut self,
        package: Package,
        metadata: &HashMap<String, String>,
        secrets: Option<&Secrets>,
        place: Place,
    ) -> Result<()> {
        let Package { name, version, source, checksum } = package;
        // The project's own crates have no source.
        let Some(source) = source else { return Ok(()) };
        match source.split_once('+') {
            Some(("path", _)) => {}
            Some(("git", address)) => {
                let url = Url::parse(address)
                    .map_err(|cause| Error::bad_input(format!("the source of {name} is not a URL: {cause}")))?;
                let reference =
                    url.query_pairs().find(|(key, _)| ["branch", "tag", "rev", "ref"].contains(&key.as_ref()));
                let pin = GitPin::new(
                    address,
                    reference.map(|(_, value)| value.into()),
                    url.fragment().map(Into::into),
                    place,
                );
                self.git.push((name, version, pin));
            }
            Some(("registry" | "sparse", _)) => {
                if !is_crate_name(&name) || semver::Version::parse(&version).is_err() {
                    return Err(Error::bad_input(format!("`{name} {version}` is not a crate's name and version")));
                }
                let digits =
                    checksum.as_ref().or_else(|| metadata.get(&format!("checksum {name} {version} ({source})")));
                let checksum = digits.filter(|digits| *digits != "<none>").map(|digits| {
                    Checksum::from_hex("sha256", digits)
                        .ok_or_else(|| Error::bad_input(format!("the checksum of {name} is not a SHA-256")))
                });
                let checksum = checksum.transpose()?;
                self.crates.push(Locked {
                    id: Crate { name, version, registry: Registry::from_source(&source, secrets)? },
                    checksum,
                    place,
                });
            }
            _ => return Err(Error::bad_input(format!("{name} has a source that is neither a registry nor git"))),
        }
        Ok(())
    }
}
