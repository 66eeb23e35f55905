//! `init`: makes a store that trusts a root chain.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::json;

use super::state::Depot;
use crate::console::{self, Error, Result, Status};
use crate::format::Digest;
use crate::store::{Event, Store, roots};
use crate::trust::Chain;

#[derive(clap::Args)]
pub struct Args {
    /// The `trust` folder that `sealift build --with-trust` wrote, or a copy of the keys' own
    #[arg(long, value_name = "DIR")]
    trust: PathBuf,

    #[command(flatten)]
    expected: Expected,

    /// Report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Expected {
    /// Refuse the folder unless it has this fingerprint, which `sealift trust show` prints on the connected side
    #[arg(long, value_name = "DIGEST", value_parser = fingerprint)]
    fingerprint: Option<Digest>,
}

/// One that was read out over a phone may have capitals and spaces.
fn fingerprint(text: &str) -> Result<Digest, &'static str> {
    let digits = String::from_iter(text.split_whitespace()).to_ascii_lowercase();
    digits.parse().map_err(|_| "a fingerprint has 64 hexadecimal digits, and all are needed")
}

impl Expected {
    pub fn read_chain(&self, folder: &Path) -> Result<Chain> {
        let chain = if folder.is_dir() { roots::read_chain(folder)? } else { None };
        let chain = chain.ok_or_else(|| not_a_trust_folder(folder))?;
        let found = chain.newest_digest();
        match self.fingerprint.filter(|expected| *expected != found) {
            None => Ok(chain),
            Some(expected) => Err(Error::refused(format!(
                "{} has the fingerprint {found}, and not {expected}",
                folder.display()
            ))
            .hint("each new root has a new one, so ask for it again; if they still differ, do not trust this folder")),
        }
    }

    pub fn ask_to_compare(&self) {
        if self.fingerprint.is_none() {
            console::note(
                "compare that with `sealift trust show` on the connected side, by another path than the media",
            );
        }
    }
}

fn not_a_trust_folder(path: &Path) -> Error {
    let error = Error::bad_input(format!("{} is not a trust folder: it has no 1/root.json", path.display()));
    match path.join("trust") {
        inside if inside.is_dir() => error.hint(format_args!("did you mean {}?", inside.display())),
        _ => error
            .hint("ask for the `trust` folder: `sealift build` and `sealift pack` write it when given `--with-trust`"),
    }
}

pub fn run(args: Args, dir: &Path) -> Result<Status> {
    let chain = args.expected.read_chain(&args.trust)?;
    let store = Store::create_depot(dir, &chain)?;
    // A store that exists may learn newer roots this way too.
    let mut depot = Depot::open(&store, SystemTime::now().into())?;
    let chain = depot.chains().own.merged(&chain)?;
    depot.trust(&chain)?;
    depot.writer().prepare_for_faults();
    depot.writer().journal(&Event::Init { site: chain.site() });
    let (fingerprint, root) = (chain.newest_digest(), chain.version());
    if args.json {
        console::print_json(&json!({ "fingerprint": fingerprint, "site": chain.site(), "root": root }))?;
    } else {
        console::print(format_args!("fingerprint {fingerprint}, root {root}"))?;
    }
    args.expected.ask_to_compare();
    console::note("next: `sealift-depot import PATH`");
    Ok(Status::Done)
}
