//! A name server (RFC 1035) that gives one answer for every name, so that even a program that ignores the proxy
//! tells the depot what it wants.

use std::net::{Ipv4Addr, UdpSocket};

const HEADER_BYTES: usize = 12;
const TYPE_A_IN: [u8; 4] = [0, 1, 0, 1];
const NO_SUCH_NAME: u8 = 3;

/// With no address, no name exists, which clients give up on sooner than on silence.
pub fn answer_forever(socket: &UdpSocket, address: Option<Ipv4Addr>) {
    let mut query = [0; 512];
    while let Ok((length, client)) = socket.recv_from(&mut query) {
        if let Some(reply) = reply(&query[..length], address) {
            // A client that has gone needs no answer.
            drop(socket.send_to(&reply, client));
        }
    }
}

fn reply(query: &[u8], address: Option<Ipv4Addr>) -> Option<Vec<u8>> {
    let mut name_end = HEADER_BYTES;
    while let label @ 1.. = *query.get(name_end)? {
        name_end += usize::from(label) + 1;
    }
    let question = query.get(HEADER_BYTES..name_end + 1 + TYPE_A_IN.len())?;
    let answer = address.filter(|_| question.ends_with(&TYPE_A_IN));
    let code = if address.is_some() { 0 } else { NO_SUCH_NAME };
    // A response from a recursive server, with one question and at most one answer.
    let header = [query[0], query[1], 0x81, 0x80 | code, 0, 1, 0, answer.is_some().into(), 0, 0, 0, 0];
    // A pointer to the question's name, its type, a minute to live, and four bytes.
    let record = answer.map(|address| [&[0xc0, 12], &TYPE_A_IN[..], &[0, 0, 0, 60, 0, 4], &address.octets()].concat());
    Some([&header, question, &record.unwrap_or_default()].concat())
}
