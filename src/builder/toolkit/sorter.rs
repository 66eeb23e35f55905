//! Sorts more than fits in memory, through files in the store.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Cursor, Seek, Write};
use std::ops::Range;

use super::records;
use crate::builder::fetch::Blobs;
use crate::console::Result;

const RUN_BYTES: usize = 32 << 20;

/// Takes keys with values, in any order.
pub struct Sorter<'a> {
    blobs: Blobs<'a>,
    run_bytes: usize,
    bytes: Vec<u8>,
    /// Each key in `bytes`, and where the value after it ends.
    held: Vec<(Range<usize>, usize)>,
    runs: Vec<File>,
}

/// Gives each key once, in order, with its values in the order in which they came.
pub struct Sorted<'a> {
    blobs: Blobs<'a>,
    runs: Vec<Box<dyn BufRead>>,
    heads: BinaryHeap<Reverse<Head>>,
}

/// The next key of a run, with the run's number and the value.
type Head = (Vec<u8>, usize, Vec<u8>);

impl<'a> Sorter<'a> {
    pub fn new(blobs: Blobs<'a>) -> Self {
        Self { blobs, run_bytes: RUN_BYTES, bytes: Vec::new(), held: Vec::new(), runs: Vec::new() }
    }

    /// The value is `parts`, joined.
    pub fn push(&mut self, key: &str, parts: &[&[u8]]) -> Result<()> {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(key.as_bytes());
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        self.held.push((start..start + key.len(), self.bytes.len()));
        if self.bytes.len() + size_of_val(&self.held[..]) > self.run_bytes {
            let mut file = self.blobs.scratch_file()?;
            let written = self.write_run(&file).and_then(|()| file.rewind());
            written.map_err(|cause| self.blobs.scratch_error(&cause))?;
            self.runs.push(file);
        }
        Ok(())
    }

    fn write_run(&mut self, to: impl Write) -> io::Result<()> {
        let (bytes, mut to) = (&self.bytes, BufWriter::with_capacity(256 << 10, to));
        self.held.sort_by_key(|(key, _)| &bytes[key.clone()]);
        for (key, end) in self.held.drain(..) {
            records::write(&mut to, &[&bytes[key.clone()], &bytes[key.end..end]])?;
        }
        self.bytes.clear();
        to.flush()
    }

    pub fn finish(mut self) -> Result<Sorted<'a>> {
        let mut last = Vec::new();
        self.write_run(&mut last).map_err(|cause| self.blobs.scratch_error(&cause))?;
        let files = self.runs.into_iter().map(|file| Box::new(BufReader::with_capacity(64 << 10, file)) as _);
        let runs: Vec<Box<dyn BufRead>> = files.chain([Box::new(Cursor::new(last)) as _]).collect();
        let mut sorted = Sorted { blobs: self.blobs, runs, heads: BinaryHeap::new() };
        (0..sorted.runs.len()).try_for_each(|run| sorted.advance(run))?;
        Ok(sorted)
    }
}

impl Sorted<'_> {
    fn advance(&mut self, run: usize) -> Result<()> {
        let mut record = [Vec::new(), Vec::new()];
        if records::read(&mut self.runs[run], &mut record).map_err(|cause| self.blobs.scratch_error(&cause))? {
            let [key, value] = record;
            self.heads.push(Reverse((key, run, value)));
        }
        Ok(())
    }

    /// The key that comes next.
    pub fn peek(&self) -> Option<&[u8]> {
        self.heads.peek().map(|Reverse((key, ..))| key.as_slice())
    }

    pub fn next(&mut self) -> Result<Option<(String, Vec<Vec<u8>>)>> {
        let Some(Reverse((key, run, value))) = self.heads.pop() else { return Ok(None) };
        let mut values = vec![value];
        self.advance(run)?;
        while self.peek() == Some(&key)
            && let Some(Reverse((_, run, value))) = self.heads.pop()
        {
            values.push(value);
            self.advance(run)?;
        }
        Ok(Some((String::from_utf8_lossy(&key).into_owned(), values)))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn many_runs_give_what_a_map_would() {
        let dir = tempfile::tempdir().unwrap();
        let mut sorter = Sorter { run_bytes: 1000, ..Sorter::new(Blobs::in_new_store(dir.path())) };
        let mut expected = BTreeMap::<_, Vec<_>>::new();
        for number in 0..2000_u32 {
            let key = (number * 7919 % 300).to_string();
            sorter.push(&key, &[b"value ", &number.to_be_bytes()]).unwrap();
            expected.entry(key).or_default().push([b"value ", &number.to_be_bytes()[..]].concat());
        }
        assert!(sorter.runs.len() > 10);
        let mut sorted = sorter.finish().unwrap();
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| sorted.next().unwrap())), Vec::from_iter(expected));
    }
}
