//! `block`, `unblock` and `which`: takes a package out of service in every release, without a word from the builder.

mod search;
mod target;

use std::time::SystemTime;

use serde_json::json;

use self::search::Search;
pub use self::target::{Blocklist, Target};
use crate::console::{self, Error, Result, Status};
use crate::store::{Block, Event, Store};

const REASON_BYTES: usize = 500;

#[derive(clap::Args)]
pub struct Args {
    /// A package URL, without a version for all of them, or sha256:DIGEST for one file
    #[arg(value_name = "PURL|sha256:DIGEST")]
    target: Target,

    /// Report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct BlockArgs {
    /// What clients are told
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    reason: String,

    #[command(flatten)]
    named: Args,
}

fn reason(text: &str) -> Result<String, String> {
    let line = console::escape(text.trim());
    if (1..=REASON_BYTES).contains(&line.len()) {
        Ok(line.into())
    } else {
        Err(format!("give 1 to {REASON_BYTES} bytes"))
    }
}

pub fn block(BlockArgs { reason, named: Args { target, json } }: BlockArgs, store: &Store) -> Result<Status> {
    let block = Block { target: target.to_string(), reason, since: SystemTime::now().into() };
    store.change_blocks(|blocks| {
        blocks.retain(|earlier| !target.is_that_of(earlier));
        blocks.push(block.clone());
        Ok(Event::Block { target: block.target.clone(), reason: block.reason.clone() })
    })?;
    // It is in force before the search, which takes a while in a large store.
    if !json {
        console::print(format_args!("blocked {target}"))?;
    }
    let search =
        Search::of(store, &target).map_err(|error| error.context("it is blocked, but the search for it failed"))?;
    if json { console::print_json(&json!({ "blocked": block, "search": search })) } else { search.print() }?;
    let status = search.conclude(&target);
    console::note(format_args!(
        "next: `sealift-depot report ACCESS-LOG --package {target}` lists the runs that downloaded it"
    ));
    Ok(status)
}

pub fn unblock(Args { target, json }: Args, store: &Store) -> Result<Status> {
    store.change_blocks(|blocks| match blocks.iter().position(|block| target.is_that_of(block)) {
        Some(at) => Ok(Event::Unblock { target: blocks.remove(at).target }),
        None => {
            Err(Error::bad_input(format!("there is no block of exactly {target}")).hint("`status` lists the blocks"))
        }
    })?;
    if json {
        console::print_json(&json!({ "unblocked": target.to_string() }))
    } else {
        console::print(format_args!("unblocked {target}"))
    }?;
    let (rest, purl) = (Blocklist::new(&store.controls()?.blocks)?, target.to_string());
    if let Some(wider) = rest.find([purl.as_str()].into_iter(), [].into_iter()) {
        console::warn(format_args!("the block of {} still covers it", wider.target));
    }
    Ok(Status::Done)
}

pub fn which(Args { target, json }: Args, store: &Store) -> Result<Status> {
    let search = Search::of(store, &target)?;
    if json { console::print_json(&search) } else { search.print() }?;
    Ok(search.conclude(&target))
}
