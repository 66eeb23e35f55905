//! Stretches of a large blob, mapped rather than read, so that a slow client holds no memory of ours.

use std::fs::File;
use std::io::{self, IoSliceMut};
use std::os::unix::fs::FileExt;

use bytes::Bytes;
use memmap2::{Advice, MmapOptions};
use rustix::io::ReadWriteFlags;

pub const WINDOW_BYTES: u64 = 2 << 20;
/// What is read instead, where a file cannot be mapped.
const READ_BYTES: usize = 64 << 10;

/// Whether both ends are in the page cache, so that [`take`] will most likely not wait for the disk.
pub fn is_cached(file: &File, offset: u64, length: usize) -> bool {
    let is_there =
        |at| rustix::io::preadv2(file, &mut [IoSliceMut::new(&mut [0])], at, ReadWriteFlags::NOWAIT) == Ok(1);
    is_there(offset) && is_there(offset + length as u64 - 1)
}

/// The stretch, or at least its start.
pub fn take(file: &File, offset: u64, length: usize) -> io::Result<Bytes> {
    // SAFETY: a blob is read-only and is never written once it has its name, only unlinked or renamed
    // over, which leave an open file's bytes as they are.
    #[allow(unsafe_code)]
    let mapped = unsafe { MmapOptions::new().offset(offset).len(length).map(file) };
    // Populating turns a failing disk into an error here, instead of a signal later.
    mapped.and_then(|map| map.advise(Advice::PopulateRead).map(|()| Bytes::from_owner(map))).or_else(|_| {
        let mut chunk = vec![0; length.min(READ_BYTES)];
        file.read_exact_at(&mut chunk, offset).map(|()| chunk.into())
    })
}
