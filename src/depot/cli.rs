//! `sealift-depot`'s command line.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use super::examples::EXAMPLES;
use super::logs::{misses, opener, report};
use super::{audit, import, init, man, operate, recall, receive, serve, setup, status, teams, ticket, verify};
use crate::console::{self, Result, Status, help};
use crate::os::interrupt;
use crate::review::{sbom, scan};
use crate::store::{Store, check, collect};

/// Imports signed bundles, and serves them from local disk with no upstream
#[derive(Parser)]
#[command(
    name = "sealift-depot",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  sealift-depot init --trust /media/usb/trust   make a store that trusts these keys, once
  sealift-depot import /media/usb               verify and import the bundles there
  sealift-depot serve --listen 0.0.0.0:8080     serve every channel

Exit status: 0 done, 1 failed, 2 bad usage or input, 3 refused, 4 accepted but incomplete."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// The depot's store
    #[arg(long, global = true, env = "SEALIFT_STORE", value_name = "DIR", default_value = "/var/lib/sealift")]
    #[arg(hide_env_values = true, display_order = 100)]
    store: PathBuf,

    /// Also log each step on standard error
    #[arg(long, global = true, display_order = 101)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Make a store that trusts a root chain
    Init(init::Args),
    /// Show and change which team signs which channels
    Trust(teams::Args),
    /// Check bundles and show what they would do, changing nothing
    Verify(verify::Args),
    /// Verify bundles, store them, and activate what is complete
    Import(import::Args),
    /// Rebuild the files that `sealift send` sends one way over UDP
    Receive(receive::Args),
    /// Serve the store over HTTP
    Serve(Box<serve::Args>),
    /// Show each channel's release, what is waiting, and disk use
    Status(status::Args),
    /// Print a ticket, which shows one run one channel or release
    Ticket(ticket::Args),
    /// Show what one run was served, what it downloaded, and what it missed
    Report(report::Args),
    /// Rank what clients asked for and did not get
    Misses(misses::Args),
    /// Print a release's set-up script or variables, without the server
    Setup(setup::Args),
    /// Print a release's packages as a CycloneDX 1.6 bill of materials
    Sbom(sbom::Args),
    /// List a release's known vulnerabilities, and what no advisories cover
    Scan(scan::Args),
    /// List the releases that hold a package or a file
    Which(recall::Args),
    /// Stop serving a package or a file, in every release
    Block(recall::BlockArgs),
    /// Serve a blocked package or file again
    Unblock(recall::Args),
    /// Let a channel's releases arrive without becoming active
    Hold(operate::ChannelArgs),
    /// End a hold, and activate the newest release that it kept back
    Unhold(operate::ChannelArgs),
    /// Serve a kept release as its channel's current one
    Activate(operate::ActivateArgs),
    /// Stop keeping a release, so that `gc` can remove its files
    Forget(operate::ForgetArgs),
    /// Take a channel out of service, and stop keeping all its releases
    Retire(operate::ChannelArgs),
    /// Remove what no kept or waiting release needs
    Gc(collect::Options),
    /// Check every blob, and name what is damaged
    Fsck(check::Options),
    Audit(audit::Args),
    #[command(name = opener::COMMAND, hide = true)]
    LogOpener(opener::Args),
    #[command(flatten)]
    Documents(help::Documents),
}

fn run(Cli { command, store: dir, verbose }: Cli) -> Result<Status> {
    console::set_verbose(verbose);
    let store = || Store::open_depot(&dir);
    match command {
        Command::Init(args) => init::run(args, &dir),
        Command::Verify(args) => verify::run(args, &store()?),
        Command::Import(args) => import::run(args, &store()?),
        Command::Receive(args) => receive::run(args),
        Command::Serve(args) => serve::run(*args, store()?),
        Command::Status(args) => status::run(args, &dir),
        Command::Ticket(args) => ticket::run(args),
        Command::Report(args) => report::run(args),
        Command::LogOpener(args) => opener::run(args),
        Command::Misses(args) => misses::run(args),
        Command::Setup(args) => setup::run(args, &store()?),
        Command::Sbom(args) => sbom::run(args, &store()?),
        Command::Scan(args) => scan::run(args, &store()?),
        Command::Trust(args) => teams::run(args, &store()?),
        Command::Which(args) => recall::which(args, &store()?),
        Command::Block(args) => recall::block(args, &store()?),
        Command::Unblock(args) => recall::unblock(args, &store()?),
        Command::Hold(args) => operate::hold(args, &store()?),
        Command::Unhold(args) => operate::unhold(args, &store()?),
        Command::Activate(args) => operate::activate(args, &store()?),
        Command::Forget(args) => operate::forget(args, &store()?),
        Command::Retire(args) => operate::retire(args, &store()?),
        Command::Gc(options) => operate::gc(&options, &store()?),
        Command::Fsck(options) => check::run(&store()?, &options).map(|()| Status::Done),
        Command::Audit(args) => audit::run(args),
        Command::Documents(which) => which.run_with::<Cli>(EXAMPLES, || Ok(man::man_pages())),
    }
}

pub fn main() -> ExitCode {
    let outcome = run(help::parse(EXAMPLES));
    interrupt::obey();
    console::exit_code(outcome)
}

#[test]
fn every_example_parses() {
    help::assert_examples_parse::<Cli>(EXAMPLES);
}

#[test]
fn the_committed_man_pages_are_fresh() {
    man::assert_fresh(&help::render_man_pages::<Cli>(EXAMPLES).unwrap());
}
