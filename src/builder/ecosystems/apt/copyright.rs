//! A package's licence, from the copyright file in it, if that is in Debian's machine-readable format.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use crate::builder::fetch::Blobs;
use crate::builder::toolkit::archive::{Archive, Compression};
use crate::builder::toolkit::license;
use crate::console::Result;
use crate::format::BlobRef;

/// How much is unpacked in search of it.
const DATA_BYTES: u64 = 4 << 30;
const EXPRESSION_BYTES: usize = 4096;

/// A .deb is an `ar` archive. Its member `control.tar` describes it, and `data.tar` has the files.
fn part(mut deb: File, wanted: &str) -> io::Result<Archive<'static>> {
    const MAGIC_BYTES: u64 = 8;
    const MOST_MEMBERS: usize = 16;

    deb.seek(SeekFrom::Start(MAGIC_BYTES))?;
    for _ in 0..MOST_MEMBERS {
        let mut header = [0; 60];
        deb.read_exact(&mut header)?;
        let [name, size] = [&header[..16], &header[48..58]].map(|field| String::from_utf8_lossy(field.trim_ascii()));
        let size: u32 = size.parse().map_err(io::Error::other)?;
        let compression = match name.trim_end_matches('/').strip_prefix(wanted) {
            Some("") => Compression::None,
            Some(".gz") => Compression::Gzip,
            Some(".bz2") => Compression::Bzip2,
            Some(".xz") => Compression::Xz,
            Some(".zst") => Compression::Zstd,
            _ => {
                deb.seek_relative(i64::from(size) + i64::from(size % 2))?;
                continue;
            }
        };
        return Archive::tar(deb.take(size.into()), compression, DATA_BYTES);
    }
    Err(io::ErrorKind::InvalidData.into())
}

/// One `License` field. A name that SPDX lacks becomes a `LicenseRef`, and an exception, which only allows more, is left out.
fn expression(field: &str) -> Option<String> {
    let other = |name: &str| {
        Some(format!(
            "LicenseRef-{}",
            name.replace('+', "-or-later").replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-")
        ))
    };
    let mut is_exception = false;
    let words = field.split_whitespace().filter(|word| {
        is_exception = word.eq_ignore_ascii_case("with") || (is_exception && !["and", "or"].contains(word));
        !is_exception
    });
    license::spdx_with(&Vec::from_iter(words).join(" ").replace(',', ""), other)
}

/// All the licences of the source package's files, except those of its packaging.
fn licenses(copyright: &str) -> Option<String> {
    copyright.trim_start().starts_with("Format:").then_some(())?;
    let mut all = BTreeSet::new();
    let lines = Vec::from_iter(copyright.lines());
    for paragraph in lines.split(|line| line.trim().is_empty()) {
        let field = |start| paragraph.iter().find_map(|line| line.strip_prefix(start)).map(str::trim);
        if field("Files:").is_none_or(|named| named == "debian/*") {
            continue;
        }
        // A comma makes what stands before it one term.
        for term in field("License:")?.split(", and ") {
            all.insert(expression(term)?);
        }
    }
    let term = |one: &String| if all.len() > 1 && one.contains(" OR ") { format!("({one})") } else { one.clone() };
    Some(Vec::from_iter(all.iter().map(term)).join(" AND ")).filter(|text| (1..=EXPRESSION_BYTES).contains(&text.len()))
}

/// As an SPDX expression. Unpacking a package takes long, so the answer is kept in the store.
pub fn license_of(name: &str, deb: BlobRef, blobs: Blobs<'_>) -> Result<Option<String>> {
    let path = format!("usr/share/doc/{name}/copyright");
    let find = |archive, path: &str| -> Result<_> {
        let found =
            part(blobs.open(deb)?, archive).and_then(|part| part.find(|name| name.trim_start_matches("./") == path));
        Ok(found.ok().flatten())
    };
    let read = || {
        // The largest packages, such as compilers, mostly have a link there. Their list of files tells that without unpacking.
        if find("control.tar", "md5sums")?.is_some_and(|list| memchr::memmem::find(&list, path.as_bytes()).is_none()) {
            return Ok(None);
        }
        Ok(find("data.tar", &path)?.and_then(|bytes| licenses(&String::from_utf8_lossy(&bytes))))
    };
    blobs.noted(&path, deb, || blobs.remembered(&path, deb, read))
}

#[cfg(test)]
mod tests {
    use super::licenses;

    #[test]
    fn every_licence_of_the_sources_counts() {
        let of = |fields: &[&str]| {
            let paragraphs =
                String::from_iter(fields.iter().map(|field| format!("\nFiles: *\nLicense: {field}\n text\n")));
            licenses(&format!("Format: x\n{paragraphs}\nFiles: debian/*\nLicense: GPL-3\n\nLicense: Zlib\n text\n"))
        };
        for (fields, expected) in [
            (&["Expat", "Expat"][..], "MIT"),
            (
                &["GPL-2+ with OpenSSL exception or Artistic", "curl"],
                "(GPL-2.0-or-later OR LicenseRef-Artistic) AND curl",
            ),
            (&["ISC or BSD-2-clause, and public-domain"], "(ISC OR BSD-2-Clause) AND LicenseRef-public-domain"),
        ] {
            assert_eq!(of(fields).as_deref(), Some(expected));
        }
        assert_eq!((of(&["MIT", ""]), of(&[]), licenses("Files: *\nLicense: MIT\n")), (None, None, None));
    }
}
