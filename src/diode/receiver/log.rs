//! What the receiver tells its operator, without repeating itself.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::console::{self, Error, Throttle, units};
use crate::diode::advice::{self, OVERFLOW_FIX};
use crate::diode::report::{Report, TransferState};
use crate::diode::wire::{FileId, VERSION};
use crate::format::Digest;

/// A running sender is heard every second.
const SILENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Log {
    /// `None` while the link is known to be silent.
    heard: Option<Instant>,
    overflowed: u64,
    states: BTreeMap<(Digest, u64), TransferState>,
    overflows: Throttle,
    progress: Throttle,
    errors: Throttle,
    versions: Throttle,
}

impl Log {
    pub fn heard(&mut self) {
        if self.heard.is_none() {
            console::note("the link is up");
        }
        self.heard = Some(Instant::now());
    }

    pub fn other_version(&mut self, version: u8) {
        if self.versions.allows() {
            console::warn(format_args!(
                "a sender uses wire version {version}, and this receiver knows version {VERSION}; upgrade the older one"
            ));
        }
    }

    pub fn error(&mut self, error: &Error) {
        if self.errors.allows() {
            console::report(error);
        }
    }

    pub fn published(&self, id: FileId, loss: f64) {
        let (size, link) = (units::bytes(id.layout.size()), advice::loss_in_words(loss));
        console::note(format_args!("received {}.sealift ({size}); {link}", id.sha256));
    }

    /// Logs what has changed.
    pub fn review(&mut self, report: &Report) {
        if self.heard.is_some_and(|heard| heard.elapsed() >= SILENCE) {
            self.heard = None;
            let silence = units::duration(SILENCE);
            console::note(format_args!("no heartbeat for {silence}: no sender is running, or the link is down"));
        }
        if report.datagrams.overflowed > self.overflowed && self.overflows.allows() {
            let count = units::count(report.datagrams.overflowed - self.overflowed, "datagram");
            console::warn(format_args!("the socket buffer overflowed by {count}; {OVERFLOW_FIX}"));
            self.overflowed = report.datagrams.overflowed;
        }
        let progress_is_due = self.progress.allows();
        let before = std::mem::take(&mut self.states);
        for transfer in &report.transfers {
            let key = (transfer.sha256, transfer.size);
            let (missing, size) = (units::bytes(transfer.missing_bytes), units::bytes(transfer.size));
            match (before.get(&key), transfer.state) {
                (None | Some(TransferState::Receiving), TransferState::Stalled) => console::warn(format_args!(
                    "{} has stalled with {missing} of {size} missing; {}",
                    transfer.sha256,
                    advice::stall_in_words(transfer.enough_repair_percent)
                )),
                (Some(_), TransferState::Receiving) if progress_is_due => console::note(format_args!(
                    "receiving {}: {missing} of {size} to come, {:.1}% loss",
                    transfer.sha256.short(),
                    100.0 * report.loss
                )),
                _ => {}
            }
            self.states.insert(key, transfer.state);
        }
    }
}
