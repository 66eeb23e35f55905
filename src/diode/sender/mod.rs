//! The sending end. It never reads from the network.
//!
//! ```text
//! file ─▶ hash ─▶ for each group of blocks ─┬─ source shards ──────────┬─▶ pace ─▶ socket
//!                                           └─ encoder thread ─ repair ┘
//! ```

mod link;
mod plan;
mod source;

use std::net::SocketAddr;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use self::link::{Link, Pacer};
use self::plan::Plan;
pub use self::plan::{Mtu, Rate, Repair};
pub use self::source::FileStamp;
use self::source::Source;
use super::coding::Encoder;
use super::layout::{FILE_BYTES, Layout, Slot};
use super::wire::{FileId, HEADER_BYTES, Header, Place, SendId};
use crate::console::{Error, Progress, Result, units};
use crate::format::BlobRef;

const HEARTBEAT_EVERY: Duration = Duration::from_secs(1);

pub struct Settings {
    pub to: SocketAddr,
    pub interface: Option<String>,
    /// How many routers multicast may cross, plus one.
    pub ttl: u8,
    pub rate: Rate,
    pub repair: Repair,
    pub passes: u16,
    pub mtu: Mtu,
}

/// What one file took.
pub struct Sent {
    pub file: BlobRef,
    pub datagrams: u64,
    pub took: Duration,
}

pub struct Sender {
    settings: Settings,
    link: Arc<Link>,
    encoder: Encoder,
    /// Dropping this ends the heartbeats.
    _alive: mpsc::Sender<()>,
}

impl Sender {
    /// Opens the socket and starts the heartbeats.
    pub fn start(settings: Settings) -> Result<Self> {
        let link = Arc::new(Link::open(&settings)?);
        let (send, beating) = (random_id()?, Arc::clone(&link));
        let beat = move |sequence| {
            let mut datagram = [0; HEADER_BYTES];
            Header { send, sequence, place: None }.write_to(&mut datagram);
            beating.send(&datagram)
        };
        // The first is sent here, so that a missing route is reported before any file is read.
        beat(0)?;
        let (alive, ended) = mpsc::channel();
        thread::spawn(move || {
            for sequence in 1.. {
                if ended.recv_timeout(HEARTBEAT_EVERY) != Err(mpsc::RecvTimeoutError::Timeout) {
                    break;
                }
                // A link that stays down is reported when there is a file to send.
                drop(beat(sequence));
            }
        });
        Ok(Self { settings, link, encoder: Encoder::default(), _alive: alive })
    }

    /// Sends every pass of one file. Trouble with the file itself is a bad-input error.
    pub fn send(&mut self, path: &Path) -> Result<Sent> {
        let started = Instant::now();
        let source = Source::open(path)?;
        let layout = Layout::new(source.size(), self.settings.mtu.shard_bytes(self.settings.to)).ok_or_else(|| {
            Error::bad_input(format!("{} is over the link's limit of {}", path.display(), units::bytes(FILE_BYTES)))
                .hint("pack it again with --part-size")
        })?;
        let name = path.file_name().unwrap_or(path.as_os_str()).display();
        let sha256 = source.digest(&Progress::new(&format!("reading {name}"), layout.size()))?;
        let plan = Plan::new(&layout, &self.settings);
        let total = (layout.shards() + (plan.repair * layout.blocks()) as u64) * u64::from(self.settings.passes);
        let mut stream = Stream {
            link: &self.link,
            file: FileId { sha256, layout },
            plan: &plan,
            send: random_id()?,
            sequence: 0,
            pacer: Pacer::new(plan.gap),
            progress: Progress::new(&format!("sending {name}"), total * layout.shard_bytes() as u64),
            buffer: vec![0; plan.run * (HEADER_BYTES + layout.shard_bytes())],
            repair: Vec::new(),
        };
        for pass in 0..usize::from(self.settings.passes) {
            for group in plan.groups() {
                stream.send_group(&source, &mut self.encoder, group, pass * plan.repair % layout.repairs())?;
                source.ensure_unchanged()?;
                self.link.ensure_neighbour()?;
            }
        }
        let file = BlobRef { sha256, size: layout.size() };
        Ok(Sent { file, datagrams: stream.sequence, took: started.elapsed() })
    }
}

fn random_id() -> Result<SendId> {
    let mut bytes = [0; size_of::<SendId>()];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
        .map_err(|cause| Error::failed(format!("cannot get random bytes: {cause}")))?;
    Ok(SendId::from_be_bytes(bytes))
}

/// The datagrams of one send.
struct Stream<'a> {
    link: &'a Link,
    file: FileId,
    plan: &'a Plan,
    send: SendId,
    sequence: u64,
    pacer: Pacer,
    progress: Progress,
    /// One run of datagrams.
    buffer: Vec<u8>,
    /// The repair shards of one group.
    repair: Vec<u8>,
}

impl Stream<'_> {
    /// Takes a run from each block in turn, so that an outage costs every block a little.
    fn send_group(&mut self, source: &Source, encoder: &mut Encoder, group: Range<usize>, first: usize) -> Result<()> {
        let (layout, run, count) = (self.file.layout, self.plan.run, self.plan.repair);
        let shard_bytes = layout.shard_bytes();
        let mut repair = std::mem::take(&mut self.repair);
        repair.resize(group.len() * count * shard_bytes, 0);
        thread::scope(|scope| {
            let encoding = scope.spawn(|| {
                // A lower priority, so that encoding does not delay the thread that sends.
                let _ = rustix::process::nice(5);
                group.clone().zip(repair.chunks_mut(count * shard_bytes)).try_for_each(|(block, repair)| {
                    let read = |index, shards: &mut [u8]| source.read(layout.offset(block, index), shards);
                    encoder.encode(&layout, block, read, first, repair)
                })?;
                source.expect(layout.offset(group.end, 0)..layout.offset(group.end + group.len() + 1, 0));
                Ok::<_, Error>(())
            });
            let mut buffer = vec![0; run * shard_bytes];
            for start in (0..layout.sources(group.start)).step_by(run) {
                for block in group.clone().filter(|block| start < layout.sources(*block)) {
                    let shards = &mut buffer[..run.min(layout.sources(block) - start) * shard_bytes];
                    source.read(layout.offset(block, start), shards)?;
                    self.send_run(block, |step| Slot::Source(start + step), shards)?;
                }
            }
            encoding.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        for start in (0..count).step_by(run) {
            for (block, repair) in group.clone().zip(repair.chunks(count * shard_bytes)) {
                let shards = &repair[start * shard_bytes..count.min(start + run) * shard_bytes];
                self.send_run(block, |step| Slot::Repair((first + start + step) % layout.repairs()), shards)?;
            }
        }
        self.repair = repair;
        Ok(())
    }

    fn send_run(&mut self, block: usize, slot: impl Fn(usize) -> Slot, shards: &[u8]) -> Result<()> {
        let shard_bytes = self.file.layout.shard_bytes();
        let count = shards.len() / shard_bytes;
        let datagrams = &mut self.buffer[..count * (HEADER_BYTES + shard_bytes)];
        let pairs = datagrams.chunks_mut(HEADER_BYTES + shard_bytes).zip(shards.chunks(shard_bytes));
        for (step, (datagram, shard)) in pairs.enumerate() {
            datagram[HEADER_BYTES..].copy_from_slice(shard);
            let place = Place { file: self.file, block, slot: slot(step), repair_sent: self.plan.repair as u16 };
            Header { send: self.send, sequence: self.sequence, place: Some(place) }.write_to(datagram);
            self.sequence += 1;
        }
        self.pacer.wait(count);
        self.link.send(datagrams)?;
        self.progress.advance(shards.len() as u64);
        Ok(())
    }
}
