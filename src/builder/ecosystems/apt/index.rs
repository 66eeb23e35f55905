//! `Packages` and `Release`. Locks hold a signature over these bytes, so their spelling can never change.
//!
//! That is also why nothing is compressed: a compressor's output differs between its versions.

use super::package::Package;
use crate::builder::model::Artifact;
use crate::format::Digest;

/// apt refuses a repository whose origin, label or suite has changed. setup.sh names these too.
pub const ORIGIN: &str = "sealift";
pub const SUITE: &str = "sealift";

/// apt silently ignores an index that is dated before the one it has, so with real dates a rollback would not take.
pub const DATE: &str = "Wed, 01 Jan 2020 00:00:00 UTC";

pub struct Index {
    pub release: String,
    /// Each `Packages`, after its folder in the suite.
    pub lists: Vec<(String, String)>,
}

impl Index {
    pub fn new<'a>(
        origin: &str,
        architectures: &[String],
        packages: impl Iterator<Item = (&'a Artifact, &'a Package)>,
    ) -> Self {
        let mut packages: Vec<_> = packages.collect();
        packages.sort_by_key(|(artifact, package)| (&package.name, &package.version, artifact.checksum));
        let mut release = format!(
            "Origin: {origin}\nLabel: {origin}\nSuite: {SUITE}\nCodename: {SUITE}\nDate: {DATE}\n\
             Architectures: {}\nComponents: main\nAcquire-By-Hash: yes\nSHA256:\n",
            architectures.join(" ")
        );
        let mut lists = Vec::new();
        for architecture in architectures {
            let is_listed = |package: &Package| package.indexes.is_empty() || package.indexes.contains(architecture);
            let listed = packages.iter().filter(|(_, package)| is_listed(package));
            let list: String = listed.map(|(artifact, package)| paragraph(artifact, package)).collect();
            let folder = format!("main/binary-{architecture}");
            release.push_str(&format!(" {} {} {folder}/Packages\n", Digest::of(list.as_bytes()), list.len()));
            lists.push((folder, list));
        }
        Self { release, lists }
    }
}

fn paragraph(artifact: &Artifact, package: &Package) -> String {
    let size = artifact.size.map(|size| format!("Size: {size}\n")).unwrap_or_default();
    let sha256 = artifact.checksum.sha256().map(|digest| format!("SHA256: {digest}\n")).unwrap_or_default();
    format!("{}Filename: {}\n{size}{sha256}\n", package.control, package.pool_path())
}
