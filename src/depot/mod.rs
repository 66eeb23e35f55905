//! The isolated side: import bundles, and serve a table of routes.
//!
//! Nothing here can open a connection or resolve a name, and nothing here knows an ecosystem.

mod audit;
mod cli;
mod confine;
mod examples;
mod import;
mod init;
mod key_file;
mod logs;
mod man;
mod operate;
mod preview;
mod recall;
mod receive;
mod serve;
mod setup;
mod state;
mod status;
mod teams;
mod ticket;
mod verify;

pub use cli::main;
