//! Files and signals, as every part of both programs needs them. Nothing here knows of stores or bundles.

pub mod durable;
pub mod file;
pub mod interrupt;
