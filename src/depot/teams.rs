//! `trust`: gives channels to other root chains than the depot's own.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::Serialize;

use super::init::Expected;
use super::state::Depot;
use crate::console::{self, Error, Result, Status, Table};
use crate::format::{ChannelPattern, Digest, Document};
use crate::store::{Controls, Event, Store, Writer};
use crate::trust::{Chain, Chains};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,

    /// Report as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Let another root chain, and no other, sign some channels
    Add {
        /// The team's `trust` folder
        #[arg(value_name = "DIR")]
        folder: PathBuf,

        #[command(flatten)]
        change: Change,

        #[command(flatten)]
        expected: Expected,
    },
    /// Give a team's channels back to the depot's own root chain
    Remove(Change),
    /// Show each root chain, and its channels
    Show,
}

#[derive(clap::Args)]
struct Change {
    /// A channel's name, which may have one `*`. Repeat it, or use commas, for more
    #[arg(long, value_name = "PATTERN", required = true, value_delimiter = ',')]
    channels: Vec<ChannelPattern>,

    /// Even if such a channel has had releases, which are then dropped
    #[arg(long)]
    force: bool,
}

#[derive(Serialize)]
pub struct ChainReport {
    fingerprint: Digest,
    site: Digest,
    root: u32,
    channels: BTreeSet<ChannelPattern>,
}

impl ChainReport {
    fn new(chain: &Chain, channels: BTreeSet<ChannelPattern>) -> Self {
        Self { fingerprint: chain.newest_digest(), site: chain.site(), root: chain.version(), channels }
    }

    pub fn of_teams(chains: &Chains) -> Vec<Self> {
        chains.teams.iter().map(|team| Self::new(&team.chain, team.channels.clone())).collect()
    }

    fn patterns(&self) -> String {
        Vec::from_iter(self.channels.iter().map(ToString::to_string)).join(", ")
    }

    pub fn print(&self) -> Result<()> {
        console::print(format_args!("fingerprint {}, root {}, for {}", self.fingerprint, self.root, self.patterns()))
    }
}

/// Gives a team exactly these channels. Readers follow at once, and the ledgers are then rewritten.
fn assign(writer: Writer, chain: &Chain, channels: BTreeSet<ChannelPattern>, force: bool) -> Result<()> {
    let (site, own) = (chain.site(), writer.expect_depot()?);
    let change = |controls: &mut Controls| {
        controls.teams.insert(site, channels.clone());
        controls.teams.retain(|_, channels| !channels.is_empty());
        controls.check().map_err(|cause| Error::bad_input(cause).hint("`trust show` lists each team's channels"))?;
        Ok(Event::Team { site, channels: channels.clone() })
    };
    let mut planned = writer.controls()?;
    change(&mut planned)?;
    let before = writer.trusted_chains()?;
    let after = planned.chains(own, |other| if other == site { Ok(chain.clone()) } else { writer.chain(other) })?;
    let stored = writer.channels()?;
    // One with no release left still refuses replays.
    let in_use = stored
        .sound
        .iter()
        .filter(|ledger| ledger.next_sequence() > 1 || ledger.is_retired())
        .map(|ledger| ledger.channel());
    let mut taken = in_use
        .chain(stored.damaged.iter().filter_map(|damaged| damaged.name.as_ref()))
        .filter(|channel| before.of_channel(channel).site() != after.of_channel(channel).site())
        .peekable();
    if taken.peek().is_some() && !force {
        let error = Error::bad_input(
            "these channels would change hands, and lose their releases and their guard against replays",
        );
        return Err(taken.fold(error, Error::detail).hint("narrow the pattern, or add `--force` if that is meant"));
    }
    writer.save_chain(chain)?;
    writer.change_controls(change)?;
    Depot::of(writer, SystemTime::now().into()).map(drop)
}

fn add(offered: &Chain, Change { channels, force }: Change, store: &Store) -> Result<()> {
    let (writer, site) = (store.lock()?, offered.site());
    if site == store.expect_depot()? {
        return Err(Error::bad_input("those are the depot's own keys, which sign every channel that is no team's")
            .hint("`trust remove --channels PATTERN` gives a team's channels back to them"));
    }
    // The roots of a team that was removed stay, so that an old folder cannot bring back a revoked key.
    let chain = store.find_chain(site)?.map_or(Ok(offered.clone()), |stored| stored.merged(offered))?;
    let earlier = store.controls()?.teams.remove(&site).unwrap_or_default();
    assign(writer, &chain, earlier.into_iter().chain(channels).collect(), force)
}

fn remove(Change { channels, force }: Change, store: &Store) -> Result<()> {
    let writer = store.lock()?;
    let teams = store.trusted_chains()?.teams;
    let team = teams.into_iter().find(|team| channels.iter().all(|pattern| team.channels.contains(pattern)));
    let mut team = team.ok_or_else(|| {
        Error::bad_input("no one team has exactly those patterns").hint("`trust show` lists each team's channels")
    })?;
    team.channels.retain(|pattern| !channels.contains(pattern));
    assign(writer, &team.chain, team.channels, force)
}

fn show(store: &Store, json: bool) -> Result<()> {
    let chains = store.trusted_chains()?;
    let (own, teams) = (ChainReport::new(&chains.own, BTreeSet::new()), ChainReport::of_teams(&chains));
    if json {
        return console::print_json(&serde_json::json!({ "own": own, "teams": teams }));
    }
    let mut table = Table::new(["CHANNELS", "SITE", "ROOT", "FINGERPRINT"]);
    for one in teams.iter().chain([&own]) {
        let channels = if one.channels.is_empty() { "all others".into() } else { one.patterns() };
        table.row([channels, one.site.short(), one.root.to_string(), one.fingerprint.to_string()]);
    }
    table.print()
}

pub fn run(Args { command, json }: Args, store: &Store) -> Result<Status> {
    match command {
        Command::Add { folder, change, expected } => {
            add(&expected.read_chain(&folder)?, change, store)?;
            show(store, json).map(|()| expected.ask_to_compare())
        }
        Command::Remove(change) => remove(change, store).and_then(|()| show(store, json)),
        Command::Show => show(store, json),
    }
    .map(|()| Status::Done)
}
