//! The effects of `import`, `init` and the operator's commands: they write to the store, journal, and log.

use super::{Depot, Effects};
use crate::bundle::inputs::Input;
use crate::bundle::intake::{self, Taken};
use crate::bundle::{Indexes, Salvage};
use crate::console::{self, Result};
use crate::format::{Label, Release, ReleaseName, Sequence, Time};
use crate::store::{DamagedChannel, Event, GapFinder, Store, Writer};
use crate::trust::{Chain, Entry, Ledger, State};

impl Depot<Writer> {
    /// Locks the store, and reads its trust state.
    pub fn open(store: &Store, now: Time) -> Result<Self> {
        Self::of(store.lock()?, now)
    }

    pub fn of(writer: Writer, now: Time) -> Result<Self> {
        let (channels, chains) = (writer.stored_channels()?, writer.trusted_chains()?);
        Ok(Self::new(writer, chains, channels, now))
    }

    pub fn writer(&self) -> &Writer {
        &self.effects
    }

    pub fn into_writer(self) -> Writer {
        self.effects
    }

    pub fn warn_of_damage(&self) {
        for damaged in self.damaged.values() {
            console::warn(format_args!("{}; `status` says how to mend it", damaged.error));
        }
    }
}

fn activation(release: &Release) -> Event {
    Event::Activate { release: release.name(), snapshot: release.snapshot.sha256, by_operator: false }
}

impl Effects for Writer {
    const JOB: &'static str = "importing";

    type Taken = Taken;

    fn store_chain(&self, chain: &Chain) -> Result<()> {
        self.save_chain(chain)?;
        self.journal(&Event::Root { site: chain.site(), version: chain.version(), sha256: chain.newest_digest() });
        console::note(format_args!("root {} is now in force", chain.version()));
        Ok(())
    }

    fn store_ledger(&self, ledger: &Ledger) -> Result<()> {
        self.save_ledger(ledger)
    }

    fn mend_channel(&self, damaged: &DamagedChannel, ledger: &Ledger) -> Result<()> {
        self.save_replacement(damaged, ledger)
    }

    fn record_dropped(&self, ledger: &Ledger, dropped: &[ReleaseName], was_active: Option<Sequence>, root: u32) {
        let mut events = Vec::new();
        for release in dropped {
            console::warn(format_args!("{release} is dropped: root {root} does not accept its signatures"));
            events.push(Event::Drop { release: release.clone(), root });
        }
        match ledger.active().map(|entry| &entry.release) {
            active if active.map(|release| release.sequence) == was_active => {}
            Some(release) => {
                console::warn(format_args!("{} is active in its place", release.name()));
                events.push(activation(release));
            }
            None => console::warn(format_args!(
                "the channel {} serves nothing until a new release arrives",
                ledger.channel()
            )),
        }
        match self.save_shrinking_ledger(ledger) {
            Ok(()) => self.journal_all(&events),
            Err(error) => console::warn(format_args!("{error}; what root {root} drops is not served all the same")),
        }
    }

    fn record_activation(&self, release: &Release) {
        self.journal(&activation(release));
    }

    fn take_blobs(&mut self, _: &Release, indexes: Indexes<Input>, label: &Label) -> Result<Taken> {
        intake::take(self, indexes, label.bytes)
    }

    fn salvage_blobs(&mut self, salvage: Salvage<Input>, held: &[Release]) -> Result<Option<Taken>> {
        let taken = intake::salvage(self, salvage, held)?;
        Ok(if taken.is_nothing() { None } else { Some(taken) })
    }

    /// Looks in the store. Labels have no say.
    fn completeness_test(&self) -> impl FnMut(&Ledger, &Entry) -> Result<bool> {
        let mut gaps = GapFinder::new(self);
        move |ledger, entry| {
            let newest_kept = ledger.in_state(State::Kept).next_back().map(|kept| kept.release.snapshot);
            gaps.is_whole(entry.release.snapshot, newest_kept)
        }
    }
}
