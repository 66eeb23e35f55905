//! A registry's index in git. It can be listed, and one fetch tells which crates have changed.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use super::offers;
use crate::builder::ecosystems::cargo::registry::{index_path, is_crate_name};
use crate::builder::ecosystems::cargo::upstream::git_for;
use crate::builder::fetch::Fetcher;
use crate::builder::library::{Catalog, Encoded};
use crate::builder::toolkit::tool;
use crate::console::{Error, IoContext, Result};
use crate::format::Digest;
use crate::os::durable;
use crate::parallel;

const PURPOSE: &str = "read a registry's index";
const LISTING: &str = "listing";
const NEWEST: &str = "refs/index";
/// Left alone, git maps the whole pack into memory.
const IN_FOLDER: [&str; 5] = ["--git-dir=.", "-c", "core.packedGitWindowSize=16m", "-c", "core.packedGitLimit=128m"];
/// How many crates' files a thread has in memory at once.
const RUN: usize = 256;
/// Starting git costs as much as reading a hundred files, and in an update few of a round have changed.
pub const ROUND: usize = 1 << 14;

pub struct GitIndex {
    folder: PathBuf,
    /// Each crate's name, a space, and the id of its file, in order.
    files: Vec<Box<str>>,
}

impl GitIndex {
    pub fn fetch(url: &str, fetcher: &Fetcher<'_>) -> Result<Self> {
        let folder = fetcher.catalog_path(Digest::of(url.as_bytes()))?.with_extension("git");
        fs::create_dir_all(&folder).cannot("create", &folder)?;
        let mut index = Self { folder: folder.canonicalize().cannot("find", &folder)?, files: Vec::new() };
        if !fetcher.options.offline {
            // The store's lock is held, so these are of a git that was killed.
            for lock in ["shallow.lock", "config.lock", "HEAD.lock", "refs/index.lock"] {
                crate::os::file::remove(&folder.join(lock))?;
            }
            tool::run(index.git().args(["init", "--quiet", "--bare"]), PURPOSE)?;
            let mut git = git_for(url, &index.folder, fetcher.options.max_wait)?;
            git.args(IN_FOLDER).args(["-c", "gc.autoDetach=false", "fetch", "--quiet", "--depth=1", "--no-tags", "--"]);
            tool::run(git.arg(fetcher.secrets().reveal_text(url)?).arg(format!("+HEAD:{NEWEST}")), PURPOSE)?;
        }
        index.list()?;
        Ok(index)
    }

    /// Walking every tree takes long, so the last listing is kept, and git is asked only for what has changed since.
    fn list(&mut self) -> Result<()> {
        let path = self.folder.join(LISTING);
        let ask = |arguments: &[&str]| tool::run(self.git().args(arguments), PURPOSE);
        let newest = String::from_utf8_lossy(&ask(&["rev-parse", &format!("{NEWEST}^{{tree}}")])?).trim().to_owned();
        let since =
            |(old, files): (String, _)| Some((files, ask(&["diff-tree", "-r", "--no-renames", &old, &newest]).ok()?));
        let (mut files, changes) = match read_listing(&path).and_then(since) {
            Some(known) => known,
            None => (Vec::new(), ask(&["ls-tree", "-r", &newest])?),
        };
        let (changes, mut gone, mut came) = (String::from_utf8_lossy(&changes), HashSet::new(), Vec::new());
        for (about, path) in changes.lines().filter_map(|line| line.split_once('\t')) {
            let name = path.rsplit('/').next().unwrap_or_default();
            let (id, status) = match Vec::from_iter(about.split(' '))[..] {
                [_, _, _, id, status] => (id, status),
                [_, _, id] => (id, "A"),
                _ => continue,
            };
            if is_crate_name(name) && index_path(name) == path {
                gone.extend((status != "A").then_some(name));
                came.extend((status != "D").then(|| [name, id].join(" ").into()));
            }
        }
        files.retain(|file| !gone.contains(name_and_id(file).0));
        files.append(&mut came);
        files.sort();
        let text = format!("{newest}\n{}", files.join("\n"));
        self.files = files;
        durable::write(&path, format!("{} {text}", crc32fast::hash(text.as_bytes())).as_bytes(), durable::ORDINARY)
    }

    fn git(&self) -> Command {
        let mut git = Command::new("git");
        git.current_dir(&self.folder).args(IN_FOLDER);
        git
    }

    pub fn config(&self) -> Result<Vec<u8>> {
        tool::run(self.git().args(["cat-file", "blob", &format!("{NEWEST}:config.json")]), PURPOSE)
    }

    pub fn names(&self) -> Vec<String> {
        self.files.iter().map(|file| name_and_id(file).0.into()).collect()
    }

    pub fn load(&self, names: &[&str], catalog: &mut Catalog) -> Result<()> {
        let changes = parallel::map(&Vec::from_iter(names.chunks(RUN)), |run| {
            let change = |name| {
                let found = self.files.binary_search_by_key(&name, |file| name_and_id(file).0);
                let id = found.map_or("", |at| name_and_id(&self.files[at]).1);
                (catalog.stamp(name).unwrap_or_default() != id).then_some((name, id))
            };
            Vec::from_iter(run.iter().copied().filter_map(change))
        });
        let (gone, changed): (Vec<_>, Vec<_>) = changes.into_iter().flatten().partition(|(_, id)| id.is_empty());
        gone.iter().try_for_each(|(name, _)| catalog.put(name, "", &[]))?;
        let catalog = Mutex::new(catalog);
        let add = |run: &&[_]| {
            let records = self.read(run)?;
            let mut catalog = catalog.lock().unwrap_or_else(PoisonError::into_inner);
            records.iter().try_for_each(|record| catalog.append(record))
        };
        parallel::map(&Vec::from_iter(changed.chunks(RUN)), add).into_iter().collect()
    }

    fn read(&self, files: &[(&str, &str)]) -> Result<Vec<Encoded>> {
        let ids = String::from_iter(files.iter().flat_map(|(_, id)| [id, "\n"]));
        let write = |mut file: File| file.write_all(ids.as_bytes()).and_then(|()| file.rewind()).map(|()| file);
        let input = tempfile::tempfile_in(&self.folder).and_then(write).cannot("write in", &self.folder)?;
        let output = tool::run_reading(self.git().args(["cat-file", "--batch=%(objectsize)"]), input, PURPOSE)?;
        let (mut rest, mut all) = (output.as_slice(), Vec::new());
        for (name, id) in files {
            let file;
            (file, rest) = next_object(rest).ok_or_else(|| {
                Error::failed(format!("git cannot give the file of {name}"))
                    .hint(format_args!("remove {}", self.folder.display()))
            })?;
            all.push(Encoded::new(name, id, &offers::of(name, file)?)?);
        }
        Ok(all)
    }
}

/// The id of a tree, and its files. One that is damaged counts as absent.
fn read_listing(path: &Path) -> Option<(String, Vec<Box<str>>)> {
    let whole = fs::read_to_string(path).ok()?;
    let (_, text) = whole.split_once(' ').filter(|(sum, text)| sum.parse() == Ok(crc32fast::hash(text.as_bytes())))?;
    let mut lines = text.lines();
    Some((lines.next()?.into(), lines.map(Into::into).collect()))
}

fn name_and_id(file: &str) -> (&str, &str) {
    file.split_once(' ').unwrap_or_default()
}

/// An object is its size on a line, its bytes, and a newline.
fn next_object(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (size, rest) = bytes.split_at(memchr::memchr(b'\n', bytes)?);
    let (object, rest) = rest[1..].split_at_checked(str::from_utf8(size).ok()?.parse().ok()?)?;
    Some((object, rest.get(1..)?))
}
