//! The repositories, and the settings that point apt at one of them.

use super::index::{Index, ORIGIN, SUITE};
use super::os::Os;
use super::package::Package;
use super::{Repository, Shared, copyright};
use crate::builder::model::Fetched;
use crate::builder::routes::{RouteTable, TEXT};
use crate::builder::toolkit::shell::quote;
use crate::console::{Error, Result};
use crate::format::{Digest, Headers};
use crate::parallel;

pub const DEB: &str = "application/vnd.debian.binary-package";
const SCRIPT: &str = include_str!("setup.sh");

pub fn unsigned() -> Error {
    Error::refused("the apt packages in the lock do not match its signature for them")
        .hint("the lock was edited or merged; restore it from version control, or run `sealift lock --upgrade`")
}

/// Gives the repository's key.
fn serve(
    top: &str,
    repository: &Repository,
    packages: &[&Fetched<'_, Package>],
    table: &mut RouteTable<'_>,
) -> Result<String> {
    let index = Index::new(ORIGIN, &repository.architectures, packages.iter().map(|file| (file.artifact, file.facts)));
    let signature = repository.signature.as_ref();
    let signed = signature.and_then(|signature| signature.certificate().zip(signature.clearsigned(&index.release)));
    let (mut certificate, in_release) = signed.ok_or_else(unsigned)?;
    // A library may have been locked with another key.
    certificate.extend(
        repository
            .library
            .iter()
            .map(|library| &*library.key)
            .filter(|key| **key != certificate)
            .map(String::from)
            .next(),
    );
    table.document(&format!("{top}/dists/{SUITE}/InRelease"), TEXT, in_release)?;
    for (folder, list) in index.lists {
        let by_hash = format!("by-hash/SHA256/{}", Digest::of(list.as_bytes()));
        let content = table.content(TEXT, list)?;
        for name in ["Packages", &by_hash] {
            table.route(&format!("{top}/dists/{SUITE}/{folder}/{name}"), content.clone())?;
        }
    }
    let blobs = table.blobs;
    let licenses = parallel::map(packages, |file| match file.facts.license() {
        Some(stated) => Ok(Some(stated.into())),
        None => copyright::license_of(&file.facts.name, file.blob, blobs),
    });
    for (file, license) in packages.iter().zip(licenses) {
        table.artifact(&format!("{top}/{}", file.facts.pool_path()), DEB, file, license?.as_deref())?;
    }
    table.document(&format!("{top}/key.asc"), TEXT, certificate.clone())?;
    Ok(certificate)
}

fn hook() -> String {
    format!(" {}", quote(&include_str!("hook.bash").replace("# shellcheck shell=bash\n", "")))
}

pub fn render(shared: &Shared, packages: &[Fetched<'_, Package>], table: &mut RouteTable<'_>) -> Result<()> {
    let named = shared.distributions.iter().map(|(os, repository)| (Some(os), repository));
    let has_default = shared.distributions.is_empty() || shared.default.signature.is_some();
    let mut arguments = hook();
    for (os, repository) in named.chain(has_default.then_some((None, &shared.default))) {
        let top = os.map_or("apt".into(), Os::folder);
        let own: Vec<_> = packages.iter().filter(|file| file.facts.os.as_ref() == os).collect();
        let key = serve(&top, repository, &own, table)?;
        let (os, library) =
            (os.map(Os::to_string).unwrap_or_default(), repository.library.as_ref().map_or("", |suite| &suite.fields));
        arguments += &format!(" {} {top} {} {}", quote(&os), quote(&key), quote(library));
    }
    table.setup_by_calling(SCRIPT, "sealift_apt", &arguments);
    table.misses("apt/", Headers::default(), &["/Release", "/Release.gpg"])
}

pub fn absent(table: &mut RouteTable<'_>) {
    table.system_setup(format!("{SCRIPT}\nsealift_apt{}", hook()));
}
