//! The repository, and the settings that point apt at it.

use super::Shared;
use super::index::{Index, ORIGIN, SUITE};
use super::package::Package;
use crate::builder::model::Fetched;
use crate::builder::routes::{RouteTable, TEXT};
use crate::builder::toolkit::shell::quote;
use crate::console::{Error, Result};
use crate::format::{Digest, Headers};

const DEB: &str = "application/vnd.debian.binary-package";

pub fn render(shared: &Shared, packages: &[Fetched<'_, Package>], table: &mut RouteTable<'_>) -> Result<()> {
    let index = Index::new(ORIGIN, &shared.architectures, packages.iter().map(|file| (file.artifact, file.facts)));
    let signed = shared
        .signature
        .as_ref()
        .and_then(|signature| signature.certificate().zip(signature.clearsigned(&index.release)));
    let (certificate, in_release) = signed.ok_or_else(|| {
        Error::refused("the apt packages in the lock do not match its signature for them")
            .hint("the lock was edited or merged; restore it from version control, or run `sealift lock --upgrade`")
    })?;
    table.document(&format!("apt/dists/{SUITE}/InRelease"), TEXT, in_release)?;
    for (folder, list) in index.lists {
        let by_hash = format!("by-hash/SHA256/{}", Digest::of(list.as_bytes()));
        let content = table.content(TEXT, list)?;
        for name in ["Packages", &by_hash] {
            table.route(&format!("apt/dists/{SUITE}/{folder}/{name}"), content.clone())?;
        }
    }
    for file in packages {
        table.artifact(&format!("apt/{}", file.facts.pool_path()), DEB, file, file.facts.license())?;
    }
    table.misses("apt/", Headers::default(), &["/Release", "/Release.gpg"])?;
    table.setup_by_calling(include_str!("setup.sh"), "sealift_apt", &format!(" {}", quote(&certificate)));
    table.document("apt/key.asc", TEXT, certificate).map(drop)
}
