//! Buffers for sending large blobs.
//!
//! Large reads are faster, but a slow client holds its buffer. So the large buffers are few and shared, and when
//! they are all in use, a download goes on with one chunk at a time.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::store::checksums::CHUNK_BYTES;

const LARGE_BYTES: usize = 4 * CHUNK_BYTES;
const MOST_LARGE: usize = 64;

struct Pool {
    /// The last one in is the likeliest to be in the processor's cache.
    free: Vec<Vec<u8>>,
    lent: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { free: Vec::new(), lent: 0 });

fn pool() -> MutexGuard<'static, Pool> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Room for a whole number of chunks. It is not cleared between uses.
pub struct Buffer(Vec<u8>);

impl Buffer {
    pub fn take() -> Self {
        let mut pool = pool();
        if pool.lent == MOST_LARGE {
            drop(pool);
            return Self(vec![0; CHUNK_BYTES]);
        }
        pool.lent += 1;
        Self(pool.free.pop().unwrap_or_else(|| vec![0; LARGE_BYTES]))
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl AsMut<[u8]> for Buffer {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.0.len() == LARGE_BYTES {
            let mut pool = pool();
            pool.lent -= 1;
            pool.free.push(std::mem::take(&mut self.0));
        }
    }
}
