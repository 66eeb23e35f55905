//! `setup`: prints a release's `setup.sh` as `serve` would send it.

use super::serve::BaseUrl;
use crate::console::{self, Error, Result, Status};
use crate::format::{Reference, page};
use crate::store::Store;

const SCRIPT: &str = "setup.sh";

#[derive(clap::Args)]
pub struct Args {
    /// CHANNEL to follow its active release, or CHANNEL.SEQUENCE
    #[arg(value_name = "REF")]
    reference: Reference,

    /// The depot's address as sandboxes reach it
    #[arg(long, value_name = "URL", env = "SEALIFT_PUBLIC_URL")]
    public_url: Option<BaseUrl>,
}

pub fn run(args: Args, store: &Store) -> Result<Status> {
    let snapshot = store.snapshot(store.kept_release(&args.reference)?.release.snapshot)?;
    let listing = snapshot.page_for(SCRIPT).map(|listed| store.read_blob(listed.blob)).transpose()?.unwrap_or_default();
    let route =
        page::find(&listing, SCRIPT)?.ok_or_else(|| Error::failed(format!("{} has no {SCRIPT}", args.reference)))?;
    let base = args.public_url.unwrap_or_else(|| {
        console::note("assuming that sandboxes reach this depot as http://depot; `--public-url` says otherwise");
        BaseUrl::usual()
    });
    let (template, mut script, mut done) = (store.read_blob(route.content.blob)?, Vec::new(), 0);
    for insertion in &route.content.insert {
        script.extend_from_slice(&template[done..insertion.at as usize]);
        script.extend_from_slice(base.of(&args.reference.to_string(), &insertion.prefix).as_bytes());
        done = insertion.at as usize;
    }
    script.extend_from_slice(&template[done..]);
    console::print_raw(&script).map(|()| Status::Done)
}
