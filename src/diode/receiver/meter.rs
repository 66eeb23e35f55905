//! Measures loss from sequence numbers, and separates loss on the wire from overflow on this host.

use std::collections::VecDeque;

use crate::diode::report::Datagrams;
use crate::diode::wire::{Header, SendId};

const SENDS: usize = 64;
/// How late a datagram may be and still be told from a duplicate.
const WINDOW: u64 = 1 << 14;
/// A longer jump is taken for a fresh start, so that one forged number cannot swamp the counts.
const LONGEST_GAP: u64 = 1 << 22;
/// The loss rate covers about this many datagrams.
const RECENT: u64 = 1 << 18;

struct Stream {
    send: SendId,
    first: u64,
    newest: u64,
    /// A ring over the last `WINDOW` sequence numbers.
    seen: Vec<bool>,
    /// The kernel's drop count at the newest datagram.
    drops: u32,
}

#[derive(Default)]
pub(super) struct LossMeter {
    pub counts: Datagrams,
    /// The one heard last comes first.
    streams: VecDeque<Stream>,
    drops: u32,
    kernel_drops: u64,
    missing_at_overflows: u64,
    recent_received: u64,
    recent_lost: u64,
}

impl LossMeter {
    /// `drops` is the kernel's count for the socket. It may count several datagrams that it had joined (GRO) as one.
    pub fn count_drops(&mut self, drops: u32) {
        // The count wraps, and a datagram that was long in the queue carries an old one.
        if let Ok(more) = u64::try_from(drops.wrapping_sub(self.drops).cast_signed()) {
            self.kernel_drops += more;
            self.drops = drops;
        }
        self.counts.overflowed = self.kernel_drops.max(self.missing_at_overflows);
    }

    /// `drops` is that count as it stood when this datagram was queued.
    pub fn count(&mut self, header: &Header, drops: u32) {
        let Header { send, sequence, .. } = *header;
        match self.streams.iter().position(|stream| stream.send == send) {
            Some(position) => self.streams.swap(0, position),
            None => {
                self.streams.truncate(SENDS - 1);
                let seen = vec![false; WINDOW as usize];
                self.streams.push_front(Stream { send, first: sequence, newest: sequence, seen, drops });
            }
        }
        let stream = &mut self.streams[0];
        let cell = |sequence: u64| (sequence % WINDOW) as usize;
        if sequence > stream.newest {
            for fresh in (stream.newest + 1..=sequence).take(WINDOW as usize) {
                stream.seen[cell(fresh)] = false;
            }
            match sequence - stream.newest - 1 {
                gap if gap > LONGEST_GAP => stream.first = sequence,
                gap if drops != stream.drops => self.missing_at_overflows += gap,
                gap => {
                    self.counts.lost_on_wire += gap;
                    self.recent_lost += gap;
                }
            }
            (stream.newest, stream.drops) = (sequence, drops);
        } else if stream.newest - sequence >= WINDOW || stream.seen[cell(sequence)] {
            return;
        } else if sequence > stream.first {
            // It was counted as lost, and was only late.
            self.counts.lost_on_wire = self.counts.lost_on_wire.saturating_sub(1);
            self.recent_lost = self.recent_lost.saturating_sub(1);
        }
        stream.seen[cell(sequence)] = true;
        self.counts.received += 1;
        self.count_drops(drops);
        self.recent_received += 1;
        if self.recent_received > RECENT {
            self.recent_received /= 2;
            self.recent_lost /= 2;
        }
    }

    /// The share of recent datagrams that the wire lost.
    pub fn loss(&self) -> f64 {
        self.recent_lost as f64 / (self.recent_lost + self.recent_received).max(1) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes (send, sequence, kernel drops), and gives (received, lost on the wire, overflowed).
    fn measure(arrivals: &[(SendId, u64, u32)]) -> (u64, u64, u64) {
        let mut meter = LossMeter::default();
        for &(send, sequence, drops) in arrivals {
            meter.count(&Header { send, sequence, place: None }, drops);
        }
        (meter.counts.received, meter.counts.lost_on_wire, meter.counts.overflowed)
    }

    #[test]
    fn late_and_repeated_datagrams_are_not_loss() {
        assert_eq!(measure(&[(1, 7, 0), (1, 10, 0), (2, 0, 0), (1, 8, 0), (1, 8, 0), (1, 6, 0)]), (5, 1, 0));
    }

    #[test]
    fn a_gap_is_overflow_only_where_the_kernel_dropped_something() {
        assert_eq!(measure(&[(1, 0, 0), (1, 33, 1), (1, 36, 1)]), (3, 2, 32));
    }

    #[test]
    fn a_wild_sequence_number_is_not_loss() {
        assert_eq!(measure(&[(1, 0, 0), (1, 1 << 47, 0)]), (2, 0, 0));
    }
}
