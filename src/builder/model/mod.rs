//! The plain types that the builder and its ecosystems share.

mod artifact;
mod checksum;
mod missing;
pub mod placeholder;
mod platform;
mod policy;
mod purl;
mod url;

pub use self::url::PublicUrl;
pub use artifact::{Artifact, Place};
pub use checksum::{Checksum, Summer, Sums};
pub use missing::Missing;
pub use platform::{Arch, Os, Platform};
pub use policy::{Policy, Rule};
pub use purl::Purl;
