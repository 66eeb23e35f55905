//! The tar layer of a bundle: regular files only, counted, and decoded within a known size.
//!
//! Blocks are read here and only their headers are given to the `tar` crate, because its
//! reader takes a missing end marker for a whole archive.

use std::io::{self, BufRead, BufReader, Read};

use zstd::stream::raw::{DParameter, Decoder, Operation};

use super::{BLOCK, malformed};
use crate::console::{Error, Result};
use crate::format::{Encoding, Member, limits};

const BUFFER_BYTES: usize = 256 << 10;
/// In the first byte of a tar header's size: the rest is binary, not octal (GNU tar's base-256 extension).
const BINARY_SIZE_FLAG: u8 = 0x80;

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub member: Member,
    /// Its size in the file.
    pub stored: u64,
}

/// Reads a bundle's members in order, without seeking. It checks the tar framing and sizes; callers check digests.
pub(super) struct Archive<R> {
    input: BufReader<R>,
    /// The header that was looked at but not taken. The inner `None` is the end marker.
    peeked: Option<Option<Header>>,
    /// How many members the label promises, and how many have followed it.
    promised: Option<u64>,
    counted: u64,
    zstd: Decoder<'static>,
    decoded: Vec<u8>,
}

fn truncated() -> Error {
    Error::refused("the file is truncated: it ends before its end marker")
        .hint("copy it again from its source; a FAT32 medium needs `--part-size fat32`")
}

fn unreadable(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::UnexpectedEof => truncated(),
        _ => {
            Error::failed(format!("cannot read it: {cause}")).hint("check the medium, then run the same command again")
        }
    }
}

impl<R: Read> Archive<R> {
    pub fn new(input: R) -> Result<Self> {
        let zstd = Decoder::new().and_then(|mut decoder| {
            decoder.set_parameter(DParameter::WindowLogMax(limits::ZSTD_WINDOW_LOG))?;
            Ok(decoder)
        });
        Ok(Self {
            input: BufReader::with_capacity(BUFFER_BYTES, input),
            peeked: None,
            promised: None,
            counted: 0,
            zstd: zstd.map_err(|cause| Error::failed(format!("cannot start zstd: {cause}")))?,
            decoded: vec![0; BUFFER_BYTES],
        })
    }

    pub fn expect_members(&mut self, members: u64) {
        self.promised = Some(members);
        self.counted = 0;
    }

    /// The next header, without consuming it. `None` at a well-formed end of the file.
    pub fn peek(&mut self) -> Result<Option<Header>> {
        if let Some(peeked) = self.peeked {
            return Ok(peeked);
        }
        let mut block = [0; BLOCK];
        self.input.read_exact(&mut block).map_err(unreadable)?;
        let header = if block == [0; BLOCK] {
            self.read_end()?;
            None
        } else {
            let header = parse_header(&block)?;
            self.counted += 1;
            Some(header)
        };
        self.peeked = Some(header);
        Ok(header)
    }

    /// After the first zero block: a second one, and nothing but zeros to the end of the file.
    fn read_end(&mut self) -> Result<()> {
        let mut zeros = 0;
        loop {
            let rest = self.input.fill_buf().map_err(unreadable)?;
            if rest.iter().any(|byte| *byte != 0) {
                return Err(malformed("there is data after the bundle's end marker")
                    .hint("do not join bundles or parts: import them as they are"));
            }
            let length = rest.len();
            self.input.consume(length);
            zeros += length;
            if length == 0 {
                break;
            }
        }
        match self.promised {
            _ if zeros < BLOCK => Err(truncated()),
            Some(promised) if promised != self.counted => Err(malformed(format_args!(
                "the label counts {promised} members, but the file has {}: it was truncated or changed",
                self.counted
            ))),
            _ => Ok(()),
        }
    }

    /// Reads a document or a signature, refusing one over its limit before reading any of it.
    pub fn read_small(&mut self, header: Header, limit: u64) -> Result<Vec<u8>> {
        if header.stored > limit {
            return Err(malformed(format_args!("{} is over the limit of {limit} bytes", header.member)));
        }
        self.read_whole(header, header.stored)
    }

    /// Reads a member whose decoded size is known and small.
    pub fn read_whole(&mut self, header: Header, size: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(size as usize);
        self.read(header, size, |chunk| {
            bytes.extend_from_slice(chunk);
            Ok(())
        })?;
        Ok(bytes)
    }

    /// Passes over a member without decoding it.
    pub fn skip(&mut self, header: Header) -> Result<()> {
        self.peeked = None;
        self.copy_stored(header, |_| Ok(()))?;
        self.read_padding(header)
    }

    /// Hands a member's decoded bytes to `emit`: exactly `size` of them, and never more.
    pub fn read(&mut self, header: Header, size: u64, mut emit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.peeked = None;
        let wrong_size = || malformed(format_args!("{} does not have its signed size of {size} bytes", header.member));
        if matches!(header.member, Member::Payload(_, Encoding::Zstd)) {
            let mut left = size;
            self.decompress(header, |chunk| {
                left = left.checked_sub(chunk.len() as u64).ok_or_else(wrong_size)?;
                emit(chunk)
            })?;
            if left != 0 {
                return Err(wrong_size());
            }
        } else if header.stored == size {
            self.copy_stored(header, emit)?;
        } else {
            return Err(wrong_size());
        }
        self.read_padding(header)
    }

    fn copy_stored(&mut self, header: Header, mut emit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut left = header.stored;
        while left > 0 {
            let chunk = next_chunk(&mut self.input, left)?;
            let length = chunk.len();
            emit(chunk)?;
            self.input.consume(length);
            left -= length as u64;
        }
        Ok(())
    }

    fn read_padding(&mut self, header: Header) -> Result<()> {
        let padding = &mut [0; BLOCK][..header.stored.wrapping_neg() as usize % BLOCK];
        self.input.read_exact(padding).map_err(unreadable)?;
        if padding.iter().any(|byte| *byte != 0) {
            return Err(malformed(format_args!("the padding after {} was changed", header.member)));
        }
        Ok(())
    }

    /// Decodes a member that is exactly one zstd frame.
    fn decompress(&mut self, header: Header, mut emit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let damaged =
            |why: &dyn std::fmt::Display| malformed(format_args!("{} does not decompress: {why}", header.member));
        self.zstd.reinit().map_err(|cause| damaged(&cause))?;
        let mut left = header.stored;
        loop {
            let chunk = if left == 0 { &[] } else { next_chunk(&mut self.input, left)? };
            let step = self.zstd.run_on_buffers(chunk, &mut self.decoded).map_err(|cause| damaged(&cause))?;
            self.input.consume(step.bytes_read);
            left -= step.bytes_read as u64;
            emit(&self.decoded[..step.bytes_written])?;
            match (step.remaining, left) {
                (0, 0) => return Ok(()),
                (0, _) => return Err(damaged(&"data follows its frame")),
                _ if step.bytes_read == 0 && step.bytes_written == 0 => {
                    return Err(damaged(&"its frame is incomplete"));
                }
                _ => {}
            }
        }
    }
}

/// Up to `most` bytes of what is buffered, and at least one.
fn next_chunk<R: Read>(input: &mut BufReader<R>, most: u64) -> Result<&[u8]> {
    match input.fill_buf().map_err(unreadable)? {
        [] => Err(truncated()),
        buffered => Ok(&buffered[..most.min(buffered.len() as u64) as usize]),
    }
}

fn parse_header(block: &[u8; BLOCK]) -> Result<Header> {
    let header = tar::Header::from_byte_slice(block);
    let mut recomputed = header.clone();
    recomputed.set_cksum();
    let is_tar = header.as_ustar().is_some() || header.as_gnu().is_some();
    if !is_tar || header.cksum().ok() != recomputed.cksum().ok() {
        return Err(malformed("a tar header is damaged, or this is not a bundle"));
    }
    let name = String::from_utf8_lossy(&header.path_bytes()).into_owned();
    if header.as_old().linkflag != *b"0" {
        return Err(malformed(format_args!("the member `{name}` is not a regular file")));
    }
    let member = Member::parse(&name)
        .ok_or_else(|| malformed(format_args!("the member `{name}` is not listed by the release, or by the format")))?;
    // In the binary form of a size, the `tar` crate reads only the last eight of twelve bytes.
    let size_field = &header.as_old().size;
    let is_plain = size_field[0] < BINARY_SIZE_FLAG || size_field[..4] == [BINARY_SIZE_FLAG, 0, 0, 0];
    match header.entry_size() {
        Ok(stored) if is_plain => Ok(Header { member, stored }),
        _ => Err(malformed(format_args!("the size of {member} is unreadable"))),
    }
}
