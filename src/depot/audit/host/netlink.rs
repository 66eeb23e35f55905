//! Netlink dumps: questions to the kernel, answered for this process's own network namespace.
//!
//! Attributes are picked out by number and the rest passed over, so a newer kernel cannot break the audit.

use std::io;
use std::net::IpAddr;
use std::os::fd::OwnedFd;

use rustix::io::retry_on_intr;
use rustix::net::{self, AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType};

const HEADER: usize = 16;
const NLMSG_ERROR: u16 = 2;
const NLMSG_DONE: u16 = 3;
const NLM_F_REQUEST_DUMP: u16 = 0x301;
const NLM_F_DUMP_INTR: u16 = 0x10;
/// The top two bits of an attribute's type are flags.
const NLA_TYPE_MASK: u16 = 0x3fff;
const ATTEMPTS: usize = 10;

pub struct Netlink(OwnedFd);

impl Netlink {
    /// `None` is the routing protocol.
    pub fn open(protocol: Option<Protocol>) -> io::Result<Self> {
        Ok(Self(net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, protocol)?))
    }

    /// The body of each message in the answer. A dump that the kernel marks as torn is asked for again.
    pub fn dump(&self, kind: u16, body: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        let length = (HEADER + body.len()) as u32;
        let request =
            [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &NLM_F_REQUEST_DUMP.to_ne_bytes(), &[0; 8], body].concat();
        for _ in 0..ATTEMPTS {
            retry_on_intr(|| net::send(&self.0, &request, SendFlags::empty()))?;
            if let Some(messages) = self.answer()? {
                return Ok(messages);
            }
        }
        Err(io::Error::other("it keeps changing while it is read"))
    }

    fn answer(&self) -> io::Result<Option<Vec<Vec<u8>>>> {
        let malformed = || io::Error::other("a netlink message is cut short");
        let (mut messages, mut torn) = (Vec::new(), false);
        let mut buffer = vec![0; 1 << 18];
        loop {
            let (_, received) = retry_on_intr(|| net::recv(&self.0, &mut buffer[..], RecvFlags::TRUNC))?;
            let mut rest = buffer.get(..received).ok_or_else(malformed)?;
            while !rest.is_empty() {
                let length = u32_at(rest, 0).ok_or_else(malformed)? as usize;
                let body = rest.get(HEADER..length).ok_or_else(malformed)?;
                torn |= u16_at(rest, 6).is_some_and(|flags| flags & NLM_F_DUMP_INTR != 0);
                if let Some(NLMSG_ERROR | NLMSG_DONE) = u16_at(rest, 4) {
                    return match u32_at(body, 0).map_or(0, u32::cast_signed) {
                        code @ ..0 => Err(io::Error::from_raw_os_error(code.saturating_neg())),
                        _ => Ok((!torn).then_some(messages)),
                    };
                }
                messages.push(body.to_vec());
                rest = after(rest, length);
            }
        }
    }
}

/// What follows the first `length` bytes and their padding.
pub fn after(bytes: &[u8], length: usize) -> &[u8] {
    bytes.get(length.next_multiple_of(4)..).unwrap_or_default()
}

/// Records that each start with their own 16-bit length: attributes, and the hops of a multipath route.
pub fn records(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let record = bytes.get(..usize::from(u16_at(bytes, 0)?)).filter(|record| record.len() >= 4)?;
        bytes = after(bytes, record.len());
        Some(record)
    })
}

pub fn attributes(bytes: &[u8], kind: u16) -> impl Iterator<Item = &[u8]> {
    records(bytes)
        .filter(move |record| u16_at(record, 2).is_some_and(|found| found & NLA_TYPE_MASK == kind))
        .map(|record| after(record, 4))
}

pub fn attribute(bytes: &[u8], kind: u16) -> Option<&[u8]> {
    attributes(bytes, kind).next()
}

pub fn u16_at(bytes: &[u8], offset: usize) -> Option<u16> {
    Some(u16::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?))
}

pub fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?))
}

pub fn number(bytes: &[u8], kind: u16) -> Option<u32> {
    u32_at(attribute(bytes, kind)?, 0)
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

pub fn address(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}
