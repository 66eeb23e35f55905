//! What a section's `folders` names.

use std::path::PathBuf;

use toml::Spanned;

use super::fetch::files_to_carry;
use super::manifest::Manifest;
use super::model::Place;
use crate::console::Result;

/// One folder, or one file that is named by itself. All paths are from the manifest's folder.
pub struct Listing {
    pub named: PathBuf,
    /// In order. None is a signing key, or a link that leads out.
    pub files: Vec<PathBuf>,
    pub place: Place,
}

pub fn list(manifest: &Manifest, patterns: &[Spanned<String>]) -> Result<Vec<Listing>> {
    let mut listings = Vec::new();
    for pattern in patterns {
        for named in manifest.expand(pattern)? {
            let top = manifest.dir().join(&named);
            let relative = |file: &PathBuf| named.join(file.strip_prefix(&top).unwrap_or(file)).components().collect();
            let files = files_to_carry(manifest.dir(), &top)?.iter().map(relative).collect();
            listings.push(Listing { named, files, place: manifest.place(pattern) });
        }
    }
    Ok(listings)
}
