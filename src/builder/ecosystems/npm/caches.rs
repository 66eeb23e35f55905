//! The caches of npm and yarn 1. The other clients keep no tarball as it came.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::Deserialize;

use super::Package;
use super::upstream::variable;
use crate::builder::model::Checksum;
use crate::parallel;

#[derive(Default)]
pub struct Caches {
    yarn: OnceCell<HashMap<Id, Vec<PathBuf>>>,
}

#[derive(PartialEq, Eq, Hash, Deserialize)]
struct Id {
    name: String,
    version: String,
}

impl Caches {
    pub fn npm(checksum: Checksum) -> Option<PathBuf> {
        let cache = variable("cache").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".npm")))?;
        let text = checksum.to_string();
        let (algorithm, hex) = text.split_once(':')?;
        Some(cache.join(format!("_cacache/content-v2/{algorithm}/{}/{}/{}", &hex[..2], &hex[2..4], &hex[4..])))
    }

    pub fn yarn(&self, Package { name, version, .. }: &Package) -> Vec<PathBuf> {
        let list = || {
            let under = |top: Option<PathBuf>, rest| top.map(|top| top.join(rest));
            let caches = [
                env::var_os("YARN_CACHE_FOLDER").map(PathBuf::from),
                under(env::var_os("XDG_CACHE_HOME").map(PathBuf::from), "yarn"),
                under(env::home_dir(), ".cache/yarn"),
            ];
            let entries: Vec<_> = caches.into_iter().flatten().flat_map(|cache| inside(&cache.join("v6"))).collect();
            let mut tarballs: HashMap<_, Vec<_>> = HashMap::new();
            for (id, tarball) in parallel::map(&entries, |entry| in_yarn_entry(entry)).into_iter().flatten() {
                tarballs.entry(id).or_default().push(tarball);
            }
            tarballs
        };
        let id = Id { name: name.clone(), version: version.clone() };
        self.yarn.get_or_init(list).get(&id).cloned().unwrap_or_default()
    }
}

fn inside(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Yarn names an entry after its alias, so only the package.json in it tells what it is.
fn in_yarn_entry(entry: &Path) -> Option<(Id, PathBuf)> {
    let top = inside(&entry.join("node_modules")).find(|path| !path.ends_with(".bin"))?;
    let folder = if top.file_name()?.as_encoded_bytes().starts_with(b"@") { inside(&top).next()? } else { top };
    let id = serde_json::from_slice(&fs::read(folder.join("package.json")).ok()?).ok()?;
    Some((id, folder.join(".yarn-tarball.tgz")))
}
