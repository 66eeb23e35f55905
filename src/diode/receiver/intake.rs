//! Empties the socket into batches and does nothing else, so that a small socket buffer is enough.

use std::io::IoSliceMut;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt as option};
use rustix::net::sockopt;

use super::Event;
use crate::console::{Error, Result};
use crate::diode::socket::Endpoint;

const SOCKET_BUFFER_BYTES: usize = 32 << 20;
/// The most that one read returns, when the kernel has joined datagrams (GRO).
const MESSAGE_BYTES: usize = 1 << 16;
const BATCH_BYTES: usize = 1 << 20;
const BATCH_MESSAGES: usize = 2048;
const BATCH_AGE: Duration = Duration::from_millis(10);
/// Bounds the queue: enough for the disk to pause for most of a second at 1 Gbit/s.
const BATCHES: usize = 96;

struct Message {
    length: usize,
    datagram_bytes: usize,
    drops: u32,
}

pub(super) struct Batch {
    bytes: Vec<u8>,
    filled: usize,
    messages: Vec<Message>,
    /// The kernel's count of dropped datagrams when the batch was closed. It includes drops after the last one that was
    /// read.
    pub drops: Option<u32>,
}

impl Batch {
    /// Each datagram, with the kernel's count of what it had dropped from this socket by then.
    pub fn datagrams(&self) -> impl Iterator<Item = (&[u8], u32)> {
        let mut rest = &self.bytes[..];
        self.messages.iter().flat_map(move |message| {
            let bytes;
            (bytes, rest) = rest.split_at(message.length);
            bytes.chunks(message.datagram_bytes.max(1)).map(|datagram| (datagram, message.drops))
        })
    }

    fn is_full(&self) -> bool {
        self.filled + MESSAGE_BYTES > BATCH_BYTES || self.messages.len() == BATCH_MESSAGES
    }
}

pub(super) struct Intake {
    socket: UdpSocket,
    signals: SignalFd,
    pub address: SocketAddr,
    pub buffer_bytes: usize,
}

impl Intake {
    /// Also takes over SIGTERM and SIGINT, so it must run before any thread is started.
    pub fn open(address: SocketAddr, interface: Option<&str>) -> Result<Self> {
        let Endpoint { socket, address, interface } = Endpoint::open(address, interface)?;
        let cannot = |cause: std::io::Error| Error::failed(format!("cannot listen on {address}: {cause}"));
        // These options are only optimisations, so failures are ignored. The first needs CAP_NET_ADMIN.
        if setsockopt(&socket, option::RcvBufForce, &SOCKET_BUFFER_BYTES).is_err() {
            let _ = setsockopt(&socket, option::RcvBuf, &SOCKET_BUFFER_BYTES);
        }
        let _ = setsockopt(&socket, option::UdpGroSegment, &true);
        let _ = setsockopt(&socket, option::RxqOvfl, &1);
        if address.ip().is_multicast() {
            match address {
                SocketAddr::V4(group) => {
                    sockopt::set_ip_add_membership_with_ifindex(&socket, group.ip(), &Ipv4Addr::UNSPECIFIED, interface)
                }
                SocketAddr::V6(group) => sockopt::set_ipv6_add_membership(&socket, group.ip(), interface),
            }
            .and_then(|()| sockopt::set_socket_reuseaddr(&socket, true))
            .map_err(|cause| cannot(cause.into()).hint("name the diode's interface with --interface"))?;
        }
        rustix::net::bind(&socket, &address).map_err(|cause| {
            cannot(cause.into()).hint(match cause {
                rustix::io::Errno::ADDRINUSE => "stop the program that `ss -ulpn` shows there, or choose another port",
                rustix::io::Errno::ACCESS => "choose a port above 1023",
                _ => "give an address that `ip address` shows here; a link-local one needs --interface too",
            })
        })?;
        let buffer_bytes = sockopt::socket_recv_buffer_size(&socket).map_err(|cause| cannot(cause.into()))?;
        let stop = Signal::SIGTERM | Signal::SIGINT;
        let signals = SigSet::thread_block(&stop)
            .and_then(|()| SignalFd::with_flags(&stop, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC))
            .map_err(|cause| Error::failed(format!("cannot watch for signals: {cause}")))?;
        let socket = UdpSocket::from(socket);
        Ok(Self { address: socket.local_addr().map_err(cannot)?, socket, signals, buffer_bytes })
    }

    /// Runs until a signal comes. Batches that have been dealt with come back through `spent`.
    pub fn run(&self, events: &mpsc::Sender<Event>, spent: &mpsc::Receiver<Batch>) -> Result<()> {
        let failed = |cause| Error::failed(format!("cannot receive on {}: {cause}", self.address));
        let (mut made, mut spare) = (0, Vec::new());
        while self.wait().map_err(failed)? {
            // The batch that was used last is the one still in the cache.
            spare.extend(spent.try_iter());
            let mut batch = match spare.pop() {
                Some(batch) => batch,
                None if made < BATCHES => {
                    made += 1;
                    Batch { bytes: vec![0; BATCH_BYTES], filled: 0, messages: Vec::new(), drops: None }
                }
                // While this waits the socket overflows, which is counted.
                None => match spent.recv() {
                    Ok(batch) => batch,
                    Err(mpsc::RecvError) => break,
                },
            };
            self.fill(&mut batch).map_err(failed)?;
            if events.send(Event::Arrived(batch)).is_err() {
                break;
            }
        }
        Ok(())
    }

    /// True when there is something to read, and false when it is time to stop.
    fn wait(&self) -> Result<bool, Errno> {
        let mut watched = [self.socket.as_fd(), self.signals.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        match poll(&mut watched, PollTimeout::NONE) {
            Ok(_) | Err(Errno::EINTR) => Ok(watched[1].any() != Some(true)),
            Err(cause) => Err(cause),
        }
    }

    fn fill(&self, batch: &mut Batch) -> Result<(), Errno> {
        // Waking for each datagram costs more than reading it, so this sleeps between reads. At 10 Gbit/s, half of the
        // buffer fills during one pause.
        let pause = Duration::from_nanos(self.buffer_bytes as u64 / 4).min(BATCH_AGE / 4);
        let mut control = nix::cmsg_space!(i32, u32);
        let started = Instant::now();
        batch.filled = 0;
        batch.messages.clear();
        while !batch.is_full() {
            match self.read(&mut batch.bytes[batch.filled..], &mut control) {
                Ok(message) => {
                    batch.filled += message.length;
                    batch.messages.push(message);
                }
                Err(Errno::EAGAIN | Errno::EINTR) if started.elapsed() < BATCH_AGE => thread::sleep(pause),
                Err(Errno::EAGAIN | Errno::EINTR) => break,
                Err(cause) => return Err(cause),
            }
        }
        batch.drops = self.drops();
        Ok(())
    }

    #[expect(unsafe_code, reason = "neither rustix nor nix offers SO_MEMINFO")]
    fn drops(&self) -> Option<u32> {
        let mut counters = [0_u32; libc::SK_MEMINFO_DROPS as usize + 1];
        let (socket, mut length) = (self.socket.as_raw_fd(), size_of_val(&counters) as libc::socklen_t);
        // SAFETY: the kernel writes at most `length` bytes, which is the size of `counters`.
        let status = unsafe {
            libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_MEMINFO, counters.as_mut_ptr().cast(), &mut length)
        };
        (status == 0).then_some(counters[libc::SK_MEMINFO_DROPS as usize])
    }

    fn read(&self, bytes: &mut [u8], control: &mut [u8]) -> Result<Message, Errno> {
        let mut parts = [IoSliceMut::new(bytes)];
        let read = recvmsg::<()>(self.socket.as_raw_fd(), &mut parts, Some(control), MsgFlags::MSG_DONTWAIT)?;
        let mut message = Message { length: read.bytes, datagram_bytes: read.bytes, drops: 0 };
        for note in read.cmsgs()? {
            match note {
                ControlMessageOwned::UdpGroSegments(bytes) => message.datagram_bytes = bytes as usize,
                ControlMessageOwned::RxqOvfl(drops) => message.drops = drops,
                _ => {}
            }
        }
        Ok(message)
    }
}
