//! Landlock: the files that a job may touch. Newer kernels also refuse it ports and signals here,
//! which `calls` refuses on every kernel.

use std::io;
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope, make_bitflags,
};
use rustix::fs::{Mode, OFlags};

use super::{Outcome, Policy};
use crate::console::{self, Error, IoContext, Result};

/// The rights of this version are all denied, as far as the kernel knows them, unless granted below.
const NEWEST: ABI = ABI::V10;
const READ: BitFlags<AccessFs> = make_bitflags!(AccessFs::{ReadFile | ReadDir});
const APPEND: BitFlags<AccessFs> = make_bitflags!(AccessFs::{WriteFile | MakeReg});
/// Plain files and folders only: no links, devices or sockets.
const WRITE: BitFlags<AccessFs> = make_bitflags!(AccessFs::{
    ReadFile | ReadDir | WriteFile | Truncate | MakeReg | MakeDir | RemoveFile | RemoveDir | Refer
});

pub fn restrict(policy: Policy) -> Result<Outcome> {
    let (folders, inputs) = match policy {
        Policy::Serve { store, .. } => (vec![(store, READ)], &[][..]),
        Policy::OpenLogs { files } => {
            (files.iter().filter_map(|file| Some((file.parent()?, APPEND))).collect(), &[][..])
        }
        Policy::Receive { spool } => (vec![(spool, WRITE)], &[][..]),
        Policy::Import { store, inputs, spool } => {
            ([store].into_iter().chain(spool).map(|folder| (folder, WRITE)).collect(), inputs)
        }
        Policy::Verify { store, inputs } => (vec![(store, READ)], inputs),
    };
    let writes = folders.iter().any(|&(_, rights)| rights == WRITE);
    // Some kernels of RHEL 9 claim the version that has scopes, and refuse them.
    let (mut ruleset, has_scopes) = match deny_everything(true) {
        Ok(ruleset) => (ruleset, true),
        Err(_) => match deny_everything(false) {
            Ok(ruleset) => (ruleset, false),
            Err(why) => return Ok(Outcome::Missing(why)),
        },
    };
    for (folder, rights) in folders {
        grant(&mut ruleset, folder, rights).cannot("confine this process to", folder)?;
        let access = if rights == WRITE { "read and write" } else { "read" };
        console::verbose(format_args!("landlock lets this process {access} {}", folder.display()));
    }
    for input in inputs {
        // Landlock has no rules for a pipe, which needs none. Any other input that fails here
        // stays unreadable, and is reported in its turn while the rest are imported.
        match grant(&mut ruleset, input, READ) {
            Ok(()) => console::verbose(format_args!("landlock lets this process read {}", input.display())),
            Err(cause) => console::verbose(format_args!("landlock has no rule for {}: {cause}", input.display())),
        }
    }
    // No-new-privs is a layer of its own.
    match ruleset.no_new_privs(false).restrict_self() {
        Ok(status) if status.ruleset != RulesetStatus::NotEnforced => {
            Ok(Outcome::InForce(lacking(status.landlock.into(), has_scopes, writes)))
        }
        Ok(_) => Err(Error::failed("the kernel has Landlock, but did not enforce it")),
        Err(cause) => Ok(Outcome::Missing(cause.to_string())),
    }
}

fn deny_everything(with_scopes: bool) -> Result<RulesetCreated, String> {
    // By default the crate silently leaves out what the kernel lacks. These rights are required, so that must be an
    // error.
    let ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(ABI::V1))
        .map_err(|_| "this kernel lacks it, or has it turned off")?;
    let with_the_rest = || -> Result<RulesetCreated, RulesetError> {
        let ruleset = ruleset
            .set_compatibility(CompatLevel::BestEffort)
            .handle_access(AccessFs::from_all(NEWEST))?
            .handle_access(AccessNet::from_all(NEWEST))?;
        if with_scopes { ruleset.scope(Scope::from_all(NEWEST))?.create() } else { ruleset.create() }
    };
    with_the_rest().map_err(|cause| cause.to_string())
}

/// What an older Landlock leaves to seccomp, and what it costs.
fn lacking(version: ABI, has_scopes: bool, writes: bool) -> Option<String> {
    let parts = [(version < ABI::V4, "ports"), (version < ABI::V6 || !has_scopes, "signals")];
    let absent: Vec<_> = parts.iter().filter(|(is_absent, _)| *is_absent).map(|(_, name)| *name).collect();
    let must_copy = writes && version < ABI::V2;
    let cost =
        if must_copy { "; it lets no file move between folders, so files are copied, which is slower" } else { "" };
    (!absent.is_empty()).then(|| format!("it confines paths, and leaves {} to seccomp{cost}", absent.join(" and ")))
}

fn grant(ruleset: &mut RulesetCreated, path: &Path, rights: BitFlags<AccessFs>) -> io::Result<()> {
    let place = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    ruleset.add_rule(PathBeneath::new(place, rights)).map(drop).map_err(io::Error::other)
}
