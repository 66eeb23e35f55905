//! A sparse index of a verified page, so that a lookup reads and checks only one section of it.

use std::os::unix::fs::FileExt;

use crate::console::{IoContext, Result};
use crate::format::{BlobRef, FormatError, page};
use crate::store::Store;

/// A section ends with the first line that reaches this far.
const SECTION_BYTES: usize = 16 << 10;

/// Each section of a page, with the path of its first route.
pub struct PageIndex(Vec<(Box<str>, Section)>);

/// Whole lines of a page.
#[derive(Clone, Copy)]
pub struct Section {
    page: BlobRef,
    offset: u64,
    pub lines: BlobRef,
}

impl PageIndex {
    /// `bytes` must have been checked against `page`.
    pub fn of(page: BlobRef, bytes: &[u8]) -> Result<Self, FormatError> {
        let (mut sections, mut rest) = (Vec::new(), bytes);
        while !rest.is_empty() {
            let offset = (bytes.len() - rest.len()) as u64;
            let end = (SECTION_BYTES..rest.len()).find(|end| rest[end - 1] == b'\n').unwrap_or(rest.len());
            let lines;
            (lines, rest) = rest.split_at(end);
            sections.push((page::path_of(lines)?.into(), Section { page, offset, lines: BlobRef::of(lines) }));
        }
        sections.shrink_to_fit();
        Ok(Self(sections))
    }

    /// The only section that can hold a path.
    pub fn section_for(&self, path: &str) -> Option<Section> {
        let after = self.0.partition_point(|(first, _)| **first <= *path);
        Some(self.0.get(after.checked_sub(1)?)?.1)
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|entry| (size_of_val(entry) + entry.0.len()) as u64).sum()
    }
}

impl Section {
    pub fn read(self, store: &Store) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.lines.size as usize];
        let read = store.open_blob(self.page)?.read_exact_at(&mut bytes, self.offset);
        read.cannot("read", &store.blob_path(self.page.sha256))?;
        if BlobRef::of(&bytes) == self.lines { Ok(bytes) } else { Err(store.damaged_blob(self.page)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_is_in_the_section_that_its_path_names() {
        // Lines that end on a section's limit, around it, and far past it.
        for length in [64, 100, SECTION_BYTES - 1, SECTION_BYTES, SECTION_BYTES + 1, 3 * SECTION_BYTES] {
            let paths = Vec::from_iter((0..4 * SECTION_BYTES / length + 1).map(|number| format!("p{number:05}")));
            let line = |path: &String| format!("{:1$}\n", format!(r#"{{"path":"{path}"}}"#), length - 1);
            let bytes = String::from_iter(paths.iter().map(line)).into_bytes();
            let page_index = PageIndex::of(BlobRef::of(&bytes), &bytes).unwrap();
            assert!(page_index.0.len() > 1 && page_index.section_for("a").is_none());
            for path in &paths {
                let Section { offset, lines, .. } = page_index.section_for(path).unwrap();
                let section = &bytes[offset as usize..][..lines.size as usize];
                assert_eq!(BlobRef::of(section), lines);
                assert!(section.len() < SECTION_BYTES + length);
                assert_eq!(page::find_line(section, path).unwrap(), Some(line(path).as_bytes()));
            }
        }
    }
}
