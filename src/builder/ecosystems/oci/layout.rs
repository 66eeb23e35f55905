//! Images in a folder that follows the OCI image layout specification.

use std::collections::BTreeSet;

use super::document::{self, Body, Descriptor, Document};
use super::resolve::DOCUMENT_BYTES;
use crate::builder::fetch::{Fetcher, Wanted};
use crate::builder::model::{Checksum, Platform};
use crate::builder::project::InputFile;
use crate::builder::toolkit::recording::Base;
use crate::console::{Error, Result};
use crate::format::BlobRef;

const TAG: &str = "org.opencontainers.image.ref.name";

fn copy_in(base: &Base, part: &Descriptor, fetcher: &Fetcher<'_>) -> Result<BlobRef> {
    let path = base.layout.join("blobs").join(part.digest.to_string().replace(':', "/"));
    let wanted =
        Wanted { checksum: Some(part.digest), size: Some(part.size), local: vec![path.clone()], ..Wanted::default() };
    let absent = || Error::bad_input(format!("{} is absent, or does not match its name", path.display()));
    fetcher.obtain(&[wanted], |_| Err(absent()))?.pop().unwrap_or_else(|| Err(absent()))
}

/// Puts an image's parts in the store, and gives their digests, the image's own first.
pub fn import(base: &Base, fetcher: &Fetcher<'_>, platforms: &BTreeSet<Platform>) -> Result<Vec<Checksum>> {
    let index = InputFile::named(&base.layout.join("index.json"));
    let Body::Index(mut open) =
        Document::parse(index.read()?.as_bytes()).map_err(|error| index.error(None, error))?.body
    else {
        return Err(index.error(None, "it lists no images"));
    };
    open.retain(|image| base.tag.as_deref().is_none_or(|tag| image.annotation(TAG) == Some(tag)));
    if open.len() != 1 {
        return Err(
            index.error(None, format!("it has {} such images, and not one; name one as oci:LAYOUT:TAG", open.len()))
        );
    }
    let mut digests = Vec::new();
    while let Some(manifest) = open.pop() {
        if digests.contains(&manifest.digest) {
            continue;
        }
        let blob = copy_in(base, &manifest, fetcher)?;
        if blob.size > DOCUMENT_BYTES {
            return Err(index.error(None, format!("{} is too large for a manifest", manifest.digest)));
        }
        digests.push(manifest.digest);
        match Document::parse(&fetcher.blobs().read(blob)?)?.body {
            Body::Index(children) => open.extend(document::wanted(&children, platforms).into_iter().cloned()),
            Body::Manifest { config, layers } => {
                for part in layers.iter().chain([&config]) {
                    copy_in(base, part, fetcher)?;
                    digests.push(part.digest);
                }
            }
        }
    }
    Ok(digests)
}
