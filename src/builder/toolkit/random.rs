//! Random bytes from the kernel.

use rustix::rand::{GetRandomFlags, getrandom};

use crate::console::{Error, Result};

pub fn seed() -> Result<[u8; 32]> {
    let mut seed = [0; 32];
    // The kernel never cuts a request of this size short.
    getrandom(&mut seed, GetRandomFlags::empty())
        .map_err(|cause| Error::failed(format!("cannot get random bytes: {cause}")))?;
    Ok(seed)
}
