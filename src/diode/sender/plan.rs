//! The operator's settings, and how they shape the sending of one file.

use std::net::SocketAddr;
use std::ops::{Range, RangeInclusive};
use std::str::FromStr;
use std::time::Duration;

use super::Settings;
use crate::console::units;
use crate::diode::layout::{Layout, RUN};
use crate::diode::wire::HEADER_BYTES;

/// The silence that one pass is arranged to survive.
const OUTAGE: Duration = Duration::from_millis(250);
/// Caps the repair that is held in memory for the sake of an outage.
const OUTAGE_BYTES: usize = 48 << 20;
/// Added to every pass: real diodes lose about 100 datagrams as a stream starts, and more as it ends.
const EXTRA_REPAIR: usize = 256;
/// The most blocks that are interleaved on purpose. Evening the groups can nearly double it.
const DEPTH: usize = 128;
/// The longest burst, in time on the link, and in what the kernel takes at once.
const BURST: Duration = Duration::from_millis(1);
const BURST_BYTES: usize = 65_000;
/// Ethernet's header, checksum, preamble and gap.
const FRAMING_BYTES: usize = 38;

/// Bits a second on the wire, framing included.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate(f64);

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bits = units::number_and_unit(text).and_then(|(number, unit)| {
            let prefix = ["bit", "bit/s", "bps"].iter().find_map(|suffix| unit.strip_suffix(suffix))?;
            let power = ["", "k", "m", "g"].iter().position(|known| *known == prefix)?;
            // `MBps` is bytes, which lower case would hide.
            (!text.contains("Bps")).then(|| number * 1000_f64.powi(power as i32))
        });
        bits.filter(|bits| (1e5..=1e12).contains(bits))
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not a rate from 100kbit to 1000Gbit; write it like 900Mbit or 2.5Gbit"))
    }
}

/// Repair shards for each source shard, from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Repair(f64);

impl FromStr for Repair {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match units::number_and_unit(text) {
            Some((percent, unit)) if unit == "%" && percent <= 100.0 => Ok(Self(percent / 100.0)),
            _ => Err(format!("`{text}` is not from 0% to 100%; write it like 12.5%, and for more, add --passes")),
        }
    }
}

/// The largest IP packet that the path carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mtu(usize);

impl Mtu {
    const RANGE: RangeInclusive<usize> = 576..=9216;

    pub(super) fn shard_bytes(self, to: SocketAddr) -> usize {
        // The codec works on pairs of bytes.
        (self.0 - packet_headers(to) - HEADER_BYTES) & !1
    }
}

impl FromStr for Mtu {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().ok().filter(|bytes| Self::RANGE.contains(bytes)).map(Self).ok_or_else(|| {
            format!("`{text}` is not a number of bytes from {} to {}", Self::RANGE.start(), Self::RANGE.end())
        })
    }
}

/// The size of the IP and UDP headers.
fn packet_headers(to: SocketAddr) -> usize {
    const IPV4: usize = 20;
    const IPV6: usize = 40;
    const UDP: usize = 8;
    UDP + if to.ip().to_canonical().is_ipv4() { IPV4 } else { IPV6 }
}

pub(super) struct Plan {
    /// Repair shards for each block in each pass; at least one.
    pub repair: usize,
    /// Datagrams that leave together.
    pub run: usize,
    /// The time that each datagram is given.
    pub gap: Duration,
    blocks: usize,
    groups: usize,
}

impl Plan {
    pub fn new(layout: &Layout, settings: &Settings) -> Self {
        let (blocks, sources) = (layout.blocks(), layout.sources(0));
        let datagram_bytes = HEADER_BYTES + layout.shard_bytes();
        let wire_bits = 8 * (FRAMING_BYTES + packet_headers(settings.to) + datagram_bytes);
        let full_speed = Duration::from_secs_f64(wire_bits as f64 / settings.rate.0);
        let outage = (OUTAGE.div_duration_f64(full_speed).ceil() as usize).min(OUTAGE_BYTES / layout.shard_bytes());

        // A group survives an outage if its repair takes as long to send. A file too short for
        // that gets more repair, up to its own length, and after that it is sent more slowly.
        let asked = (sources as f64 * settings.repair.0).ceil() as usize;
        let repair = asked.max(outage.div_ceil(blocks).min(sources)) + EXTRA_REPAIR / blocks;
        let repair = repair.min(layout.repairs());
        let gap = if repair * blocks < outage { OUTAGE / (repair * blocks) as u32 } else { full_speed };

        let run = (BURST.div_duration_f64(gap) as usize).clamp(1, RUN.min(BURST_BYTES / datagram_bytes));
        let depth = outage.div_ceil(repair).min(DEPTH);
        Self { repair, run, gap, blocks, groups: (blocks / depth).max(1) }
    }

    /// The blocks that are interleaved with each other. No group is a short remainder.
    pub fn groups(&self) -> impl Iterator<Item = Range<usize>> {
        let edge = |group: usize| (group as u64 * self.blocks as u64 / self.groups as u64) as usize;
        (0..self.groups).map(move |group| edge(group)..edge(group + 1))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::diode::layout::FILE_BYTES;
    use crate::diode::tests::seeded;

    fn plan(size: u64, mtu: usize, rate: f64, repair: f64) -> (Layout, Plan) {
        let to = "[::1]:1".parse().unwrap();
        let (rate, repair, mtu) = (Rate(rate), Repair(repair), Mtu(mtu));
        let layout = Layout::new(size, mtu.shard_bytes(to)).unwrap();
        (layout, Plan::new(&layout, &Settings { to, interface: None, ttl: 1, rate, repair, passes: 1, mtu }))
    }

    #[test]
    fn settings_are_read_as_people_write_them() {
        for (text, bits) in [("900Mbit", 9e8), ("2.5 gbit/s", 2.5e9), ("100kbps", 1e5)] {
            assert_eq!(text.parse(), Ok(Rate(bits)));
        }
        for text in ["900", "100MB", "100MBps", "0Mbit", "-1Gbit", "Gbit"] {
            assert!(text.parse::<Rate>().is_err(), "{text}");
        }
        assert_eq!("12.5%".parse(), Ok(Repair(0.125)));
        for text in ["12.5", "101%", "-1%", "%"] {
            assert!(text.parse::<Repair>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_large_file_gets_the_repair_that_was_asked_for() {
        assert_eq!(plan(5 << 30, 1500, 1e9, 0.125).1.repair, 512);
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn groups_cover_the_file_in_bounded_memory_within_the_rate(
            size in 0..=FILE_BYTES, shift in 0..40, mtu in Mtu::RANGE, power in 5.0..12.0, repair in 0.0..=1.0,
        ) {
            let rate = 10_f64.powf(power);
            let (layout, plan) = plan(size >> shift, mtu, rate, repair);
            let mut next = 0;
            for group in plan.groups() {
                prop_assert!(group.start == next && (1..2 * DEPTH).contains(&group.len()));
                prop_assert!(group.len() * plan.repair * layout.shard_bytes() < 128 << 20);
                next = group.end;
            }
            prop_assert_eq!(next, layout.blocks());
            prop_assert!(plan.gap.as_secs_f64() + 1e-9 >= 8.0 * (mtu + FRAMING_BYTES - 1) as f64 / rate);
        }

        #[test]
        fn at_the_defaults_every_group_outlasts_an_outage(size in 0..=FILE_BYTES, shift in 0..40) {
            let (_, plan) = plan(size >> shift, 1500, 1e9, 0.125);
            for group in plan.groups() {
                prop_assert!(plan.gap * (group.len() * plan.repair) as u32 > Duration::from_millis(249));
            }
        }
    }
}
