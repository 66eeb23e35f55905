//! How one type of package URL names its packages and versions.

use super::order::Order;

/// What a rule of `deny` must know to be read, and to be held against packages of one type.
#[derive(Debug)]
pub struct PurlType {
    /// What follows `pkg:`.
    pub name: &'static str,
    /// How a package's name is written, for messages.
    pub form: &'static str,
    /// Whether its purls are made with `Purl::keeping_case`.
    pub keeps_case: bool,
    /// Gives one spelling for all the lower-case names that its registry takes for the same package.
    pub fold: fn(&str) -> String,
    /// Whether any package could have this folded name, in which `*` stands for any text.
    pub could_name: fn(&str) -> bool,
    pub versions: Versions,
    pub osv: Osv,
}

/// How an advisory in OSV's format names the type. One that has a package URL is matched by that.
#[derive(Clone, Copy, Debug)]
pub enum Osv {
    OnlyByPurl,
    Named(&'static str),
    /// Each release of a distribution has its own advisories. It gives the one that an OSV ecosystem stands for.
    ByRelease(fn(&str) -> Option<String>),
}

#[derive(Clone, Copy, Debug)]
pub enum Versions {
    Ordered(Order),
    /// A commit's id, or with the prefix `sha256:` an image's digest.
    Ids {
        prefix: &'static str,
    },
    /// Text that is only ever equal or not.
    Labels,
}

impl PurlType {
    pub fn folded(&self, name: &str) -> String {
        (self.fold)(&name.to_lowercase())
    }
}
