//! Keeps a link among a project's files from carrying the builder's own secrets across.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::keys_folder;
use crate::console::{Error, IoContext, Result};

pub struct Bounds {
    /// The manifest's folder, and what the entry names before its first wildcard.
    allowed: Vec<PathBuf>,
    real_folders: Mutex<HashMap<PathBuf, PathBuf>>,
}

impl Bounds {
    pub fn new(dir: &Path, pattern: &str) -> Result<Self> {
        let spelled = pattern.trim().replace('\\', "/");
        let plain = Path::new(&spelled).iter().take_while(|part| !part.to_string_lossy().contains(['*', '?', '[']));
        let named = dir.join(pattern).canonicalize().or_else(|_| dir.join(plain.collect::<PathBuf>()).canonicalize());
        Ok(Self {
            allowed: [dir.canonicalize().cannot_use("read", dir)?].into_iter().chain(named).collect(),
            real_folders: Mutex::default(),
        })
    }

    fn real_path(&self, file: &Path) -> std::io::Result<PathBuf> {
        let (Some(folder), Some(name), false) =
            (file.parent(), file.file_name(), fs::symlink_metadata(file)?.is_symlink())
        else {
            return file.canonicalize();
        };
        let mut known = self.real_folders.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.contains_key(folder) {
            known.insert(folder.into(), folder.canonicalize()?);
        }
        Ok(known[folder].join(name))
    }

    pub fn check(&self, file: &Path) -> Result<()> {
        let real = self.real_path(file).cannot_use("read", file)?;
        if keys_folder::is_private(&real) {
            return Err(Error::bad_input(format!("{} is a signing key, and must not cross", file.display()))
                .hint("keep the keys folder outside what the manifest names"));
        }
        if !self.allowed.iter().any(|folder| real.starts_with(folder)) {
            return Err(Error::bad_input(format!(
                "{} is a link that leads out, to {}",
                file.display(),
                real.display()
            ))
            .hint("to carry it, name the link itself in the manifest"));
        }
        Ok(())
    }
}
