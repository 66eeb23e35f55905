//! The files of the GOPROXY protocol.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufReader, Read};

use zip::result::ZipError;

use super::sum::unreadable;
use super::{ModuleFile, Part, escape};
use crate::builder::ecosystem::Fetched;
use crate::builder::model::PublicUrl;
use crate::builder::site::{JSON, Site, TEXT};
use crate::console::Result;
use crate::format::{Headers, encode_line};
use crate::store::Store;

/// Go's own limit.
const GO_MOD_BYTES: u64 = 16 << 20;

/// Whether it ends in a time and a commit, as the versions that Go makes up for untagged commits do.
fn is_pseudo(version: &semver::Version) -> bool {
    let mut parts = version.pre.rsplit(['-', '.']);
    parts.nth(1).is_some_and(|time| time.len() == 14 && time.bytes().all(|b| b.is_ascii_digit()))
}

/// What a proxy would serve for a module whose go.mod has no line of its own in go.sum.
fn go_mod_in(zip: &Fetched<'_, ModuleFile>, store: &Store) -> Result<Vec<u8>> {
    let ModuleFile { module, version, .. } = zip.facts;
    let mut archive = zip::ZipArchive::new(BufReader::new(store.open_blob(zip.blob)?)).map_err(unreadable)?;
    let mut bytes = Vec::new();
    match archive.by_name(&format!("{module}@{version}/go.mod")) {
        Err(ZipError::FileNotFound) => return Ok(format!("module {module}\n").into()),
        entry => entry.map_err(unreadable)?.take(GO_MOD_BYTES).read_to_end(&mut bytes).map_err(unreadable)?,
    };
    Ok(bytes)
}

pub fn render(proxies: &[PublicUrl], files: &[Fetched<'_, ModuleFile>], site: &mut Site<'_>) -> Result<()> {
    let mods = files.iter().filter(|file| file.facts.part == Part::Mod);
    let mods: BTreeSet<_> = mods.map(|file| file.facts.path("mod")).collect();
    // Only versions with their source are listed, so that `go get` chooses one that it can have.
    let mut whole: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
    for file in files {
        let ModuleFile { module, version, part, .. } = file.facts;
        let path = |extension| format!("go/{}", file.facts.path(extension));
        let info = site.content(JSON, encode_line(&serde_json::json!({ "Version": version })))?;
        site.route(&path("info"), info.clone())?;
        site.artifact(&path(part.extension()), if *part == Part::Mod { TEXT } else { "application/zip" }, file)?;
        if *part == Part::Mod {
            continue;
        }
        if !mods.contains(&file.facts.path("mod")) {
            let go_mod = go_mod_in(file, site.store).map_err(|error| error.context(&file.artifact.purl))?;
            site.document(&path("mod"), TEXT, go_mod)?;
        }
        let parsed = semver::Version::parse(version.trim_start_matches('v'));
        whole.entry(escape(module)).or_default().extend(parsed.map(|parsed| (parsed, info)));
    }
    for (module, mut versions) in whole {
        let tagged = versions.keys().filter(|version| !is_pseudo(version)).map(|version| format!("v{version}\n"));
        site.document(&format!("go/{module}/@v/list"), TEXT, String::from_iter(tagged))?;
        if let Some((_, info)) = versions.pop_last() {
            site.route(&format!("go/{module}/@latest"), info)?;
        }
    }
    // Go asks whether a proxy also serves a checksum database. It also tries each prefix of an import
    // path as a module, but those misses look the same as a module that was wanted and not carried.
    site.misses("go/sumdb/", Headers::default(), &["/supported"])?;
    proxies.iter().try_for_each(|proxy| site.origin(&proxy.below(""), "go/"))?;
    site.setup(include_str!("setup.sh"));
    Ok(())
}
