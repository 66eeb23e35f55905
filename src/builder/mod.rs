//! The connected side: from lock files to signed bundles.
//!
//! ```text
//! manifest ─read─▶ wants ─resolve─▶ sealift.lock ─fetch─▶ blobs ─render─▶ snapshot ─sign─▶ release ─pack─▶ bundles
//! ```
//!
//! Each module uses only those before it in the table of `docs/architecture.md`.

mod advisories;
mod cli;
mod ecosystem;
mod ecosystems;
mod fetch;
#[cfg(any(fuzzing, test))]
pub mod fuzz;
mod library;
mod model;
mod pipeline;
mod project;
mod record;
mod rehearse;
mod release;
mod routes;
mod sandbox;
mod toolkit;

pub use cli::main;
