//! One .deb file, and its paragraph in an index.

use std::collections::{BTreeMap, BTreeSet};

use deb822_fast::Paragraph;
use serde::{Deserialize, Serialize};

use super::os::Os;
use crate::builder::model::{Artifact, Checksum, Place, Purl, SourcePackage, Subject};
use crate::console::{Error, Result};
use crate::format::BlobRef;

/// The architecture of a package that suits every machine.
pub const ANY_MACHINE: &str = "all";

/// Fields about the file, about indexes that are not carried, or that would have some machines want another version.
const DROPPED: [&str; 8] =
    ["filename", "size", "md5sum", "sha1", "sha256", "sha512", "description-md5", "phased-update-percentage"];

pub type Pin = (Artifact, Package);

#[derive(Clone, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    pub version: String,
    pub architecture: String,
    /// The architectures whose index lists it. None means all of them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub indexes: BTreeSet<String>,
    /// Its paragraph, without the [`DROPPED`] fields.
    pub control: String,
    /// The path of a local file, from the manifest's folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// The distribution whose repository lists it. Without one, the default repository does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub os: Option<Os>,
    /// The release that its upstream says it is of, such as `debian:12`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
}

/// Whether text can be a name, version, architecture or suite. Such text is plain in a path, an index and an argument.
pub fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"+-._~:".contains(&b))
}

/// The file that a paragraph of an index stands for.
pub fn blob_of(paragraph: &Paragraph) -> Option<BlobRef> {
    let sha256 = Checksum::from_hex("sha256", paragraph.get("SHA256")?)?.sha256()?;
    Some(BlobRef { sha256, size: paragraph.get("Size")?.trim().parse().ok()? })
}

/// A paragraph's text, without some fields, which are named in lower case.
pub fn control(paragraph: &Paragraph, dropped: &[&str]) -> String {
    let is_kept = |field: &str| !dropped.iter().any(|other| field.trim().eq_ignore_ascii_case(other));
    let mut control = String::new();
    for (field, value) in paragraph.iter().filter(|(field, _)| is_kept(field)) {
        // An empty line would end the paragraph, and let what follows pass for another package.
        let lines: Vec<_> = value.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
        control.extend([field, ": ", &lines.join("\n "), "\n"]);
    }
    control
}

/// The namespace in a package URL, from the `Origin` of a repository.
pub fn vendor(origin: Option<&str>) -> String {
    origin
        .and_then(|origin| origin.split_whitespace().next())
        .filter(|word| is_word(word))
        .unwrap_or("local")
        .to_lowercase()
}

/// `release` is what its upstream said, and `os` the distribution that it is served for.
pub fn subject(purl: Purl, control: &str, release: Option<&String>, os: Option<&Os>) -> Subject {
    let (path, own_version) = (purl.name().into_owned(), purl.version().unwrap_or_default().into_owned());
    let (vendor, own_name) = path.split_once('/').unwrap_or(("", &path));
    let stated = control.lines().find_map(|line| line.strip_prefix("Source: ")).unwrap_or_default();
    let mut words = stated.split([' ', '(', ')']).filter(|word| !word.is_empty()).map(String::from);
    let (name, version) = (words.next().unwrap_or(own_name.into()), words.next().unwrap_or(own_version));
    let release = release.cloned().or_else(|| os?.release(vendor));
    Subject { purl, built_from: Some(SourcePackage { release, name, version }) }
}

impl Package {
    pub fn of(paragraph: &Paragraph) -> Result<Self> {
        // Of two fields with one name, apt takes the last, and would serve another package than the lock names.
        let word = |field: &str| {
            let named = paragraph.iter().filter(|(name, _)| name.trim().eq_ignore_ascii_case(field));
            match named.map(|(_, value)| value.trim()).collect::<Vec<_>>()[..] {
                [value] if is_word(value) => Ok(value.to_owned()),
                _ => Err(Error::bad_input(format!("its `{field}` is absent, repeated or malformed"))),
            }
        };
        let control = control(paragraph, &DROPPED);
        let architecture = word("Architecture")?;
        let indexes = (architecture != ANY_MACHINE).then(|| architecture.clone()).into_iter().collect();
        Ok(Self {
            name: word("Package")?,
            version: word("Version")?,
            architecture,
            indexes,
            control,
            path: None,
            os: None,
            release: None,
        })
    }

    /// `vendor` is the `Origin` of the repository that it came from.
    pub fn artifact(&self, vendor: Option<&str>, file_name: &str, blob: BlobRef, place: &Place) -> Result<Artifact> {
        let name = format!("{}/{}", self::vendor(vendor), self.name);
        let purl = Purl::new("deb", &name, &self.version, &[("arch", &self.architecture)])?;
        Ok(Artifact::of_blob(purl, file_name, blob, place))
    }

    /// Suites can hold another version of a package for each machine, even of one that suits them all.
    pub fn list_for(&mut self, machine: &str) {
        if self.architecture == ANY_MACHINE {
            self.indexes = [machine.into()].into();
        }
    }

    pub fn file_name(&self) -> String {
        format!("{}_{}_{}.deb", self.name, self.version, self.architecture)
    }

    /// Where it is served, from the top of the repository.
    pub fn pool_path(&self) -> String {
        format!("pool/{}/{}", self.name, self.file_name())
    }

    /// Few packages declare one here.
    pub fn license(&self) -> Option<&str> {
        self.control.lines().find_map(|line| line.strip_prefix("License: "))
    }
}

/// Makes one pin of all that are for the same file.
pub fn merge(pins: impl Iterator<Item = Pin>) -> Vec<Pin> {
    let mut merged: BTreeMap<Checksum, Pin> = BTreeMap::new();
    for (mut artifact, mut package) in pins {
        match merged.get_mut(&artifact.checksum) {
            Some((first, known)) => {
                first.absorb(&mut artifact);
                if !known.indexes.is_empty() {
                    known.indexes.append(&mut package.indexes);
                }
            }
            None => {
                merged.insert(artifact.checksum, (artifact, package));
            }
        }
    }
    merged.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::Package;

    #[test]
    fn a_paragraph_cannot_name_a_second_package_or_file() {
        let read =
            |more: &str| Package::of(&format!("Package: a\nVersion: 1\nArchitecture: all\n{more}").parse().unwrap());
        assert!(read("package: b\n").is_err() && read("Version : 2\n").is_err());
        assert!(!read("FILENAME : ../b.deb\n").unwrap().control.contains("b.deb"));
    }
}
