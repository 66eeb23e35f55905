//! What go.mod and go.work say about other modules, and about the version of Go.

use std::collections::BTreeSet;

use super::sum::is_module;
use crate::builder::fetch::Blobs;
use crate::builder::project::InputFile;
use crate::console::{Error, Result, units};
use crate::format::BlobRef;

/// Go's own limit.
const GO_MOD_BYTES: u64 = 16 << 20;

pub fn read(blob: BlobRef, blobs: Blobs<'_>) -> Result<String> {
    if blob.size > GO_MOD_BYTES {
        return Err(Error::failed(format!("its go.mod is over the limit of {}", units::bytes(GO_MOD_BYTES))));
    }
    blobs.noted("go.mod", blob, || Ok(String::from_utf8_lossy(&blobs.read(blob)?).into_owned()))
}

/// Each directive's name and words. A block gives one for each of its lines.
fn directives(text: &str) -> impl Iterator<Item = (&str, Vec<&str>)> {
    let mut block = None;
    text.lines().filter_map(move |line| {
        let code = line.split("//").next().unwrap_or_default().trim();
        let mut words = code.split_whitespace().map(|word| word.trim_matches(['"', '`']));
        if let Some(name) = code.strip_suffix('(') {
            block = Some(name.trim());
            return None;
        }
        block = block.filter(|_| code != ")");
        Some((block.or_else(|| words.next())?, words.collect()))
    })
}

/// The modules and versions that it requires, or puts in the place of others.
pub fn versions(text: &str) -> impl Iterator<Item = (String, String)> {
    directives(text).filter_map(|(name, words)| match (name, &words[..]) {
        ("require", [module, version]) | ("replace", [.., "=>", module, version]) if is_module(module, version) => {
            Some(((*module).into(), (*version).into()))
        }
        _ => None,
    })
}

/// The same for a project's own file. `None` if it is absent, or leaves part of the answer to other folders.
pub fn versions_beside(sum: &InputFile) -> Option<BTreeSet<(String, String)>> {
    let text = sum.sibling("go.mod").read().ok().filter(|_| sum.name() == "go.sum")?;
    let is_local = |(name, words): (&str, Vec<&str>)| name == "replace" && matches!(words[..], [.., "=>", _]);
    let has_folders = directives(&text).any(is_local);
    (!has_folders).then(|| versions(&text).collect())
}

/// A warning if the project names a toolchain, which Go would download if the installed one is older.
pub fn toolchain_warning(sum: &InputFile) -> Option<String> {
    let file = sum.sibling(if sum.name() == "go.work.sum" { "go.work" } else { "go.mod" });
    let text = file.read().ok()?;
    let word =
        |wanted| directives(&text).find(|(name, _)| *name == wanted).and_then(|(_, words)| words.first().copied());
    let (toolchain, least) = (word("toolchain")?, word("go")?);
    Some(format!(
        "{} names the toolchain {toolchain}, which is not carried; the sandbox's own Go is used, and must be {least} or later",
        file.place(None)
    ))
}
