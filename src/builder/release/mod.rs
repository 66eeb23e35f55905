//! Signing a snapshot, and writing its bundles.

pub mod keys;
pub mod outbox;
