//! `folders`: every tarball under a folder, with no lock file.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

use serde::Serialize;
use toml::Spanned;

use super::entry::check_id;
use super::tarball::Contents;
use crate::builder::fetch::files_to_carry;
use crate::builder::model::Place;
use crate::builder::parallel;
use crate::builder::project::Project;
use crate::console::{Error, IoContext, Result};
use crate::format::{BlobRef, Digest};

#[derive(Serialize)]
pub struct Found {
    /// From the manifest's folder.
    pub path: String,
    pub blob: BlobRef,
    pub place: Place,
}

pub fn scan(project: &Project, pattern: &Spanned<String>) -> Result<Vec<Found>> {
    let (manifest, place) = (&project.manifest, project.manifest.place(pattern));
    let mut paths = Vec::new();
    for named in manifest.expand(pattern)? {
        let top = manifest.dir().join(&named);
        let tarballs = files_to_carry(project.manifest.dir(), &top)?.into_iter().filter(|file| {
            let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            name.ends_with(".tgz") || name.ends_with(".tar.gz")
        });
        paths.extend(tarballs.map(|file| named.join(file.strip_prefix(&top).unwrap_or(&file))));
    }
    if paths.is_empty() {
        let error = Error::bad_input(format!("`{}` holds no .tgz file", pattern.get_ref())).context(place);
        return Err(error.hint("`npm pack --pack-destination FOLDER NAME` fills a folder"));
    }
    let found = parallel::read(&paths, |path| {
        let path =
            path.to_str().ok_or_else(|| Error::bad_input(format!("the name {} is not UTF-8", path.display())))?;
        let path = path.trim_end_matches('/');
        Ok(Found {
            blob: project.hints.scan(&manifest.dir().join(path), false)?,
            path: path.into(),
            place: place.clone(),
        })
    });
    found.into_iter().collect::<Result<_>>().map_err(|error| error.context(place))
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
