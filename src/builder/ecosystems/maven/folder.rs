//! `folders`: a local repository that a build has filled, or a copy of a remote one.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::layout::Coordinates;
use super::pom::Pom;
use crate::builder::model::{Checksum, Place};
use crate::builder::project::Project;
use crate::builder::project::folders::Listing;
use crate::console::{Error, Result, units};
use crate::format::BlobRef;
use crate::os::file::read_capped;
use crate::parallel;

/// Notes that clients keep, and what is rendered anew.
const BOOKKEEPING: [&str; 11] = [
    ".repositories",
    ".lastUpdated",
    "resolver-status.properties",
    "m2e-lastUpdated.properties",
    "archetype-catalog.xml",
    ".lock",
    ".part",
    ".md5",
    ".sha1",
    ".sha256",
    ".sha512",
];

/// How many POMs are asked whether the folder is the top of their repository.
const POMS_SAMPLED: usize = 20;

pub struct Folder {
    pub files: Vec<(Coordinates, BlobRef)>,
    /// The files that do not match the `.sha1` beside them, from the manifest's folder.
    pub(super) mismatched: Vec<String>,
    /// The files that are left out, from the manifest's folder.
    pub(super) strays: Vec<String>,
    pub place: Place,
    pub top: PathBuf,
}

fn is_bookkeeping(parts: &[&str]) -> bool {
    let is_note = |name: &&str| name.starts_with("maven-metadata") || BOOKKEEPING.iter().any(|end| name.ends_with(end));
    parts.iter().any(|part| part.starts_with('.')) || parts.last().is_some_and(is_note)
}

/// One folder too high or too low would serve every file under a wrong group.
fn is_top(top: &Path, files: &[Coordinates]) -> bool {
    let poms = files.iter().filter(|id| id.file.ends_with(".pom"));
    let agree = poms.filter_map(|id| Some(Pom::read(File::open(top.join(id.path())).ok()?)?.group? == id.group));
    let mut agree = agree.take(POMS_SAMPLED).peekable();
    !files.is_empty() && (agree.peek().is_none() || agree.any(|agrees| agrees))
}

fn stated_sha1(path: &Path) -> Option<Checksum> {
    let path = Some(path.with_added_extension("sha1")).filter(|path| path.is_file())?;
    Checksum::from_hex("sha1", str::from_utf8(&read_capped(&path, 4096).ok()??).ok()?.split_whitespace().next()?)
}

impl Folder {
    pub fn scan(project: &Project, Listing { named, files, place }: Listing) -> Result<Self> {
        let top = project.manifest.dir().join(&named);
        let (mut ids, mut strays) = (Vec::new(), Vec::new());
        for path in files {
            let relative = path.strip_prefix(&named).unwrap_or(&path).to_string_lossy();
            let parts: Vec<_> = relative.split('/').collect();
            if is_bookkeeping(&parts) {
                continue;
            }
            match Coordinates::from_path(&parts).filter(|id| id.file.starts_with(&id.artifact)) {
                Some(id) => ids.push(id),
                None => strays.push(path.display().to_string()),
            }
        }
        if !is_top(&top, &ids) {
            return Err(Error::bad_input(format!("{} is not the top of a Maven repository", named.display()))
                .context(place)
                .hint("name the folder that holds the groups, as `mvn -Dmaven.repo.local=FOLDER verify` fills it"));
        }
        let scanned = parallel::read(&ids, |id| {
            let path = top.join(id.path());
            let stated = stated_sha1(&path);
            let blob = project.hash_cache.scan(&path, stated.is_some())?;
            Ok((blob, stated.is_none_or(|sha1| project.hash_cache.sha256_of(&sha1) == Some(blob.sha256))))
        });
        let mut folder = Self { files: Vec::new(), mismatched: Vec::new(), strays, place, top };
        for (id, scan) in ids.into_iter().zip(scanned) {
            let (blob, is_as_stated) = Result::map_err(scan, |error: Error| error.context(&folder.place))?;
            if !is_as_stated {
                folder.mismatched.push(named.join(id.path()).display().to_string());
            }
            folder.files.push((id, blob));
        }
        Ok(folder)
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let mismatched = self.mismatched.iter().map(|path| {
            format!(
                "{path} does not match the .sha1 beside it, and is carried as it is; \
                 unless you built it, delete it and fetch it again"
            )
        });
        mismatched.chain(self.strays.first().map(|first| {
            let count = units::count(self.strays.len(), "file");
            format!("left out {count} that Maven would never ask for, such as {first}")
        }))
    }
}
