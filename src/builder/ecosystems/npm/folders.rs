//! `folders`: every tarball under a folder, with no lock file.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

use toml::Spanned;

use super::entry::check_id;
use super::tarball::Contents;
use crate::builder::model::Place;
use crate::builder::project::Project;
use crate::builder::project::folders::{self, LocalFile};
use crate::console::{Error, IoContext, Result};
use crate::format::{BlobRef, Digest};
use crate::parallel;

pub struct Found {
    /// The path from the manifest's folder.
    pub path: String,
    pub blob: BlobRef,
    pub place: Place,
}

pub fn scan(project: &Project, pattern: &Spanned<String>) -> Result<Vec<Found>> {
    let (manifest, place) = (&project.manifest, project.manifest.place(pattern));
    let mut paths = folders::files_of(manifest, pattern)?;
    paths.retain(|path| {
        let name = path.to_string_lossy().to_lowercase();
        name.ends_with(".tgz") || name.ends_with(".tar.gz")
    });
    if paths.is_empty() {
        let error = Error::bad_input(format!("`{}` holds no .tgz file", pattern.get_ref())).context(place);
        return Err(error.hint("`npm pack --pack-destination FOLDER NAME` fills a folder"));
    }
    let files = folders::hash(project, &paths, &place)?;
    Ok(files.into_iter().map(|LocalFile { path, blob }| Found { path, blob, place: place.clone() }).collect())
}

/// The name and version of each. Only files that are not `known` are opened.
pub fn identify(found: &[Found], dir: &Path, known: &HashMap<Digest, (&str, &str)>) -> Vec<Result<(String, String)>> {
    parallel::map(found, |Found { path, blob, .. }| {
        if let Some(&(name, version)) = known.get(&blob.sha256) {
            return Ok((name.into(), version.into()));
        }
        let path = dir.join(path);
        let contents = Contents::read(File::open(&path).cannot_use("read", &path)?)
            .map_err(|error| error.hint("move what is not an npm package out of the folder"))?;
        let (name, version) = contents.id();
        check_id(name, version).map(|()| (name.into(), version.into()))
    })
}
