//! Signing a snapshot, and writing its bundles.

pub mod index;
pub mod keys;
pub mod outbox;
