//! The layout of a keys folder, by which a signing key is kept from being carried or shown to a package's code.

use std::path::Path;

pub const PRIVATE: &str = "private";
pub const TRUST: &str = "trust";
/// In `private/`. It signs no release.
pub const REPOSITORY_KEY: &str = "apt-key";

/// Whether a path is in a keys folder's `private/`.
pub fn is_private(file: &Path) -> bool {
    file.parent().is_some_and(|folder| folder.ends_with(PRIVATE) && folder.with_file_name(TRUST).join("1").is_dir())
}
