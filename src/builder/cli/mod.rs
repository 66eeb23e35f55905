//! `sealift`'s command line, with a file for each command.

mod build;
mod diff;
mod earlier;
mod examples;
mod gc;
mod init;
mod keygen;
mod lock;
mod pack;
mod pins;
mod plan;
mod record;
mod rehearse;
mod restore;
mod send;
mod shared;
mod sign;
mod trust;
mod verbose;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::examples::EXAMPLES;
use self::shared::{PinArgs, StoreArg};
use super::rehearse::stage;
use super::sandbox::inside;
use crate::console::{self, Result, Status, help};
use crate::os::interrupt;
use crate::review::{sbom, scan};
use crate::store::{check, collect};

/// Turns tasks and lock files into signed bundles that cross an air gap one way
#[derive(Parser)]
#[command(
    name = "sealift",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  sealift record tasks                               run tasks, and pin what they fetch
  sealift init                                       write sealift.toml from what it finds
  sealift keygen --keys keys                         make the signing keys, once
  sealift build --keys keys --out out --with-trust   write all that a new depot needs
  sealift build --keys keys --out out --since 1      write what has changed since release 1

Exit status: 0 done, 1 failed, 2 bad usage or input, 3 refused, 4 accepted but incomplete."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    store: StoreArg,

    /// Say which caches, upstreams, credentials and native commands are used
    #[arg(long, global = true, display_order = 101)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run a task, and write down what it fetches
    Record(record::Args),
    #[command(name = inside::COMMAND, hide = true)]
    Trial,
    /// Find records and lock files, and write a manifest
    Init(init::Args),
    /// Make signing keys and the first root
    Keygen(keygen::Args),
    /// Show and change which keys are trusted
    Trust(trust::Args),
    /// Print what lock files pin, one purl a line
    Pins(pins::Args),
    /// Pin every file in sealift.lock
    Lock(PinArgs),
    /// Show what a build would carry, and what it cannot
    Plan(PinArgs),
    /// Prove with real clients and no network that the snapshot is enough
    Rehearse(rehearse::Args),
    #[command(name = stage::COMMAND, hide = true)]
    Stage(stage::Stage),
    /// Lock, fetch, sign the next release, and pack it
    Build(build::Args),
    /// Show the packages that one release adds to another, removes and changes
    Diff(diff::Args),
    /// Print a release's packages as a CycloneDX 1.6 bill of materials
    Sbom(sbom::Args),
    /// List a release's known vulnerabilities, and what no advisories cover
    Scan(scan::Args),
    /// Add signatures to a release, or co-sign another builder's
    Sign(sign::Args),
    /// Pack a release again: whole, as a delta, or in parts
    Pack(pack::Args),
    /// Send files one way over UDP, to `sealift-depot receive`
    Send(send::Args),
    /// Fill this store from bundles that it, or a lost one, wrote
    Restore(restore::Args),
    /// Remove what no kept release and no lock needs
    Gc(collect::Options),
    /// Check every blob, and name what is damaged
    Fsck(check::Options),
    #[command(flatten)]
    Documents(help::Documents),
}

fn run(Cli { command, store, verbose }: Cli) -> Result<Status> {
    if verbose {
        verbose::start()?;
    }
    interrupt::watch()?;
    match command {
        Command::Record(args) => record::run(args, &store.open()?),
        Command::Trial => inside::run(),
        Command::Init(args) => init::run(args),
        Command::Keygen(args) => keygen::run(args),
        Command::Trust(args) => trust::run(args, &store),
        Command::Pins(args) => pins::run(args),
        Command::Lock(args) => lock::run(args, &store.open()?),
        Command::Plan(args) => plan::run(args, &store.open()?),
        Command::Rehearse(args) => rehearse::run(args, &store.open()?),
        Command::Stage(args) => stage::run(args),
        Command::Build(args) => build::run(args, &store.open()?),
        Command::Diff(args) => diff::run(args, &store.open()?),
        Command::Sbom(args) => sbom::run(args, &store.open()?),
        Command::Scan(args) => scan::run(args, &store.open()?),
        Command::Sign(args) => sign::run(args, &store.open()?),
        Command::Pack(args) => pack::run(args, &store.open()?),
        Command::Send(args) => send::run(args),
        Command::Restore(args) => restore::run(args, &store.open()?),
        Command::Gc(options) => gc::run(&options, &store.open()?),
        Command::Fsck(options) => check::run(&store.open()?, &options).map(|()| Status::Done),
        Command::Documents(which) => which.run::<Cli>(EXAMPLES),
    }
}

pub fn main() -> ExitCode {
    let outcome = run(help::parse(EXAMPLES));
    // Ctrl-C reaches a running tool too, whose failure is then no news.
    interrupt::obey();
    console::exit_code(outcome)
}

#[test]
fn every_example_parses() {
    help::assert_examples_parse::<Cli>(EXAMPLES);
}
