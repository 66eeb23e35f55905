//! What ecosystems render into: the table of routes, documents with the depot's address left open, and set-up scripts.

pub mod list;
mod pages;
mod setup;
mod table;
mod template;

pub use pages::Author;
pub use setup::{Setting, Setup};
pub use table::{Finished, RouteTable, port_line};
pub use template::Template;

pub const BINARY: &str = "application/octet-stream";
pub const JSON: &str = "application/json";
pub const TEXT: &str = "text/plain; charset=utf-8";
