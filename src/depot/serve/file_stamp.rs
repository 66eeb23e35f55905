//! Tells that a file has been written to or replaced, without reading it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

/// Changes whenever a file does. It uses ctime, which unlike mtime cannot be set back.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
pub struct FileStamp {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl From<&Metadata> for FileStamp {
    fn from(file: &Metadata) -> Self {
        Self { inode: file.ino(), size: file.len(), changed: (file.ctime(), file.ctime_nsec()) }
    }
}
