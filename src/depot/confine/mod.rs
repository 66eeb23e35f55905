//! Permanently takes from a process every right that its job does not need.
//!
//! `paths` (Landlock) says which files it may touch, and `calls` (seccomp) which system calls it may make. The order
//! matters. Landlock binds only the calling thread and those that it starts later, so it comes before a runtime starts.
//! Starting a runtime takes calls that seccomp must forbid, so seccomp comes after. [`Options::confine_around`] keeps
//! that order.

mod calls;
mod paths;
mod process;

use std::fmt::{self, Display};
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};

use clap::ValueEnum;

use crate::console::{self, Error, Result};

/// What a job needs. Each path must already exist.
#[derive(Clone, Copy)]
pub enum Policy<'a> {
    /// Reads the store, and uses the listeners and logs that are already open. It can be handed a log on one socket.
    Serve { store: &'a Path, log_opener: Option<RawFd> },
    /// Opens logs for appending, and hands them to the server.
    OpenLogs { files: &'a [PathBuf] },
    /// Reads the socket that is already open, and writes the spool.
    Receive { spool: &'a Path },
    /// Reads bundles, writes the store, and clears a spool that it watches.
    Import { store: &'a Path, inputs: &'a [PathBuf], spool: Option<&'a Path> },
    /// Reads bundles and the store.
    Verify { store: &'a Path, inputs: &'a [PathBuf] },
}

impl Policy<'_> {
    fn promise(self) -> &'static str {
        match self {
            Self::Serve { .. } => "cannot open a connection, run a program or write to the store",
            Self::OpenLogs { .. } => "cannot use the network, run a program or do more to a file than append",
            Self::Receive { .. } => "cannot send, run a program or write outside the spool",
            Self::Import { spool: None, .. } => "cannot use the network, run a program or write outside the store",
            Self::Import { .. } => "cannot use the network, run a program or write outside the store and the spool",
            Self::Verify { .. } => "cannot use the network, run a program or write a file",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Layer {
    Seccomp,
    Landlock,
    NoNewPrivs,
}

impl Layer {
    fn remedy(self) -> &'static str {
        match self {
            Self::Seccomp => "use an x86-64 or AArch64 kernel that is built with CONFIG_SECCOMP_FILTER",
            Self::Landlock => {
                "use Linux 5.13 or later with `landlock` in its `lsm=` list; \
                 a container must allow the three landlock_* system calls"
            }
            Self::NoNewPrivs => "let this process call prctl(PR_SET_NO_NEW_PRIVS)",
        }
    }
}

impl Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Seccomp => "seccomp",
            Self::Landlock => "landlock",
            Self::NoNewPrivs => "no-new-privs",
        })
    }
}

/// Whether the kernel took a layer, and if not, why.
enum Outcome {
    /// With what to say if the kernel has only part of it.
    InForce(Option<String>),
    Missing(String),
}

#[derive(clap::Args, Clone, Debug, Default)]
#[group(id = "confinement")]
pub struct Options {
    /// Run even if the kernel lacks this layer of confinement. A layer that it has is always used
    #[arg(long, value_name = "LAYER", value_delimiter = ',')]
    pub allow_missing: Vec<Layer>,
}

impl Options {
    /// Confines this process, which must have one thread, and says what is in force.
    /// Open sockets and logs first, and read outside input only afterwards.
    pub fn confine(&self, policy: Policy) -> Result<()> {
        self.confine_around(policy, || Ok(()))
    }

    /// The same, for a job with a runtime. `start` builds it, with files already confined but system calls not yet.
    pub fn confine_around<T>(&self, policy: Policy, start: impl FnOnce() -> Result<T>) -> Result<T> {
        process::ensure_one_thread()?;
        process::close_inherited_sockets()?;
        let no_new_privs = self.require(Layer::NoNewPrivs, process::forbid_new_privileges())?;
        let landlock = self.require(Layer::Landlock, paths::restrict(policy)?)?;
        let started = start()?;
        let seccomp = self.require(Layer::Seccomp, calls::restrict(policy)?)?;

        let names: Vec<_> = [seccomp, landlock, no_new_privs].iter().flatten().map(Layer::to_string).collect();
        match names.as_slice() {
            [] => console::warn("not confined at all"),
            [_, _, _] => console::note(format_args!("confined ({}): {}", names.join(", "), policy.promise())),
            _ => console::note(format_args!("confined in part ({})", names.join(", "))),
        }
        Ok(started)
    }

    /// Gives the layer if it is in force.
    fn require(&self, layer: Layer, outcome: Outcome) -> Result<Option<Layer>> {
        let why = match outcome {
            Outcome::Missing(why) => why,
            Outcome::InForce(in_part) => {
                console::verbose(format_args!("{layer} is in force"));
                if let Some(how_far) = in_part {
                    console::note(format_args!("this kernel has an older {layer}: {how_far}"));
                }
                return Ok(Some(layer));
            }
        };
        if self.allow_missing.contains(&layer) {
            console::warn(format_args!("running without {layer}: {why}"));
            return Ok(None);
        }
        Err(Error::failed(format!("cannot confine this process with {layer}: {why}"))
            .hint(layer.remedy())
            .hint(format!("to run with weaker confinement, pass `--allow-missing {layer}`")))
    }
}
