//! Reads `info/index.json` out of a package.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use super::address::FileName;
use super::package::Fields;
use crate::console::{Error, Result};

const INDEX_BYTES: u64 = 4 << 20;
/// How far the index is looked for. A few kilobytes of bzip2 can unpack for hours.
const SEARCHED_BYTES: u64 = 16 << 30;

pub fn index(file: File, name: &FileName<'_>) -> Result<Fields> {
    let file = BufReader::new(file);
    let found = if name.kind == "conda" { in_zip(file) } else { in_tar(bzip2::bufread::MultiBzDecoder::new(file)) };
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

fn in_zip(file: BufReader<File>) -> io::Result<Fields> {
    let mut zip = zip::ZipArchive::new(file)?;
    for index in 0..zip.len() {
        let member = zip.by_index(index)?;
        if member.name_raw().starts_with(b"info-") && member.name_raw().ends_with(b".tar.zst") {
            return in_tar(zstd::Decoder::new(member)?);
        }
    }
    Err(io::Error::other("it has no info archive"))
}

fn in_tar(tar: impl Read) -> io::Result<Fields> {
    // Raw, since `tar` buffers long names without a cap. The wanted name is short.
    for entry in tar::Archive::new(tar.take(SEARCHED_BYTES)).entries()?.raw(true) {
        let entry = entry?;
        let path = entry.path()?;
        if entry.header().entry_type().is_file()
            && path.strip_prefix(".").unwrap_or(&path) == Path::new("info/index.json")
        {
            return Ok(serde_json::from_reader(BufReader::new(entry.take(INDEX_BYTES)))?);
        }
    }
    Err(io::Error::other("it has no info/index.json"))
}
