//! A cache of bounded size for verified snapshots, routes and small blobs. It affects speed, never what is answered.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::{Mutex, PoisonError};

use crate::format::BlobRef;

/// Two generations: when the young one is full it becomes the old one, and what was old is dropped.
pub struct Cache<T> {
    generation_bytes: u64,
    generations: Mutex<Generations<T>>,
}

struct Generations<T> {
    young: Generation<T>,
    young_bytes: u64,
    old: Generation<T>,
}

type Generation<T> = HashMap<BlobRef, (T, u64), BuildHasherDefault<XorHasher>>;

/// Keys are SHA-256 digests and so already well spread. This just XORs their words.
#[derive(Default)]
struct XorHasher(u64);

impl Hasher for XorHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.as_chunks().0.iter().fold(self.0, |sum, word| sum ^ u64::from_le_bytes(*word));
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// What an entry costs beyond its value's bytes.
const OVERHEAD: u64 = 160;

impl<T: Clone> Cache<T> {
    pub fn new(most_bytes: u64) -> Self {
        let generations = Generations { young: HashMap::default(), young_bytes: 0, old: HashMap::default() };
        Self { generation_bytes: most_bytes / 2, generations: Mutex::new(generations) }
    }

    pub fn get(&self, blob: BlobRef) -> Option<T> {
        let mut generations = self.generations.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((value, _)) = generations.young.get(&blob) {
            return Some(value.clone());
        }
        let (value, bytes) = generations.old.remove(&blob)?;
        drop(generations);
        Some(self.insert(blob, value, bytes))
    }

    /// `bytes` is about how much memory the value takes.
    pub fn insert(&self, blob: BlobRef, value: T, bytes: u64) -> T {
        let mut generations = self.generations.lock().unwrap_or_else(PoisonError::into_inner);
        if generations.young_bytes + bytes > self.generation_bytes {
            generations.old = std::mem::take(&mut generations.young);
            generations.young_bytes = 0;
        }
        if generations.young.insert(blob, (value.clone(), bytes)).is_none() {
            generations.young_bytes += bytes + OVERHEAD;
        }
        value
    }
}
