//! Which verified releases a channel records, activates and drops.

use super::*;
use crate::format::{Digest, Part};
use crate::trust::TrustError::{BelowThreshold, Conflict, Expired, Forgotten, Retired, Rollback, RootLost};
use crate::trust::{Exceptions, Ledger, State, TrustError};

/// One channel of a depot, with the steps of an import.
struct Channel {
    chain: Chain,
    ledger: Ledger,
    now: Time,
    exceptions: Exceptions,
}

impl Channel {
    /// With these releases delivered in turn, signed by `RELEASE_A`.
    fn with(numbers: &[u64]) -> Self {
        let ledger = Ledger::new("agents".parse().unwrap());
        let mut channel =
            Self { chain: chain(), ledger, now: Time::from_unix(CREATED), exceptions: Exceptions::default() };
        for number in numbers {
            channel.deliver(*number, RELEASE_A).unwrap();
        }
        channel
    }

    /// Admits and records a release, which then waits for its blobs.
    fn offer(&mut self, release: &Release, key: Key) -> Result<(), TrustError> {
        let verified = self.chain.verify_release(signed_release(release, &[key]))?;
        let admission = self.ledger.admit(&verified, self.now, self.exceptions)?;
        self.ledger.record(admission, &Part { pack: Digest::of(b"a pack"), base: None, limit: None, number: 1, of: 1 });
        Ok(())
    }

    fn begin(&mut self, number: u64, key: Key) -> Result<(), TrustError> {
        self.offer(&release(&self.chain, number), key)
    }

    /// Returns whether the release became active.
    fn complete(&mut self, number: u64) -> bool {
        self.ledger.complete(sequence(number), self.now)
    }

    fn deliver(&mut self, number: u64, key: Key) -> Result<bool, TrustError> {
        self.begin(number, key)?;
        Ok(self.complete(number))
    }

    /// As a depot stores it: with only a digest of the release.
    fn forget(&mut self, number: u64) {
        assert!(self.ledger.forget(sequence(number)));
        self.ledger.compact().unwrap();
        self.ledger = Ledger::decode(&self.ledger.encode().unwrap()).unwrap();
    }

    /// Moves to a new chain, and gives the releases that it drops.
    fn trust(&mut self, chain: Chain) -> Vec<u64> {
        self.chain = chain;
        self.ledger.revalidate(&self.chain).unwrap().iter().map(|name| name.sequence.get()).collect()
    }

    fn active(&self) -> Option<u64> {
        self.ledger.active().map(|entry| entry.release.sequence.get())
    }

    fn state(&self, number: u64) -> Option<State> {
        self.ledger.state(sequence(number))
    }
}

const EXPIRY: u64 = CREATED + 100;

fn expiring(number: u64) -> Release {
    Release { expires: Some(Time::from_unix(EXPIRY)), ..release(&chain(), number) }
}

fn conflicting(number: u64) -> Release {
    Release { snapshot: BlobRef::of(b"another snapshot"), ..release(&chain(), number) }
}

#[test]
fn a_release_waits_until_it_is_complete() {
    let mut channel = Channel::with(&[1]);
    channel.begin(2, RELEASE_A).unwrap();
    assert_eq!((channel.state(2), channel.active()), (Some(State::Waiting), Some(1)));
    assert!(!channel.ledger.activate(sequence(2)));
    assert!(channel.complete(2));
    assert_eq!((channel.state(2), channel.active()), (Some(State::Kept), Some(2)));
}

#[test]
fn an_unseen_release_below_the_guard_is_a_rollback() {
    assert_refused!(Channel::with(&[1, 3]).begin(2, RELEASE_A), Rollback { .. });
}

#[test]
fn a_replayed_release_is_accepted_and_does_not_become_active() {
    let mut channel = Channel::with(&[1, 2]);
    assert_eq!(channel.deliver(1, RELEASE_A), Ok(false));
    assert_eq!(channel.active(), Some(2));
}

#[test]
fn a_waiting_release_does_not_raise_the_guard() {
    let mut channel = Channel::with(&[]);
    channel.begin(9, RELEASE_A).unwrap();
    assert_eq!(channel.deliver(2, RELEASE_A), Ok(true));
}

#[test]
fn an_overtaken_release_is_kept_and_does_not_become_active() {
    let mut channel = Channel::with(&[]);
    channel.begin(1, RELEASE_A).unwrap();
    channel.deliver(2, RELEASE_A).unwrap();
    assert_eq!(channel.deliver(1, RELEASE_A), Ok(false));
    assert_eq!((channel.state(1), channel.active()), (Some(State::Kept), Some(2)));
}

#[test]
fn the_guard_stays_when_the_operator_rolls_back_and_forgets() {
    let mut channel = Channel::with(&[1, 3]);
    assert!(channel.ledger.activate(sequence(1)));
    assert_refused!(channel.begin(2, RELEASE_A), Rollback { .. });
    channel.forget(3);
    assert_refused!(channel.begin(2, RELEASE_A), Rollback { .. });
    assert_eq!(channel.deliver(4, RELEASE_A), Ok(true));
}

#[test]
fn a_late_release_is_kept_on_request_and_never_becomes_active_by_itself() {
    let mut channel = Channel::with(&[3]);
    channel.exceptions.keep_late = true;
    assert_eq!(channel.deliver(2, RELEASE_B), Ok(false));
    assert_eq!(channel.trust(revoking(&chain(), RELEASE_A)), [3]);
    assert_eq!((channel.state(2), channel.active()), (Some(State::Kept), None));
}

#[test]
fn a_different_release_with_a_known_sequence_is_a_conflict() {
    let mut channel = Channel::with(&[1, 2]);
    channel.exceptions = Exceptions { revive: true, keep_late: true };
    assert_refused!(channel.offer(&conflicting(2), RELEASE_A), Conflict { next: 3, .. });
    channel.forget(1);
    assert_refused!(channel.offer(&conflicting(1), RELEASE_A), Conflict { .. });
}

#[test]
fn a_release_is_refused_from_the_second_that_it_expires() {
    let mut channel = Channel::with(&[]);
    channel.now = Time::from_unix(EXPIRY);
    assert_refused!(channel.offer(&expiring(1), RELEASE_A), Expired { .. });
    channel.now = Time::from_unix(EXPIRY - 1);
    assert_eq!(channel.offer(&expiring(1), RELEASE_A), Ok(()));
}

#[test]
fn a_release_that_expires_while_it_waits_is_not_completed() {
    let mut channel = Channel::with(&[]);
    channel.offer(&expiring(1), RELEASE_A).unwrap();
    channel.now = Time::from_unix(EXPIRY);
    assert!(!channel.complete(1));
    assert_eq!(channel.state(1), Some(State::Waiting));
}

#[test]
fn a_kept_release_can_be_imported_again_after_it_expires() {
    let mut channel = Channel::with(&[]);
    channel.offer(&expiring(1), RELEASE_A).unwrap();
    assert!(channel.complete(1));
    channel.now = Time::from_unix(EXPIRY);
    assert_eq!(channel.offer(&expiring(1), RELEASE_A), Ok(()));
    assert_eq!(channel.active(), Some(1));
}

#[test]
fn the_active_release_cannot_be_forgotten() {
    let mut channel = Channel::with(&[1]);
    assert!(!channel.ledger.forget(sequence(1)));
    assert_eq!(channel.state(1), Some(State::Kept));
}

#[test]
fn a_forgotten_release_returns_only_if_it_is_revived() {
    let mut channel = Channel::with(&[1, 2]);
    channel.forget(1);
    assert_refused!(channel.begin(1, RELEASE_A), Forgotten { .. });
    channel.exceptions.revive = true;
    assert_eq!(channel.deliver(1, RELEASE_A), Ok(false));
    assert_eq!(channel.state(1), Some(State::Kept));
}

#[test]
fn a_retired_channel_takes_only_a_release_that_was_made_afterwards() {
    let mut channel = Channel::with(&[1]);
    channel.now = Time::from_unix(CREATED + 1);
    channel.ledger.retire(channel.now);
    assert_eq!(channel.active(), None);
    assert_refused!(channel.begin(2, RELEASE_A), Retired { .. });
    channel.offer(&Release { created: channel.now, ..release(&chain(), 2) }, RELEASE_A).unwrap();
    assert!(channel.complete(2));
}

#[test]
fn a_new_release_needs_the_newest_root() {
    let mut channel = Channel::with(&[1]);
    channel.trust(removing(&chain(), RELEASE_A));
    assert_refused!(channel.begin(2, RELEASE_A), BelowThreshold { root: 2, .. });
    assert_eq!(channel.deliver(2, RELEASE_B), Ok(true));
}

#[test]
fn removing_a_key_drops_its_waiting_releases_and_keeps_its_complete_ones() {
    let mut channel = Channel::with(&[1]);
    channel.begin(2, RELEASE_A).unwrap();
    assert_eq!(channel.trust(removing(&chain(), RELEASE_A)), [2]);
    assert_eq!(channel.active(), Some(1));
}

#[test]
fn revoking_a_key_drops_its_releases_and_falls_back_to_the_highest_other() {
    let mut channel = Channel::with(&[1, 2]);
    channel.deliver(3, RELEASE_B).unwrap();
    assert_eq!(channel.trust(revoking(&chain(), RELEASE_B)), [3]);
    assert_eq!(channel.active(), Some(2));
}

#[test]
fn revoking_a_key_lowers_a_guard_that_a_thief_raised() {
    let mut channel = Channel::with(&[1]);
    channel.deliver(999, RELEASE_B).unwrap();
    channel.ledger.activate(sequence(1));
    channel.forget(999);
    assert_eq!(channel.trust(revoking(&chain(), RELEASE_B)), [999]);
    assert_eq!(channel.deliver(2, RELEASE_A), Ok(true));
}

#[test]
fn a_release_with_enough_other_signatures_survives_a_revocation() {
    let mut channel = Channel::with(&[1]);
    channel.begin(1, RELEASE_B).unwrap();
    assert!(channel.trust(revoking(&chain(), RELEASE_A)).is_empty());
    assert_eq!(channel.active(), Some(1));
}

#[test]
fn a_removed_key_cannot_add_its_signature_to_save_a_release_from_revocation() {
    let mut channel = Channel::with(&[1]);
    let mut root = next_root(&chain());
    root.release = role(1, &[RELEASE_A, RELEASE_C]);
    channel.trust(extended(&chain(), &root));
    channel.begin(1, RELEASE_B).unwrap();
    assert_eq!(channel.trust(revoking(&channel.chain, RELEASE_A)), [1]);
}

#[test]
fn a_forgotten_release_is_revived_under_an_older_root_only_by_its_own_signers() {
    let mut channel = Channel::with(&[1, 2]);
    channel.forget(1);
    channel.trust(extended(&chain(), &Root { release: role(1, &[RELEASE_C]), ..next_root(&chain()) }));
    channel.exceptions.revive = true;
    assert_refused!(channel.begin(1, RELEASE_B), BelowThreshold { root: 2, .. });
    assert_eq!(channel.begin(1, RELEASE_A), Ok(()));
}

#[test]
fn a_chain_that_has_lost_a_root_changes_no_ledger() {
    let mut channel = Channel::with(&[1]);
    channel.trust(removing(&chain(), RELEASE_A));
    channel.deliver(2, RELEASE_B).unwrap();
    let before = channel.ledger.clone();
    assert_refused!(channel.ledger.revalidate(&chain()), RootLost { needed: 2, stored: 1, .. });
    assert_eq!(channel.ledger, before);
}
