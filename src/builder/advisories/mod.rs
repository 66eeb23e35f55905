//! Known vulnerabilities, from records in OSV's format. Nothing here knows of any one ecosystem.
//!
//! ```text
//! [advisories] ─sources─▶ pinned zips ─record─▶ database ─versions─▶ findings
//!                              └─carry─▶ routes, for a scanner inside
//! ```

mod carry;
mod database;
mod record;
mod sources;
mod versions;

pub use self::database::Database;
pub use self::sources::{Pin, Sources};
pub use crate::review::findings::{Finding, Severity};
