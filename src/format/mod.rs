//! Format 1: bytes to types and back, with no disk, network or clock.
//!
//! `docs/format.md` is the specification. Every document has exactly one encoding, so
//! that two readers cannot disagree about what a signer meant.

mod about;
mod canonical;
mod digest;
mod headers;
mod key;
mod label;
pub mod limits;
mod member;
mod name;
mod naming;
pub mod page;
mod pattern;
pub mod query;
mod release;
pub mod reserved;
mod root;
mod route;
pub mod sketch;
mod snapshot;
mod time;

#[cfg(test)]
mod tests;

pub use about::Datum;
#[cfg(feature = "builder")]
pub use about::{About, about_of};
pub use canonical::{Document, FormatError, encode_line};
pub(crate) use canonical::{ensure, text_type};
pub use digest::{BlobRef, Digest, Hasher, hex, unhex};
pub use headers::Headers;
pub use key::PublicKey;
pub use label::{Label, Part};
pub use member::{Encoding, Member, Payload, PieceChecksum, piece_count, piece_length};
pub use name::{Channel, Reference, ReleaseName, RoutePath, Sequence, is_insertable};
pub use naming::{Addition, NameRule, Naming};
pub use pattern::ChannelPattern;
pub use release::Release;
pub use root::{Role, Root};
#[cfg(feature = "builder")]
pub use route::MediaType;
pub use route::{Content, Insertion, Route};
#[cfg(feature = "builder")]
pub use snapshot::MissRule;
pub use snapshot::{Origin, PageRef, Snapshot};
pub use time::Time;
