//! `controls`: what the operator has decided for the whole depot, which is its teams and what is blocked.
//!
//! A recall cannot wait for an import, so this file has a lock of its own: the journal's. A store that has had the file
//! says so in its marker. Losing it then stops the depot, and a program that would ignore it refuses the store.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Event, MARKER, Marker, Store, Writer, damaged};
use crate::console::{Error, Result, Status};
use crate::format::{ChannelPattern, Digest, Document, FormatError, Time, ensure};
use crate::os::durable;
use crate::os::file::read_capped;
use crate::trust::{Chain, Chains, Team};

const FILE: &str = "controls";
/// It is written first, so it is never the older of the two. Only a person reads it.
const COPY: &str = "controls.copy";

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Controls {
    /// By site.
    pub teams: BTreeMap<Digest, BTreeSet<ChannelPattern>>,
    pub blocks: Vec<Block>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Block {
    /// A purl, or `sha256:DIGEST`.
    pub target: String,
    pub reason: String,
    pub since: Time,
}

impl Document for Controls {
    const KIND: &'static str = "controls";
    const FORMAT: u64 = 1;
    const MAX_BYTES: u64 = 16 << 20;

    fn check(&self) -> Result<(), FormatError> {
        let all = || self.teams.iter().flat_map(|(site, patterns)| patterns.iter().map(move |pattern| (site, pattern)));
        for ((site, ours), (other, theirs)) in all().flat_map(|one| all().map(move |other| (one, other))) {
            ensure!(
                site == other || !ours.overlaps(theirs),
                "a channel could match both `{ours}` and `{theirs}`, which are different teams'"
            );
        }
        Ok(())
    }
}

impl Controls {
    /// `chain_of` gives a site's chain.
    pub fn chains(&self, own: Digest, mut chain_of: impl FnMut(Digest) -> Result<Chain>) -> Result<Chains> {
        let own = chain_of(own)?;
        let teams = self.teams.iter().map(|(site, all)| Ok(Team { chain: chain_of(*site)?, channels: all.clone() }));
        Ok(Chains { own, teams: teams.collect::<Result<_>>()? })
    }
}

impl Store {
    pub fn controls_path(&self) -> PathBuf {
        self.dir.join(FILE)
    }

    fn has_had_controls(&self) -> Result<bool> {
        Ok(matches!(Self::open(&self.dir)?, Some(Self { marker: Marker::Depot { controls: true, .. }, .. })))
    }

    pub fn controls(&self) -> Result<Controls> {
        const CHECKSUM_BYTES: u64 = 65;

        // The marker is written last, so it is read first.
        let (is_needed, path) = (self.has_had_controls()?, self.controls_path());
        let cause = match read_capped(&path, Controls::MAX_BYTES + CHECKSUM_BYTES)? {
            Some(bytes) => match Controls::from_checksummed(&bytes) {
                Ok(controls) => return Ok(controls),
                Err(cause) => cause.into(),
            },
            None if is_needed => Error::failed("it is missing, and had the teams and what is blocked"),
            None => return Ok(Controls::default()),
        };
        Err(damaged(&path, cause).hint(format_args!("copy {} over it", self.dir.join(COPY).display())))
    }

    pub fn trusted_chains(&self) -> Result<Chains> {
        self.controls()?.chains(self.expect_depot()?, |site| self.chain(site))
    }

    /// Changes what is blocked, without waiting for a writer unless the disk is full.
    pub fn change_blocks(&self, change: impl Fn(&mut Vec<Block>) -> Result<Event>) -> Result<()> {
        let change = |controls: &mut Controls| change(&mut controls.blocks);
        self.marker.set_umask(&self.dir);
        match self.try_change(&change) {
            Err(error) if error.status() == Status::Failed => self.lock()?.change_controls(change),
            outcome => outcome,
        }
    }

    fn try_change(&self, change: &impl Fn(&mut Controls) -> Result<Event>) -> Result<()> {
        let lock = self.locked_journal()?;
        let mut controls = self.controls()?;
        let event = change(&mut controls)?;
        let bytes = controls.to_checksummed().map_err(Error::bad_input)?;
        for name in [COPY, FILE] {
            durable::write(&self.dir.join(name), &bytes, durable::READ_ONLY)?;
        }
        if !self.has_had_controls()? {
            let marker = Marker::Depot { site: self.expect_depot()?, controls: true };
            durable::write(&self.dir.join(MARKER), &marker.encode()?, durable::READ_ONLY)?;
        }
        drop(lock);
        self.journal_or_warn(&[event]);
        Ok(())
    }
}

impl Writer {
    pub fn change_controls(&self, change: impl Fn(&mut Controls) -> Result<Event>) -> Result<()> {
        self.with_reserve(|| self.try_change(&change))
    }
}
