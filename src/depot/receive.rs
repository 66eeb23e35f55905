//! `sealift-depot receive`: the isolated end of the UDP link.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::confine::{self, Policy};
use crate::console::{self, Result, Status, units};
use crate::diode::parse_address;
use crate::diode::receiver::{Limits, Receiver};

#[derive(clap::Args)]
pub struct Args {
    /// This host's IP address and port, or a multicast group's
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    listen: SocketAddr,
    /// The folder in which each file appears as <sha256>.sealift, once it is whole
    #[arg(long, value_name = "DIR")]
    spool: PathBuf,
    /// The network interface for a multicast or link-local address
    #[arg(long, value_name = "NAME")]
    interface: Option<String>,
    /// The most that the spool may hold, apart from refused files [default: all of the disk but 1 GiB]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size)]
    max_spool: Option<u64>,
    /// How long to keep an incomplete file of which nothing more arrives
    #[arg(long, default_value = "7d", value_name = "DURATION", value_parser = units::parse_duration)]
    expire: Duration,
    #[command(flatten)]
    confinement: confine::Options,
}

pub fn run(args: Args) -> Result<Status> {
    let receiver = Receiver::open(args.listen, args.interface.as_deref(), &args.spool)?;
    args.confinement.confine(Policy::Receive { spool: &args.spool })?;
    console::note(format_args!("listening on {}", receiver.address()));
    receiver.run(Limits { spool_bytes: args.max_spool, expire: args.expire })?;
    console::note("stopped");
    Ok(Status::Done)
}
