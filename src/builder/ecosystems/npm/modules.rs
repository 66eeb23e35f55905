//! What deno fetches file by file: JSR packages, and modules that are imported by URL.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use super::{Facts, Npm, Shared};
use crate::builder::ecosystem::{Pinned, Resolver};
use crate::builder::fetch::Wanted;
use crate::builder::model::{Artifact, Checksum, Fetched, Missing, Place, PublicUrl, Purl};
use crate::builder::routes::{BINARY, JSON, RouteTable, Setting};
use crate::builder::toolkit::{parsing, pin};
use crate::console::{Error, Result};
use crate::format::BlobRef;

pub const JSR: &str = "https://jsr.io/";
const PREFIX: &str = "jsr/";
const LISTING_BYTES: u64 = 64 << 20;
/// Deno tells these by their names if a server does not say what they are.
const EXTENSIONS: [&str; 10] = [".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs", ".json", ".wasm"];

pub enum Module {
    /// Its checksum is that of the list of its files.
    Jsr {
        name: String,
        version: String,
    },
    Remote(PublicUrl),
}

#[derive(Default)]
pub struct Modules {
    pub wanted: Vec<(Module, Checksum, Place)>,
    pub warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Listing {
    manifest: BTreeMap<String, Listed>,
}

#[derive(Deserialize)]
struct Listed {
    size: u64,
    checksum: String,
}

impl Module {
    pub fn purl(&self) -> Result<Purl> {
        match self {
            Self::Jsr { name, version } => Purl::keeping_case("jsr", name, version, &[]),
            Self::Remote(url) => Purl::new("generic", url.host(), "", &[("download_url", &url.to_string())]),
        }
    }
}

fn pin(purl: &Purl, path: Option<String>, url: PublicUrl, checksum: Checksum, place: &Place) -> (Artifact, Facts) {
    let artifact = Artifact::new(purl.clone(), path.clone().unwrap_or_else(|| url.file_name()), checksum, place);
    (Artifact { url: Some(url), ..artifact }, Facts::Module { jsr: path })
}

/// A JSR package's files, from its list.
fn files(
    listing: &Artifact,
    blob: BlobRef,
    registry: &PublicUrl,
    place: &Place,
    resolver: &Resolver<'_>,
) -> Result<Vec<(Artifact, Facts)>> {
    let unreadable =
        |cause: &dyn std::fmt::Display| Error::failed(format!("the list of its files cannot be read: {cause}"));
    if blob.size > LISTING_BYTES {
        return Err(unreadable(&"it is too long"));
    }
    let bytes = resolver.fetcher.blobs().read(blob)?;
    let Listing { manifest } =
        parsing::INDEX.parse(&bytes, || serde_json::from_slice(&bytes))?.map_err(|cause| unreadable(&cause))?;
    let file = |(path, Listed { size, checksum }): (String, Listed)| {
        let is_inside = path.starts_with('/') && path.split('/').skip(1).all(|part| !["", ".", ".."].contains(&part));
        let checksum = checksum.strip_prefix("sha256-").and_then(|digits| Checksum::from_hex("sha256", digits));
        let checksum = checksum
            .filter(|_| is_inside)
            .ok_or_else(|| unreadable(&format_args!("its entry for {path} is malformed")))?;
        let path = format!("{}{path}", listing.name.trim_end_matches("_meta.json"));
        let (artifact, facts) = pin(&listing.purl, Some(path.clone()), registry.below(&path), checksum, place);
        Ok((Artifact { size: Some(size), ..artifact }, facts))
    };
    manifest.into_iter().map(file).collect()
}

pub fn resolve(npm: &Npm, resolver: &mut Resolver<'_>, pinned: &mut Pinned<Npm>) -> Result<()> {
    let mut listings = Vec::new();
    for (module, checksum, place) in &npm.modules.wanted {
        match module {
            Module::Remote(url) => pinned.artifacts.push(pin(&module.purl()?, None, url.clone(), *checksum, place)),
            Module::Jsr { name, version } => {
                let path = format!("{name}/{version}_meta.json");
                listings
                    .push((pin(&module.purl()?, Some(path.clone()), npm.jsr.below(&path), *checksum, place), place));
                pinned.shared.jsr = Some(npm.jsr.clone());
            }
        }
    }
    let locate = |((artifact, _), _): &((Artifact, Facts), _)| Ok((&npm.jsr.below(&artifact.name)).into());
    for ((listing, place), blob) in
        pin::fetch(resolver.fetcher, listings, |((artifact, _), _)| Wanted::from(artifact), locate)?
    {
        match blob.and_then(|blob| files(&listing.0, blob, &npm.jsr, place, resolver)) {
            Ok(files) => pinned.artifacts.extend(files.into_iter().chain([listing])),
            Err(reason) => resolver.missing.push(Missing::new(&listing.0.purl, [place], reason)),
        }
    }
    pinned.warnings.extend(npm.modules.warnings.iter().cloned());
    Ok(())
}

pub fn render(shared: &Shared, files: &[Fetched<'_, Facts>], table: &mut RouteTable<'_>) -> Result<()> {
    let mut versions = BTreeMap::<_, BTreeMap<_, _>>::new();
    for file in files {
        match (file.facts, &file.artifact.url) {
            (Facts::Module { jsr: Some(path) }, _) => {
                table.artifact(&format!("{PREFIX}{path}"), BINARY, file, None)?;
                if let [scope, name, version] = path.split('/').collect::<Vec<_>>()[..] {
                    versions
                        .entry((scope, name))
                        .or_default()
                        .insert(version.trim_end_matches("_meta.json"), json!({}));
                }
            }
            (Facts::Module { jsr: None }, Some(url)) => {
                let route = table.file_at(url, file, None)?;
                if !EXTENSIONS.iter().any(|extension| file.artifact.name.ends_with(extension)) {
                    route.content.media_type = "text/javascript".parse()?;
                }
            }
            _ => {}
        }
    }
    for ((scope, name), versions) in versions {
        let document = json!({ "scope": scope.trim_start_matches('@'), "name": name, "versions": versions });
        table.document(&format!("{PREFIX}{scope}/{name}/meta.json"), JSON, document.to_string())?;
    }
    if let Some(registry) = &shared.jsr {
        table.origin(registry, PREFIX)?;
        table.setup("export JSR_URL=\"${SEALIFT_URL}jsr/\"\n");
        table.variables(&[("JSR_URL", Setting::UrlOf(PREFIX))]);
    }
    Ok(())
}
