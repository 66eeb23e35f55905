//! One folder for each ecosystem. They share the builder's plain types, and never each other's insides.

mod apt;
mod cargo;
mod conda;
mod files;
mod git;
mod go;
mod huggingface;
mod maven;
mod npm;
mod oci;
mod pypi;

use super::input::InputFile;
use super::job::Kind;
use crate::console::Result;

/// In the order in which they are read: one that hands entries over comes before their taker.
pub const ALL: &[Kind] = &[
    Kind::of::<conda::Conda>(),
    Kind::of::<cargo::Cargo>(),
    Kind::of::<npm::Npm>(),
    Kind::of::<pypi::Pypi>(),
    Kind::of::<go::Go>(),
    Kind::of::<maven::Maven>(),
    Kind::of::<apt::Apt>(),
    Kind::of::<huggingface::HuggingFace>(),
    Kind::of::<oci::Oci>(),
    Kind::of::<git::Git>(),
    Kind::of::<files::Files>(),
];

pub fn owner_by_name(name: &str) -> Option<&'static Kind> {
    ALL.iter().find(|kind| (kind.claims_name)(name))
}

/// Whose lock file this is: by its name, and failing that by its content.
pub fn owner(lock: &InputFile) -> Result<&'static Kind> {
    if let Some(kind) = owner_by_name(&lock.name()) {
        return Ok(kind);
    }
    let text = lock.read()?;
    ALL.iter().find(|kind| (kind.claims_text)(&text)).ok_or_else(|| {
        lock.error(None, "it is not a lock file of any known format")
            .hint("name the file that the project's own tool writes to pin versions, such as Cargo.lock")
    })
}
