//! The plain types that the builder and its ecosystems share. None of them reads a file or opens a connection.

mod artifact;
mod checksum;
pub mod fingerprint;
mod handover;
mod install;
mod missing;
pub mod placeholder;
mod platform;
mod policy;
mod profile;
mod purl;
mod subject;
mod suggest;
pub mod time;
mod url;

pub use self::url::PublicUrl;
pub use artifact::{Artifact, Fetched, Place};
pub use checksum::{Checksum, MultiHasher, Sums, digest_of};
pub use handover::{CratePin, Found, GitPin, Handover, PipPart, PypiPin, is_commit_id};
pub use install::Install;
pub use missing::{Missing, UNDATED};
pub use platform::{Arch, Os, Platform};
#[cfg(test)]
pub use policy::Verdict;
pub use policy::{Order, Osv, Policy, PurlType, Rule, VersionOrder, Versions};
pub use profile::{Client, HostTraces, Profile, ProjectTraces, StandIn};
pub use purl::Purl;
pub use subject::{SourcePackage, Subject};
pub use suggest::suggest;
