//! What the tests share.

mod bundle;
mod disk;
mod http;
pub mod netns;
mod process;
mod releases;
mod upstream;
mod world;

pub use bundle::{Bundle, blob_ref, route, tar_header};
pub use disk::{Disk, open_to_damage, rot};
pub use http::{Response, Server};
pub use netns::with_own_mounts;
pub use process::{Daemon, Outcome, Run, eventually};
pub use releases::DATA;
pub use upstream::{Reply, Seen, Upstream};
pub use world::{World, cargo_home, tools_dir};

use sha2::Digest;

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    sha2::Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A small seeded generator (SplitMix64).
pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.next() % bound as u64) as usize
    }
}

/// Bytes that do not compress, and that differ for each seed.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut random = Random(seed);
    let mut bytes = vec![0; length.next_multiple_of(8)];
    for word in bytes.as_chunks_mut().0 {
        *word = random.next().to_le_bytes();
    }
    bytes.truncate(length);
    bytes
}
