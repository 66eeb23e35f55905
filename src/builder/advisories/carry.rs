//! Serves the records themselves, laid out as osv-scanner keeps them for offline use.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufWriter, Write};

use zip::ZipWriter;

use super::Database;
use super::record::{self, Advisory};
use crate::builder::fetch::{Blobs, Fetcher};
use crate::builder::routes::{RouteTable, TEXT};
use crate::console::{Error, Result};
use crate::format::{BlobRef, Content};

const TOP: &str = "advisories";

fn zip(blob: BlobRef) -> Result<Content> {
    Ok(Content { media_type: "application/zip".parse()?, blob, insert: Vec::new() })
}

impl Database {
    /// Members are copied as they are packed, so the same sources always give the same bytes.
    fn merge(&self, records: &[&(usize, Advisory)], file: File, blobs: Blobs<'_>) -> Result<()> {
        let failed = |cause: &dyn std::fmt::Display| Error::failed(format!("cannot merge the advisories: {cause}"));
        let mut sources = self.pins.iter().map(|pin| record::open_zip(pin.blob, blobs)).collect::<Result<Vec<_>>>()?;
        let mut merged = ZipWriter::new(BufWriter::new(file));
        for (source, Advisory { id, member, .. }) in records {
            let member = sources[*source].by_index_raw(*member);
            member
                .and_then(|member| merged.raw_copy_file_rename(member, format!("{id}.json")))
                .map_err(|cause| failed(&cause))?;
        }
        merged.finish().map_err(|cause| failed(&cause))?.flush().map_err(|cause| failed(&cause))
    }

    pub fn carry(&self, fetcher: &Fetcher<'_>, table: &mut RouteTable<'_>) -> Result<()> {
        // `restore` can then bring back what the lock pins.
        for pin in &self.pins {
            table.route(&format!("{TOP}/sources/{}.zip", pin.blob.sha256), zip(pin.blob)?)?;
        }
        let mut by_family = BTreeMap::<_, Vec<_>>::new();
        for record in &self.advisories {
            let families = BTreeSet::from_iter(record.1.affected.iter().map(|entry| entry.package.family()));
            families.into_iter().for_each(|family| by_family.entry(family).or_default().push(record));
        }
        // The name becomes a folder's in a sandbox.
        let is_plain = |name: &str| {
            name.len() <= 64
                && name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.bytes().all(|b| b.is_ascii_alphanumeric() || b".-_".contains(&b))
        };
        let mut index = String::new();
        for (family, records) in
            by_family.iter().filter(|(family, _)| self.whole.contains(**family) && is_plain(family))
        {
            let blob = match records.iter().all(|(source, _)| *source == records[0].0) {
                true => self.pins[records[0].0].blob,
                false => fetcher.keep_written(|file| self.merge(records, file, fetcher.blobs()))?,
            };
            let path = format!("osv-scanner/{family}/all.zip");
            table.route(&format!("{TOP}/{path}"), zip(blob)?)?;
            index.extend([&path, "\n"]);
        }
        table.document(&format!("{TOP}/index.txt"), TEXT, index).map(drop)
    }
}
