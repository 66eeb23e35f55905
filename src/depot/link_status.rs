//! The UDP link, as `status --spool` shows it.

use std::path::Path;
use std::time::SystemTime;

use serde::Serialize;

use crate::console::{self, Result, Table, units};
use crate::diode::advice::{self, OVERFLOW_FIX};
use crate::diode::report::{Report, TransferState};
use crate::diode::spool::Spool;
use crate::format::Time;

#[derive(Serialize)]
pub struct LinkStatus {
    /// If not, the rest is as the last receiver left it.
    receiver_running: bool,
    #[serde(flatten)]
    report: Report,
}

pub fn read(spool: &Path) -> Result<LinkStatus> {
    let spool = Spool::open(spool)?;
    Ok(LinkStatus { receiver_running: spool.is_claimed(), report: spool.report()?.unwrap_or_default() })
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

    /// Prometheus's text format.
    pub fn prometheus(&self) -> String {
        let Report { datagrams, transfers, .. } = &self.report;
        let mut text = String::new();
        let mut metric = |name: &str, help: &str, samples: &[(&str, f64)]| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            text += &format!("# HELP sealift_link_{name} {help}\n# TYPE sealift_link_{name} {kind}\n");
            text.extend(samples.iter().map(|(labels, value)| format!("sealift_link_{name}{labels} {value}\n")));
        };
        let seconds = |time: Option<Time>| [("", time.map_or(0, Time::unix) as f64)];
        let in_state = |state| transfers.iter().filter(|transfer| transfer.state == state).count() as f64;
        metric("receiver_running", "Whether a receiver holds the spool.", &[("", self.receiver_running.into())]);
        metric("last_heartbeat_timestamp_seconds", "Zero if none came.", &seconds(self.report.last_heartbeat));
        metric("last_shard_timestamp_seconds", "Zero if none came.", &seconds(self.report.last_shard));
        metric("loss_ratio", "The share of recent datagrams lost on the wire.", &[("", self.report.loss)]);
        let outcomes = [
            (r#"{outcome="received"}"#, datagrams.received as f64),
            (r#"{outcome="overflowed"}"#, datagrams.overflowed as f64),
            (r#"{outcome="damaged"}"#, datagrams.damaged as f64),
            (r#"{outcome="no_room"}"#, datagrams.no_room as f64),
        ];
        metric("datagrams_total", "Datagrams that reached this host.", &outcomes);
        // Not a counter: it falls when a datagram turns out to be only late.
        metric("lost_datagrams", "Datagrams lost on the wire.", &[("", datagrams.lost_on_wire as f64)]);
        let files = [
            (r#"{outcome="published"}"#, self.report.files_published as f64),
            (r#"{outcome="discarded"}"#, self.report.files_discarded as f64),
        ];
        metric("files_total", "Transfers that have ended.", &files);
        let states = [
            (r#"{state="receiving"}"#, in_state(TransferState::Receiving)),
            (r#"{state="checking"}"#, in_state(TransferState::Checking)),
            (r#"{state="stalled"}"#, in_state(TransferState::Stalled)),
        ];
        metric("transfers", "Open transfers.", &states);
        let missing = transfers.iter().fold(0.0, |sum, transfer| sum + transfer.missing_bytes as f64);
        metric("missing_bytes", "What the open transfers still need.", &[("", missing)]);
        text
    }
}
