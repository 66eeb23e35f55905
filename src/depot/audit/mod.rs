//! Finds bridges out of a sandbox, by the rules in docs/sandbox.md.
//!
//! `host` judges this machine and `topology` a described network. Both end in a `report`.
//! `self_test` tests the depot's own confinement.

mod host;
mod report;
mod self_test;
mod topology;

use std::path::PathBuf;

use clap::ArgGroup;

use super::confine;
use crate::console::{Result, Status};

/// Find bridges out of the sandbox, on this host or in a described network
///
/// Nothing leaves this host, and nothing is changed. Each finding gives the rule, the evidence and the fix.
/// The exit status is 3 if any rule is broken.
#[derive(clap::Args, Debug)]
#[command(group(ArgGroup::new("mode").required(true)))]
#[command(mut_arg("allow_missing", |arg| arg.conflicts_with_all(["sandbox", "topology"])))]
pub struct Args {
    /// Check this host, whose interfaces to the sandbox are these (`lo` if it has none)
    #[arg(long, value_name = "IFACE", num_args = 1.., group = "mode")]
    sandbox: Vec<String>,

    /// The interface on which the one-way link arrives
    #[arg(long, value_name = "IFACE", conflicts_with_all = ["topology", "job"])]
    diode: Option<String>,

    /// Check the network that this TOML file describes, and print each path out
    #[arg(long, value_name = "FILE", group = "mode")]
    topology: Option<PathBuf>,

    /// Print the topology as a Graphviz drawing, for `dot -Tsvg`
    #[arg(long, conflicts_with_all = ["sandbox", "job", "json"])]
    dot: bool,

    /// Confine a child as this job is confined, and show each forbidden act failing
    #[arg(long = "self", value_name = "JOB", num_args = 0..=1, default_missing_value = "serve", group = "mode")]
    job: Option<self_test::Job>,

    /// Be that child, with this folder to work in
    #[arg(long, hide = true, conflicts_with_all = ["sandbox", "topology"])]
    child_in: Option<PathBuf>,

    #[command(flatten)]
    confinement: confine::Options,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<Status> {
    match (&args.topology, args.job, &args.child_in) {
        (Some(file), ..) if args.dot => topology::draw(file),
        (Some(file), ..) => topology::audit(file)?.show(args.json),
        (None, Some(job), None) => self_test::audit(job, &args.confinement, args.json),
        (None, Some(job), Some(folder)) => self_test::attempt(job, &args.confinement, folder),
        (None, None, _) => host::audit(&args.sandbox, args.diode.as_deref())?.show(args.json),
    }
}
