//! Moves opaque files one way over UDP. `docs/diode.md` is the specification.
//!
//! Nothing here knows what a bundle is, and nothing here decides what to trust: a file
//! that crosses is only known to match the digest that its datagrams gave.

pub mod advice;
mod coding;
mod layout;
pub mod receiver;
pub mod report;
#[cfg(feature = "builder")]
pub mod sender;
mod socket;
pub mod spool;
mod wire;

#[cfg(test)]
mod tests;

pub use socket::parse_address;
