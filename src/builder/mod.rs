//! The connected side: from lock files to signed bundles.
//!
//! ```text
//! manifest ─read─▶ wants ─resolve─▶ sealift.lock ─fetch─▶ blobs ─render─▶ snapshot ─sign─▶ release ─pack─▶ bundles
//! ```

mod cli;
mod commands;
mod ecosystem;
mod ecosystems;
mod examples;
mod fetch;
mod fingerprint;
mod folders;
mod input;
mod job;
mod keys;
mod license;
mod lock;
mod manifest;
mod model;
mod outbox;
mod page;
mod pinned;
mod pipeline;
mod project;
mod rehearse;
mod send;
mod setup;
mod site;
mod tool;

pub use cli::main;

use crate::parallel;
