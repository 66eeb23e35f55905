//! The repository, and the settings that point apt at it.

use super::Shared;
use super::index::{Index, ORIGIN, SUITE};
use super::package::Package;
use crate::builder::ecosystem::Fetched;
use crate::builder::setup::quote;
use crate::builder::site::{Site, TEXT};
use crate::console::{Error, Result};
use crate::format::{Datum, Digest, Headers};

const DEB: &str = "application/vnd.debian.binary-package";

pub fn render(shared: &Shared, packages: &[Fetched<'_, Package>], site: &mut Site<'_>) -> Result<()> {
    let index = Index::new(ORIGIN, &shared.architectures, packages.iter().map(|file| (file.artifact, file.facts)));
    let signed = shared.seal.as_ref().and_then(|seal| seal.certificate().zip(seal.in_release(&index.release)));
    let (certificate, in_release) = signed.ok_or_else(|| {
        Error::refused("the apt packages in the lock do not match its signature for them")
            .hint("the lock was edited or merged; restore it from version control, or run `sealift lock --upgrade`")
    })?;
    site.document(&format!("apt/dists/{SUITE}/InRelease"), TEXT, in_release)?;
    for (folder, list) in index.lists {
        let by_hash = format!("by-hash/SHA256/{}", Digest::of(list.as_bytes()));
        let content = site.content(TEXT, list)?;
        for name in ["Packages", &by_hash] {
            site.route(&format!("apt/dists/{SUITE}/{folder}/{name}"), content.clone())?;
        }
    }
    for file in packages {
        let route = site.artifact(&format!("apt/{}", file.facts.pool_path()), DEB, file)?;
        route.about.extend(file.facts.license().map(|license| ("license".into(), Datum::Text(license.into()))));
    }
    site.misses("apt/", Headers::default(), &["/Release", "/Release.gpg"])?;
    let piece = include_str!("setup.sh");
    site.setup(format!("{piece}\nsealift_apt {}\nunset -f sealift_apt\n", quote(&certificate)));
    site.document("apt/key.asc", TEXT, certificate).map(drop)
}
