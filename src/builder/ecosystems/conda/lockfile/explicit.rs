//! Lists of URLs under `@EXPLICIT`, as `conda list --explicit` and `conda-lock --kind explicit` write them.

use percent_encoding::percent_decode_str;
use serde_json::json;

use super::{Entries, Entry, Reader, is_remote, known};
use crate::builder::ecosystems::conda::address::NOARCH;
use crate::console::Result;

pub fn read(text: &str, reader: &mut Reader<'_>) -> Result<Entries> {
    let mut stated = None;
    let mut entries = Vec::new();
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        let place = reader.file.place(Some(number));
        if let Some(comment) = line.strip_prefix('#').map(str::trim) {
            stated = stated.or(comment.strip_prefix("platform:").map(str::trim));
            // conda-lock hides Python packages from conda in comments.
            if let Some((name, location)) = comment.strip_prefix("pip ").and_then(|rest| rest.split_once(" @ ")) {
                let location = location.trim();
                entries.extend(reader.pypi(name.trim(), &version_in(location), location, None, place)?);
            }
        } else if let Some(word) = line.split_whitespace().next().filter(|it| !it.eq_ignore_ascii_case("@EXPLICIT")) {
            let (location, digest) = word.split_once('#').unwrap_or((word, ""));
            let is_file = location.ends_with(".conda") || location.ends_with(".tar.bz2");
            if !is_file && !is_remote(location) {
                return Err(reader.file.error(Some(number), "it is not the address of a package"));
            }
            let fields = match digest.strip_prefix("sha256:").unwrap_or(digest) {
                "" => json!({}),
                digits if digits.len() > 32 => json!({ "sha256": digits }),
                digits => json!({ "md5": digits }),
            };
            entries.push(reader.conda(location, known(fields), place)?);
        }
    }
    // A list is for one platform, which its `noarch` packages do not tell.
    let seen = entries.iter().filter_map(|entry| match entry {
        Entry::Conda(row) => Some(row.address.subdir.as_str()),
        _ => None,
    });
    let mut subdirs: Vec<String> = seen.chain(stated).filter(|subdir| *subdir != NOARCH).map(Into::into).collect();
    subdirs.dedup();
    Ok(entries.into_iter().map(|entry| (subdirs.clone(), entry)).collect())
}

/// The version in the name of a wheel or a source archive; empty for anything else.
fn version_in(location: &str) -> String {
    let file = location.split(['#', '?']).next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
    let file = percent_decode_str(file).decode_utf8_lossy();
    let of_source =
        || [".tar.gz", ".zip", ".tar.bz2"].iter().find_map(|end| file.strip_suffix(end))?.rsplit('-').next();
    if file.ends_with(".whl") { file.split('-').nth(1) } else { of_source() }.unwrap_or_default().into()
}
