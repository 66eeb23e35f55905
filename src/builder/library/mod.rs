//! Libraries: a whole repository, or named packages with all that they need. Nothing here knows of any one ecosystem.
//!
//! ```text
//! upstream ─Source─▶ catalog (on disk) ─▶ graph ─shortcut, search─▶ choice ─▶ lines of sealift.lock
//! ```
//!
//! The unit is a *build*: what a client installs for one version on some targets, such as a wheel or a .deb.

mod catalog;
mod choice;
mod digests;
mod entry;
mod graph;
mod lines;
mod needs;
mod numbers;
mod offer;
mod pages;
mod search;
mod settings;
mod shortcut;
#[cfg(test)]
mod tests;
mod writing;

pub use self::catalog::{Catalog, Encoded};
pub use self::choice::{ADVISORY, Choice, Limits, Lost, ROUND};
pub use self::digests::Hashed;
pub use self::entry::{Entry, File, Stored};
pub use self::lines::{Group, LeftOut, Lines, is_library_line};
pub use self::offer::{Build, Kind, Need, Offer, Size, Standing, Targets, all_targets};
pub use self::pages::Pages;
pub use self::settings::{Section, Settings};
pub use self::writing::{Keeping, Summary};
use crate::builder::model::Purl;
use crate::console::Result;

/// How an ecosystem's clients choose among builds.
pub trait Rules {
    /// Whether a build needs the others of its version beside it, as wheels for several versions of glibc do.
    const CARRIES_WHOLE_VERSIONS: bool = false;
    /// The feature that a client turns on unless it is told not to.
    const USUAL_FEATURE: Option<&str> = None;

    /// Gives a way to find, by position and in order, the builds of one package that a range and features allow.
    fn matcher(builds: &[Build<&str>]) -> impl Fn(&str, &[String]) -> Vec<usize>;

    /// The name that `[policy]` and `exclude` know a package by.
    fn public_name(name: &str) -> &str {
        name
    }

    fn purl(name: &str, version: &str) -> Result<Purl>;
}

/// An upstream, as far as choosing asks it. It writes what it learns in the catalog.
pub trait Source {
    /// The machines that the library is for. Bit N of [`Targets`] stands for number N.
    fn targets(&self) -> Vec<String>;

    /// Every package's name. It is asked only if a pattern needs it.
    fn names(&mut self, catalog: &mut Catalog) -> Result<Vec<String>> {
        Ok(catalog.names())
    }

    /// How many packages it likes to be asked for at once.
    fn round(&self) -> usize {
        ROUND
    }

    /// Brings these packages up to date. One that the catalog then lacks is not on the upstream.
    fn load(&mut self, _names: &[&str], _catalog: &mut Catalog) -> Result<()> {
        Ok(())
    }

    /// Finds out the needs of builds that were offered without, by package and position. Their order must stay.
    fn describe(&mut self, _builds: &[(&str, Vec<usize>)], _catalog: &mut Catalog) -> Result<()> {
        Ok(())
    }
}
