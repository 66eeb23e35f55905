//! Audits the network namespace that this process runs in.
//!
//! `kernel` and `files` gather `facts` and decide nothing. `judge` decides and reads nothing.

mod facts;
mod files;
mod judge;
mod kernel;
mod known;
mod netlink;
mod roles;
#[cfg(test)]
mod tests;

use self::facts::Facts;
use self::roles::Roles;
use super::report::Report;
use crate::console::{Error, Result};

pub fn audit(sandbox: &[String], diode: Option<&str>) -> Result<Report> {
    let facts = gather()?;
    let roles = Roles::assign(&facts.interfaces, sandbox, diode)?;
    Ok(judge::judge(&facts, &roles))
}

fn gather() -> Result<Facts> {
    let mut facts = Facts::default();
    kernel::gather(&mut facts).map_err(|cause| {
        Error::failed(format!("cannot read this host's network state from the kernel: {cause}"))
            .hint("the audit needs netlink sockets: run it from a shell, outside any service that forbids them")
    })?;
    files::gather(&mut facts)?;
    Ok(facts)
}
