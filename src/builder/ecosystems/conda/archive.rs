//! Reads `info/index.json` out of a package.

use std::fs::File;
use std::io::{self, Read};
use std::ops::ControlFlow;

use super::address::FileName;
use super::package::Fields;
use crate::builder::toolkit::archive::{Archive, Compression};
use crate::console::{Error, Result};

/// How far the index is looked for.
const SEARCHED_BYTES: u64 = 16 << 30;

pub fn index(file: File, name: &FileName<'_>) -> Result<Fields> {
    let found = if name.kind == "conda" { in_zip(file) } else { in_tar(file, Compression::Bzip2) };
    let fields = found.map_err(|cause| {
        Error::bad_input(format!("it is not a conda package: {cause}")).hint("get a whole copy of it, or leave it out")
    })?;
    let said = ["name", "version", "build"].map(|key| fields.get(key).and_then(|value| value.as_str()).unwrap_or("?"));
    if said != [name.name, name.version, name.build] {
        return Err(Error::bad_input(format!("it holds {}, which is not what its name says", said.join("-")))
            .hint("give the file the name that it was built with"));
    }
    Ok(fields)
}

fn in_zip(file: File) -> io::Result<Fields> {
    let mut fields = None;
    let is_info = |path: &str| path.starts_with("info-") && path.ends_with(".tar.zst");
    Archive::zip(file, SEARCHED_BYTES)?.visit(is_info, |member| {
        fields = Some(in_tar(member.content, Compression::Zstd)?);
        Ok(ControlFlow::Break(()))
    })?;
    fields.ok_or_else(|| io::Error::other("it has no info archive"))
}

fn in_tar(tar: impl Read, compression: Compression) -> io::Result<Fields> {
    let is_index = |path: &str| path.split('/').filter(|part| !["", "."].contains(part)).eq(["info", "index.json"]);
    let bytes = Archive::tar(tar, compression, SEARCHED_BYTES)?.find(is_index)?;
    Ok(serde_json::from_slice(&bytes.ok_or_else(|| io::Error::other("it has no info/index.json"))?)?)
}
