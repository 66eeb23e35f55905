//! Who may sign, and which release follows which. No disk, network or clock.
//!
//! [`Signed`] is bytes with signatures that nobody has checked. [`Chain`] and
//! [`VerifiedRelease`] can only be made by checking them.

mod chain;
mod chains;
mod entry;
mod error;
mod forgotten;
mod ledger;
mod signature;
#[cfg(test)]
mod tests;

pub use chain::{Chain, VerifiedRelease};
pub use chains::{Chains, Team};
pub use entry::{Entry, SeenPack, State};
pub use error::TrustError;
pub use ledger::{Exceptions, Ledger};
pub use signature::{Namespace, Signature, Signed};
