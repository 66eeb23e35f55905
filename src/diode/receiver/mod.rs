//! The receiving end. It makes no send call.
//!
//! ```text
//! socket ─▶ intake thread ─▶ check, store ─▶ rebuild blocks ─▶ hash ─▶ sync, rename
//!                            (this thread)   └────────── worker threads ──────────┘
//! ```
//!
//! This thread owns all the state; the others send it events.

mod intake;
mod log;
mod map;
mod meter;
mod partial;
mod table;
mod transfer;
mod workers;

use std::fs::File;
use std::io::IoSlice;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant, SystemTime};

use self::intake::{Batch, Intake};
use self::log::Log;
use self::meter::LossMeter;
use self::table::{Finished, Table};
use self::transfer::Transfer;
use self::workers::{Done, Workers};
use super::advice;
use super::report::Report;
use super::spool::{FINISHED, STATUS, Spool};
use super::wire::{Header, Place, SendId, Unreadable};
use crate::console::{self, Result, units};

/// How often transfers are saved and the status is written.
const TICK: Duration = Duration::from_millis(250);
/// The most shards in one write, well within what the kernel takes.
const WRITE_SHARDS: usize = 256;

#[derive(Clone, Copy)]
pub struct Limits {
    /// For everything in the spool. The disk's free space is always a limit too.
    pub spool_bytes: Option<u64>,
    /// How long a stalled transfer is kept.
    pub expire: Duration,
}

enum Event {
    Arrived(Batch),
    Done(Box<Done>),
    StatusWritten(Result<()>),
    Stop(Result<()>),
}

/// A bound socket and a locked spool. It has read no datagram and started no thread.
pub struct Receiver {
    intake: Intake,
    spool: Spool,
    lock: File,
}

impl Receiver {
    pub fn open(listen: SocketAddr, interface: Option<&str>, spool: &Path) -> Result<Self> {
        let intake = Intake::open(listen, interface)?;
        let (spool, lock) = Spool::claim(spool)?;
        let buffer = units::bytes(intake.buffer_bytes as u64);
        console::verbose(format_args!("spool {}, socket buffer {buffer}", spool.dir().display()));
        Ok(Self { intake, spool, lock })
    }

    pub fn address(&self) -> SocketAddr {
        self.intake.address
    }

    /// Receives until SIGTERM or SIGINT. It touches no path outside the spool.
    pub fn run(self, limits: Limits) -> Result<()> {
        let Self { intake, spool, lock: _lock } = self;
        let ((events, inbox), (spent, to_refill)) = (mpsc::channel(), mpsc::channel());
        let mut session = Session::resume(spool, limits, Workers::start(&events)?, intake.buffer_bytes)?;
        workers::spawn("intake", move || {
            let outcome = intake.run(&events, &to_refill);
            drop(events.send(Event::Stop(outcome)));
        })?;
        let (mut next_tick, mut stop) = (Instant::now(), None);
        while stop.is_none() || session.is_writing() {
            match inbox.recv_timeout(next_tick.saturating_duration_since(Instant::now())) {
                Ok(Event::Arrived(batch)) => {
                    session.take(&batch);
                    drop(spent.send(batch));
                }
                Ok(Event::Done(done)) => session.record(*done),
                Ok(Event::StatusWritten(outcome)) => session.status_written(outcome),
                Ok(Event::Stop(outcome)) => stop = Some(outcome),
                Err(_) => {}
            }
            session.table.advance();
            if Instant::now() >= next_tick {
                next_tick = Instant::now() + TICK;
                if stop.is_none() {
                    session.tick();
                }
            }
        }
        session.close().and(stop.unwrap_or(Ok(())))
    }
}

/// The state of a running receiver.
struct Session {
    spool: Spool,
    table: Table,
    meter: LossMeter,
    log: Log,
    report: Report,
    /// What was last written to the spool's status files.
    written: Option<(Report, Finished)>,
    writing_status: bool,
}

impl Session {
    fn resume(spool: Spool, limits: Limits, workers: Workers, buffer_bytes: usize) -> Result<Self> {
        let Report { last_heartbeat, last_shard, .. } = spool.report().ok().flatten().unwrap_or_default();
        let report =
            Report { last_heartbeat, last_shard, socket_buffer_bytes: buffer_bytes as u64, ..Report::default() };
        let (table, meter, log) =
            (Table::resume(spool.clone(), limits, workers)?, LossMeter::default(), Log::default());
        Ok(Self { spool, table, meter, log, report, written: None, writing_status: false })
    }

    /// Checks each datagram, and stores consecutive shards with one write.
    fn take(&mut self, batch: &Batch) {
        let now = Some(SystemTime::now().into());
        let (mut first, mut shards) = (None::<(SendId, Place)>, Vec::new());
        for (datagram, drops) in batch.datagrams() {
            let (header, shard) = match Header::read(datagram) {
                Ok(read) => read,
                Err(why) => {
                    self.meter.counts.damaged += 1;
                    if let Unreadable::OtherVersion(version) = why {
                        self.log.other_version(version);
                    }
                    continue;
                }
            };
            self.meter.count(&header, drops);
            let Some(place) = header.place else {
                self.report.last_heartbeat = now;
                self.log.heard();
                continue;
            };
            let next = first.map(|(send, first)| (send, Place { slot: first.slot.plus(shards.len()), ..first }));
            if next != Some((header.send, place)) || shards.len() == WRITE_SHARDS {
                self.store(first, &mut shards);
                first = Some((header.send, place));
                self.report.last_shard = now;
            }
            shards.push(IoSlice::new(shard));
        }
        self.store(first, &mut shards);
        if let Some(drops) = batch.drops {
            self.meter.count_drops(drops);
        }
    }

    fn store(&mut self, first: Option<(SendId, Place)>, shards: &mut Vec<IoSlice>) {
        let Some((send, place)) = first else { return };
        self.log.heard();
        if let Err(error) = self.table.accept(send, &place, shards) {
            self.meter.counts.no_room += shards.len() as u64;
            self.log.error(&error.context(format_args!("cannot take {}", place.file.sha256)));
        }
        shards.clear();
    }

    fn record(&mut self, done: Done) {
        if let Some(published) = self.table.record(done) {
            self.report.files_published += 1;
            self.log.published(published, self.meter.loss());
        }
    }

    fn tick(&mut self) {
        self.table.tick();
        self.review();
        let status = (self.report.clone(), self.table.finished.clone());
        if !self.writing_status && self.written.as_ref() != Some(&status) {
            let spool = self.spool.clone();
            let before = self.written.replace(status.clone());
            self.writing_status = true;
            self.table.workers.status.run(move |()| {
                let (report, finished) = status;
                let is_current = before.is_some_and(|(_, before)| before == finished);
                let outcome = if is_current { Ok(()) } else { spool.write(FINISHED, &finished) };
                Some(Event::StatusWritten(outcome.and_then(|()| spool.write(STATUS, &report))))
            });
        }
    }

    fn review(&mut self) {
        let (report, loss) = (&mut self.report, self.meter.loss());
        report.datagrams = self.meter.counts;
        report.loss = loss;
        report.enough_repair_percent = advice::repair_for(loss);
        report.files_discarded = self.table.discarded;
        report.transfers = self.table.transfers.values().map(|transfer| transfer.report(loss)).collect();
        self.log.review(report);
    }

    fn status_written(&mut self, outcome: Result<()>) {
        self.writing_status = false;
        if let Err(error) = outcome {
            self.written = None;
            self.log.error(&error);
        }
    }

    fn is_writing(&self) -> bool {
        self.writing_status || self.table.transfers.values().any(Transfer::is_syncing)
    }

    /// Saves everything, so that the next run loses nothing.
    fn close(mut self) -> Result<()> {
        for transfer in self.table.transfers.values_mut() {
            transfer.partial.save(&transfer.map.take_unsaved())?;
        }
        self.review();
        self.spool.write(FINISHED, &self.table.finished)?;
        self.spool.write(STATUS, &self.report)
    }
}
