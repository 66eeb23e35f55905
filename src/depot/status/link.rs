//! The UDP link, as `status --spool` shows it.

use std::path::Path;
use std::time::SystemTime;

use serde::Serialize;

use crate::console::{self, Metrics, Result, Table, units};
use crate::diode::advice::{self, OVERFLOW_FIX};
use crate::diode::report::{Report, TransferState};
use crate::diode::spool::Spool;
use crate::format::Time;

#[derive(Serialize)]
pub struct LinkStatus {
    /// If not, the rest is as the last receiver left it.
    pub(super) receiver_running: bool,
    #[serde(skip)]
    pub(super) has_had_receiver: bool,
    /// If so, the receiver may have been unable to bring the rest up to date.
    pub(super) disk_full: bool,
    #[serde(flatten)]
    report: Report,
}

pub fn read(spool: &Path) -> Result<LinkStatus> {
    let spool = Spool::open(spool)?;
    let report = spool.report()?;
    Ok(LinkStatus {
        receiver_running: spool.is_claimed(),
        has_had_receiver: report.is_some(),
        disk_full: spool.is_full()?,
        report: report.unwrap_or_default(),
    })
}

impl LinkStatus {
    pub fn print(&self) -> Result<()> {
        let Report { datagrams, files_published, files_discarded, .. } = self.report;
        let ago = |time: Option<Time>| match time {
            Some(time) => format!("{} ago", units::duration(Time::from(SystemTime::now()).since(time))),
            None => "never".into(),
        };
        let receiver = if self.receiver_running { "running" } else { "not running; start `sealift-depot receive`" };
        console::print(format_args!("receiver: {receiver}"))?;
        if self.disk_full {
            console::print("spool: its disk is full, so files are being dropped, and what follows may be out of date")?;
            console::print("  free some space there, and have the missing files sent again")?;
        }
        let (heartbeat, shard) = (ago(self.report.last_heartbeat), ago(self.report.last_shard));
        console::print(format_args!("last heartbeat: {heartbeat}; last data: {shard}"))?;
        console::print(format_args!("files: {files_published} received, {files_discarded} discarded"))?;
        console::print(format_args!(
            "datagrams: {} received, {} lost on the wire, {} damaged",
            datagrams.received, datagrams.lost_on_wire, datagrams.damaged
        ))?;
        if datagrams.received > 0 {
            console::print(format_args!("loss: {}", advice::loss_in_words(self.report.loss)))?;
        }
        if datagrams.overflowed > 0 {
            let count = units::count(datagrams.overflowed, "datagram");
            console::print(format_args!("socket buffer: overflowed by {count}; {OVERFLOW_FIX}"))?;
        }
        if datagrams.no_room > 0 {
            let count = units::count(datagrams.no_room, "datagram");
            console::print(format_args!("spool: had no room for {count}; the receiver's log says why"))?;
        }
        if self.report.transfers.is_empty() {
            return Ok(());
        }
        let mut table = Table::new(["FILE", "SIZE", "MISSING", "STATE"]);
        for transfer in &self.report.transfers {
            let state = match transfer.state {
                TransferState::Stalled => {
                    format!("stalled; {}", advice::stall_in_words(transfer.enough_repair_percent))
                }
                _ if !self.receiver_running => "waiting for the receiver".into(),
                TransferState::Receiving if self.disk_full => "no room".into(),
                TransferState::Receiving => "receiving".into(),
                TransferState::Checking => "checking".into(),
            };
            table.row([
                transfer.sha256.short(),
                units::bytes(transfer.size),
                units::bytes(transfer.missing_bytes),
                state,
            ]);
        }
        table.print()
    }

    pub fn measure(&self, metrics: &mut Metrics) {
        let Report { datagrams, transfers, last_heartbeat, last_shard, .. } = &self.report;
        let seconds = |time: &Option<Time>| time.map_or(0, Time::unix);
        metrics.one("link_receiver_running", "Whether a receiver holds the spool.", u8::from(self.receiver_running));
        metrics.one("link_spool_full", "Whether the spool's disk is full.", u8::from(self.disk_full));
        metrics.one("link_last_heartbeat_timestamp_seconds", "Zero if none came.", seconds(last_heartbeat));
        metrics.one("link_last_shard_timestamp_seconds", "Zero if none came.", seconds(last_shard));
        metrics.one("link_loss_ratio", "The share of recent datagrams lost on the wire.", self.report.loss);
        let outcomes = [
            ("received", datagrams.received),
            ("overflowed", datagrams.overflowed),
            ("damaged", datagrams.damaged),
            ("no_room", datagrams.no_room),
        ];
        metrics.by("outcome", "link_datagrams_total", "Datagrams that reached this host.", outcomes);
        // Not a counter: it falls when a datagram turns out to be only late.
        metrics.one("link_lost_datagrams", "Datagrams lost on the wire.", datagrams.lost_on_wire);
        let files = [("published", self.report.files_published), ("discarded", self.report.files_discarded)];
        metrics.by("outcome", "link_files_total", "Transfers that have ended.", files);
        let in_state = |state| transfers.iter().filter(|transfer| transfer.state == state).count();
        let states = [
            ("receiving", in_state(TransferState::Receiving)),
            ("checking", in_state(TransferState::Checking)),
            ("stalled", in_state(TransferState::Stalled)),
        ];
        metrics.by("state", "link_transfers", "Open transfers.", states);
        let missing = transfers.iter().fold(0_u64, |sum, transfer| sum.saturating_add(transfer.missing_bytes));
        metrics.one("link_missing_bytes", "What the open transfers still need.", missing);
    }
}
