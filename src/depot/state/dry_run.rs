//! The effects of `verify`: every member is checked, and nothing is written.

use std::collections::{HashMap, HashSet};

use super::{Depot, Effects};
use crate::bundle::inputs::Input;
use crate::bundle::{Indexes, Item, Salvage};
use crate::console::{Error, Result};
use crate::depot::preview::Preview;
use crate::format::{BlobRef, Channel, Hasher, Label, Release, ReleaseName, Sequence, Time, limits};
use crate::store::{DamagedChannel, Store};
use crate::trust::{Chain, Entry, Ledger, SeenPack, State};

/// Stands in for the store's writer. The [`Depot`] already has the roots and ledgers in memory, so this remembers only
/// what later bundles and the report need to know of blobs.
pub struct DryRun<'a> {
    store: &'a Store,
    /// The running digest of each blob whose pieces have come in order from the first.
    pieces: HashMap<BlobRef, Hasher>,
    /// The channels that a release has been admitted to.
    admitted_to: HashSet<Channel>,
    /// What the bundles have, whole or in part, and the store lacks.
    arrived: HashSet<BlobRef>,
    pub preview: Preview<'a>,
}

impl<'a> Depot<DryRun<'a>> {
    /// Reads the store's trust state without locking it. A damaged channel that has a copy starts out mended.
    pub fn dry_run(store: &'a Store, now: Time) -> Result<Self> {
        let mut channels = store.channels()?;
        let mendable = channels.damaged.extract_if(.., |damaged| damaged.copy.is_some());
        channels.sound.extend(mendable.filter_map(|damaged| damaged.copy));
        let effects = DryRun {
            store,
            pieces: HashMap::new(),
            admitted_to: HashSet::new(),
            arrived: HashSet::new(),
            preview: Preview::new(store),
        };
        Ok(Self::new(effects, store.trusted_chains()?, channels, now))
    }
}

impl Effects for DryRun<'_> {
    const JOB: &'static str = "verifying";

    /// The blobs that the bundle has, whole or in part, and the store lacks.
    type Taken = HashSet<BlobRef>;

    fn store_chain(&self, _: &Chain) -> Result<()> {
        Ok(())
    }

    fn store_ledger(&self, _: &Ledger) -> Result<()> {
        Ok(())
    }

    fn mend_channel(&self, _: &DamagedChannel, _: &Ledger) -> Result<()> {
        Ok(())
    }

    fn record_dropped(&self, _: &Ledger, _: &[ReleaseName], _: Option<Sequence>, _: u32) {}

    fn record_activation(&self, _: &Release) {}

    fn take_blobs(&mut self, release: &Release, indexes: Indexes<Input>, _: &Label) -> Result<Self::Taken> {
        let mut carried = HashSet::new();
        let mut contents = indexes.read(|blob, bytes| {
            carried.insert(blob);
            self.preview.add_index(blob, bytes)
        })?;
        while let Some(item) = contents.next()? {
            match item {
                Item::Blob(blob) => carried.insert(blob),
                Item::Piece { blob, index, bytes } => {
                    self.check_piece(blob, index, &bytes)?;
                    carried.insert(blob)
                }
            };
        }
        carried.retain(|blob| !self.store.has_blob(*blob));
        self.arrived.extend(&carried);
        self.preview.add_release(release);
        self.admitted_to.insert(release.channel.clone());
        Ok(carried)
    }

    fn salvage_blobs(&mut self, mut salvage: Salvage<Input>, held: &[Release]) -> Result<Option<Self::Taken>> {
        let mut carried = HashSet::new();
        while let Some(member) = salvage.next(self.store, held, || Ok(()))? {
            if let Some((index, bytes)) = salvage.read(&member, |_| Ok(()))? {
                self.check_piece(member.blob, index, &bytes)?;
            }
            carried.insert(member.blob);
        }
        self.arrived.extend(&carried);
        Ok(if carried.is_empty() { None } else { Some(carried) })
    }

    /// No blob is stored, so this goes by the labels: every part of some pack has come, and its base is kept. A
    /// label cannot name a base in another channel, so each blob must also be in the store or in some bundle.
    fn completeness_test(&self) -> impl FnMut(&Ledger, &Entry) -> Result<bool> {
        |ledger, entry| {
            let is_kept = |base| ledger.state(base) == Some(State::Kept);
            let is_enough =
                |pack: &SeenPack| pack.parts.len() == pack.last.of as usize && pack.last.base.is_none_or(is_kept);
            let kept = ledger.in_state(State::Kept).next_back().map(|kept| kept.release.snapshot);
            let is_at_hand = |blob| self.arrived.contains(&blob) || self.store.has_blob(blob);
            Ok(self.admitted_to.contains(ledger.channel())
                && entry.packs.iter().any(is_enough)
                && self.preview.all_blobs(entry.release.snapshot, kept, is_at_hand)?)
        }
    }
}

impl DryRun<'_> {
    /// Only a whole blob can be checked against its signed digest, so pieces are hashed for as long as they are in order.
    fn check_piece(&mut self, blob: BlobRef, index: u32, bytes: &[u8]) -> Result<()> {
        let so_far = if index == 0 { Some(Hasher::default()) } else { self.pieces.remove(&blob) };
        let Some(mut hasher) = so_far.filter(|hasher| hasher.size() == u64::from(index) * limits::PIECE_BYTES) else {
            return Ok(());
        };
        hasher.update(bytes);
        if hasher.size() < blob.size {
            self.pieces.insert(blob, hasher);
        } else if hasher.finish() != blob {
            return Err(Error::refused(format!(
                "the pieces of blob {} do not add up to its digest: at least one was changed",
                blob.sha256
            )));
        }
        Ok(())
    }
}
