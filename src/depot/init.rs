//! `init`: makes a store that trusts a root chain.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::json;

use super::state::Depot;
use crate::console::{self, Error, Result, Status};
use crate::store::{Event, Store, roots};

#[derive(clap::Args)]
pub struct Args {
    /// The `trust` folder that `sealift build --with-trust` wrote, or a copy of the keys' own
    #[arg(long, value_name = "DIR")]
    trust: PathBuf,

    /// Report as JSON
    #[arg(long)]
    json: bool,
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
    let chain = if args.trust.is_dir() { roots::read_chain(&args.trust)? } else { None };
    let chain = chain.ok_or_else(|| not_a_trust_folder(&args.trust))?;
    let store = Store::create_depot(dir, &chain)?;
    // A store that exists may learn newer roots this way too.
    let mut depot = Depot::open(&store, SystemTime::now().into())?;
    depot.trust(&depot.chain().merged(&chain)?)?;
    depot.writer().prepare_for_faults();
    depot.writer().journal(&Event::Init { site: chain.site() });
    if args.json {
        console::print_json(
            &json!({ "fingerprint": depot.chain().newest_digest(), "site": chain.site(), "root": depot.chain().version() }),
        )?;
    } else {
        console::print(format_args!(
            "fingerprint {}, root {}",
            depot.chain().newest_digest(),
            depot.chain().version()
        ))?;
    }
    console::note("compare that with `sealift trust show` on the connected side, by another path than the media");
    console::note("next: `sealift-depot import PATH`");
    Ok(Status::Done)
}
