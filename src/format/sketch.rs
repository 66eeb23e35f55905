//! Four bytes for each blob and each package on a page, which show that most pages need not be read for a search.

use std::collections::{HashMap, HashSet};

use super::BlobRef;

/// Different things may have the same mark.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Mark(u32);

impl Mark {
    pub fn of(bytes: &[u8]) -> Self {
        Self(crc32fast::hash(bytes))
    }
}

/// The marks of some verified pages.
#[derive(Default)]
pub struct Sketches(pub HashMap<BlobRef, Box<[Mark]>>);

impl Sketches {
    /// A page that has no sketch may have anything.
    pub fn may_have(&self, page: BlobRef, wanted: &HashSet<Mark>) -> bool {
        self.0.get(&page).is_none_or(|marks| marks.iter().any(|mark| wanted.contains(mark)))
    }
}
