//! Files that the depot has and this store need not: those of a release of which only the index was restored.

use std::collections::{HashMap, HashSet};

use crate::builder::model::Checksum;
use crate::console::Result;
use crate::format::{BlobRef, Datum, Digest};
use crate::store::{Step, Store};

/// The key of a route's `about` that has [`Checksum::short_form`].
pub const PIN: &str = "pin";

#[derive(Default)]
pub struct Base {
    pub snapshots: Vec<BlobRef>,
    sizes: HashMap<Digest, u64>,
    by_pin: HashMap<String, BlobRef>,
}

impl Base {
    pub fn of(store: &Store, snapshots: Vec<BlobRef>) -> Result<Self> {
        let (mut base, mut seen) = (Self::default(), HashSet::new());
        for snapshot in &snapshots {
            store.walk(*snapshot, &mut seen, |step| {
                if let Step::Route(route) = step {
                    let blob = route.content.blob;
                    base.sizes.insert(blob.sha256, blob.size);
                    if let Some(Datum::Text(pin)) = route.about.get(PIN) {
                        base.by_pin.insert(pin.clone(), blob);
                    }
                }
                Ok(())
            })?;
        }
        Ok(Self { snapshots, ..base })
    }

    pub fn find(&self, checksum: &Checksum) -> Option<BlobRef> {
        match checksum.sha256() {
            Some(sha256) => Some(BlobRef { sha256, size: *self.sizes.get(&sha256)? }),
            None => self.by_pin.get(&checksum.short_form()?).copied(),
        }
    }
}
