//! The boundary between deciding and acting.

use crate::bundle::inputs::Input;
use crate::bundle::{Indexes, Salvage};
use crate::console::Result;
use crate::format::{Label, Release, ReleaseName, Sequence};
use crate::store::DamagedChannel;
use crate::trust::{Chain, Entry, Ledger};

/// Carries out what a [`super::Depot`] has decided. Nothing here decides which root or release to accept.
pub trait Effects {
    /// The word that a progress bar shows before a bundle's name.
    const JOB: &'static str;

    /// A tally of what one bundle had that the store lacked.
    type Taken: Default;

    fn store_chain(&self, chain: &Chain) -> Result<()>;

    fn store_ledger(&self, ledger: &Ledger) -> Result<()>;

    /// Gives a damaged channel this ledger.
    fn mend_channel(&self, damaged: &DamagedChannel, ledger: &Ledger) -> Result<()>;

    /// Root `root` has dropped releases from `ledger`. This cannot fail: every reader of the store revalidates ledgers
    /// against the stored chain, so they are out of service whether or not that is recorded.
    fn record_dropped(&self, ledger: &Ledger, dropped: &[ReleaseName], was_active: Option<Sequence>, root: u32);

    /// A release has become active in a ledger that is already stored.
    fn record_activation(&self, release: &Release);

    /// Reads the rest of an admitted release's bundle. It must fail unless every member is sound.
    fn take_blobs(&mut self, release: &Release, indexes: Indexes<Input>, label: &Label) -> Result<Self::Taken>;

    /// Reads the rest of a bundle whose release does not count, for blobs that `held` lack. `None` if it has none.
    fn salvage_blobs(&mut self, salvage: Salvage<Input>, held: &[Release]) -> Result<Option<Self::Taken>>;

    /// A test of whether a waiting release has all its blobs. It may cache, so it is good until more blobs are taken.
    fn completeness_test(&self) -> impl FnMut(&Ledger, &Entry) -> Result<bool>;
}
