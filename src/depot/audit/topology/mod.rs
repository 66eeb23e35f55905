//! Audits a described network.
//!
//! `file` reads the text, `network` checks its names, `spread` follows an intruder through it, and
//! `judge` and `drawing` say what that shows.

mod drawing;
mod file;
mod judge;
mod network;
mod spread;

use std::path::Path;

use self::network::Network;
use self::spread::Spread;
use super::report::Report;
use crate::console::{self, Result, Status};

pub fn audit(path: &Path) -> Result<Report> {
    let network = Network::load(path)?;
    Ok(judge::judge(&network, &Spread::through(&network)))
}

pub fn draw(path: &Path) -> Result<Status> {
    let network = Network::load(path)?;
    let spread = Spread::through(&network);
    let report = judge::judge(&network, &spread);
    console::print_raw(drawing::graphviz(&network, &spread, &report.verdict()).as_bytes())?;
    Ok(report.status())
}
