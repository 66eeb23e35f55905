//! The wheels and sdists in folders on this machine, by project.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::pep::{FileName, Name};
use super::wants::File;
use crate::builder::model::Checksum;
use crate::builder::project::HashCache;
use crate::console::Result;
use crate::parallel;

/// Endings of files that hold a package in some form, and so are not passed over in silence.
const ARCHIVES: [&str; 9] = [".whl", ".gz", ".tgz", ".zip", ".bz2", ".xz", ".egg", ".exe", ".rpm"];

/// Clones share their contents.
#[derive(Clone, Default)]
pub struct Wheelhouse {
    pub(super) projects: Arc<BTreeMap<Name, Vec<File>>>,
    /// Archives whose names are not those of wheels or sdists.
    pub strays: Arc<[String]>,
}

impl Wheelhouse {
    /// With `hash_cache`, each file gets its checksum at once.
    pub fn of(paths: &[PathBuf], hash_cache: Option<&HashCache>) -> Result<Self> {
        let read = parallel::read(paths, |path| -> Result<_> {
            let file = File { name: file_name(path), path: Some(path.clone()), ..File::default() };
            let Some(FileName { name, .. }) = FileName::read(&file.name, None) else { return Ok((None, file)) };
            Ok((Some(name), if let Some(hash_cache) = hash_cache { scanned(file, hash_cache)? } else { file }))
        });
        let (mut projects, mut strays) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for outcome in read {
            match outcome? {
                (Some(name), file) => projects.entry(name).or_default().push(file),
                (None, file) if ARCHIVES.iter().any(|ending| file.name.ends_with(ending)) => strays.push(file.name),
                (None, _) => {}
            }
        }
        Ok(Self { projects: projects.into(), strays: strays.into() })
    }

    pub fn project(&self, name: &Name) -> &[File] {
        self.projects.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn files(&self) -> impl Iterator<Item = (&Name, &File)> {
        self.projects.iter().flat_map(|(name, files)| files.iter().map(move |file| (name, file)))
    }

    pub fn is_empty(&self) -> bool {
        self.projects.is_empty()
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// A file on this machine, with its checksum and size.
pub fn scanned(file: File, hash_cache: &HashCache) -> Result<File> {
    let (Some(path), None) = (&file.path, file.checksum) else { return Ok(file) };
    let blob = hash_cache.scan(path, false)?;
    Ok(File { checksum: Some(Checksum::Sha256(blob.sha256)), size: Some(blob.size), ..file })
}
