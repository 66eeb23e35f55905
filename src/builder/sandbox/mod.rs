//! Running code that is not trusted: a jail that sees only chosen parts of this machine, and has no network.

pub mod copy;
pub mod dns;
pub mod host;
pub mod jail;

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::toolkit::tool;
use crate::console::{IoContext, Result};

/// A temporary folder that is removed even if a client has left parts of it read-only.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Result<Self> {
        tool::scratch().map(Self)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        drop(Command::new("chmod").args(["-R", "u+rwX", "--"]).arg(self.0.path()).output());
    }
}

pub fn real_path(path: &Path) -> Result<PathBuf> {
    path.canonicalize().cannot_use("find", path)
}
