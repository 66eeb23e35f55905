//! What people and scripts see: errors with hints, progress, tables and escaping.
//!
//! Data goes to stdout and everything else to stderr. Every line passes through
//! [`escape`], so text from a package or a bundle cannot drive a terminal.

mod error;
mod escape;
mod expiry;
pub mod help;
mod metrics;
mod output;
mod progress;
mod redact;
mod table;
mod throttle;
pub mod units;

#[cfg(feature = "builder")]
pub use error::Upstream;
pub use error::{Error, IoContext, Result, Status};
pub use escape::escape;
pub use expiry::Expiry;
pub use metrics::Metrics;
pub use output::{exit_code, note, print, print_json, print_raw, report, set_verbose, to_json, verbose, warn};
pub use progress::Progress;
#[cfg(feature = "builder")]
pub use redact::{keep_secret, redact, replace_encoded};
pub use table::Table;
pub use throttle::Throttle;
