//! The first line of `sealift.lock`, which tells it from other tools' lock files and gives its version.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::console::{Error, IoContext, Result};
use crate::format::encode_line;

/// The version of the lock's format alone. Bundles and stores have their own.
const VERSION: u64 = 1;
/// That of a lock with libraries, whose lines an earlier program would take for damage.
const WITH_LIBRARIES: u64 = 2;

#[derive(Serialize, Deserialize)]
struct Header {
    #[serde(rename = "sealift-lock")]
    version: u64,
}

pub fn line(has_libraries: bool) -> Vec<u8> {
    encode_line(&Header { version: if has_libraries { WITH_LIBRARIES } else { VERSION } })
}

/// The version in a file's header, and the rest of the file.
fn open(path: &Path) -> Result<(Option<u64>, BufReader<File>)> {
    let mut reader = BufReader::new(File::open(path).cannot_use("read", path)?);
    let mut first = Vec::new();
    reader.by_ref().take(1024).read_until(b'\n', &mut first).cannot_use("read", path)?;
    let (first, _) = encoding_rs::UTF_8.decode_with_bom_removal(&first);
    Ok((serde_json::from_str::<Header>(&first).ok().map(|header| header.version), reader))
}

pub fn is_ours(path: &Path) -> bool {
    matches!(open(path), Ok((Some(_), _)))
}

pub fn foreign(path: &Path) -> Error {
    Error::bad_input(format!("{} was not written by sealift, and will not be replaced", path.display()))
        .hint("the lock takes the manifest's name, so rename the manifest, or move that file away")
}

/// Fails unless the file is absent, or is a lock that this version may replace. Gives what follows the header.
pub fn check(path: &Path) -> Result<Option<BufReader<File>>> {
    if !path.exists() {
        return Ok(None);
    }
    match open(path)? {
        (Some(VERSION | WITH_LIBRARIES), rest) => Ok(Some(rest)),
        (Some(found), _) => Err(Error::bad_input(format!(
            "{} has version {found}, but this program reads only versions {VERSION} and {WITH_LIBRARIES}",
            path.display()
        ))
        .hint("install a newer version of sealift")),
        (None, _) => Err(foreign(path)),
    }
}
