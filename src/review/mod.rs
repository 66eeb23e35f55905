//! What a release holds and what it changes, derived from its routes alone, so that both sides of the gap agree.

mod diff;
pub mod findings;
mod package;
mod pages;
mod report;
pub mod sbom;
pub mod scan;

pub use diff::Diff;
pub use package::{Name, also_holds, identity};
#[cfg(feature = "builder")]
pub use package::{add_held, askers, license, spdx};
#[cfg(feature = "builder")]
pub use pages::{each_route, sketch};
