//! What a release holds and what it changes, derived from its routes alone, so that both sides of the gap agree.

mod diff;
mod package;
mod pages;
mod report;
pub mod sbom;

pub use diff::Diff;
#[cfg(feature = "builder")]
pub use package::{HOLDS, license};
pub use package::{Name, identity};
