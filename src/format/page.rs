//! A page of a snapshot's route table: routes sorted by path, one JSON line each.

use std::borrow::Cow;
use std::cmp::Ordering;

use serde::Deserialize;

use super::canonical::decode_line;
use super::{FormatError, Route, RoutePath, Snapshot, ensure};

pub fn decode_route(line: &[u8]) -> Result<Route, FormatError> {
    let route: Route = decode_line("route", line)?;
    route.check()?;
    Ok(route)
}

/// Reads page number `index` of a snapshot, one route at a time. The page agrees with the snapshot only if the iterator
/// reaches its end without an error.
pub fn routes<'a>(
    bytes: &'a [u8],
    snapshot: &'a Snapshot,
    index: usize,
) -> impl Iterator<Item = Result<Route, FormatError>> + 'a {
    let (listed, next) = (snapshot.pages.get(index), snapshot.pages.get(index + 1));
    let mut lines = bytes.split_inclusive(|b| *b == b'\n');
    let mut last: Option<RoutePath> = None;
    let read = move |left: u64| {
        let wrong_count = || FormatError::Invalid("a page's number of routes is not what the snapshot says".into());
        let line = lines.next().ok_or_else(wrong_count)?;
        if left == 1 && lines.next().is_some() {
            return Err(wrong_count());
        }
        let route = decode_route(line)?;
        match &last {
            Some(last) => ensure!(*last < route.path, "a page's routes are out of order, or repeat a path"),
            None => ensure!(
                listed.is_some_and(|listed| listed.first == route.path),
                "a page's first path is not what the snapshot says"
            ),
        }
        ensure!(next.is_none_or(|next| route.path < next.first), "the route `{}` belongs to a later page", route.path);
        last = Some(route.path.clone());
        Ok(route)
    };
    (1..=listed.map_or(1, |listed| listed.routes)).rev().map(read)
}

pub fn find(page: &[u8], path: &str) -> Result<Option<Route>, FormatError> {
    find_line(page, path)?.map(decode_route).transpose()
}

/// Finds a path by binary search over the bytes, so nothing is built before a lookup.
pub fn find_line<'a>(mut page: &'a [u8], path: &str) -> Result<Option<&'a [u8]>, FormatError> {
    while !page.is_empty() {
        let middle = page.len() / 2;
        let start = page[..middle].iter().rposition(|b| *b == b'\n').map_or(0, |newline| newline + 1);
        let end = page[middle..].iter().position(|b| *b == b'\n').map_or(page.len(), |newline| middle + newline + 1);
        let line = &page[start..end];
        match path.cmp(&path_of(line)?) {
            Ordering::Less => page = &page[..start],
            Ordering::Greater => page = &page[end..],
            Ordering::Equal => return Ok(Some(line)),
        }
    }
    Ok(None)
}

/// The path of the route that these bytes start with. The rest is not parsed.
pub fn path_of(line: &[u8]) -> Result<Cow<'_, str>, FormatError> {
    #[derive(Deserialize)]
    struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

    line.strip_prefix(br#"{"path":"#)
        .and_then(|rest| Text::deserialize(&mut serde_json::Deserializer::from_slice(rest)).ok())
        .map(|text| text.0)
        .ok_or_else(|| FormatError::Invalid("a route does not start with its path".into()))
}

/// The blobs that a page of our own making lists, for much less than it costs to decode it.
#[cfg(feature = "builder")]
pub fn skim_blobs(page: &[u8]) -> impl Iterator<Item = super::BlobRef> {
    // A quotation mark in a string has a backslash before it, and no `about` of ours has such a key.
    const START: &[u8] = br#","blob":{"sha256":""#;

    memchr::memmem::find_iter(page, START).filter_map(|at| {
        let (digits, rest) = page[at + START.len()..].split_at_checked(64)?;
        let size = rest.strip_prefix(br#"","size":"#)?.split(|byte| *byte == b'}').next()?;
        Some(super::BlobRef {
            sha256: str::from_utf8(digits).ok()?.parse().ok()?,
            size: str::from_utf8(size).ok()?.parse().ok()?,
        })
    })
}

/// A route's line, if it is within the limits.
#[cfg(any(feature = "builder", test))]
pub fn encode_route(route: &Route) -> Result<Vec<u8>, FormatError> {
    route.check()?;
    let (path, line, limit) = (&route.path, super::encode_line(route), super::limits::PAGE_BYTES as usize - FULL_BYTES);
    ensure!(super::about::fits(&route.about), "the `about` of `{path}` is over its limits");
    ensure!(line.len() <= limit, "the route `{path}` is over the limit of {limit} bytes");
    Ok(line)
}

/// A page ends with the line that takes it past this.
#[cfg(any(feature = "builder", test))]
const FULL_BYTES: usize = 1 << 20;

/// Cuts routes' lines, given in order, into pages.
///
/// A page ends after a path whose SHA-256 starts with so many zero bits. No cut depends on what follows it, or on what
/// precedes its page. So a change touches few pages, and snapshots share the rest.
#[cfg(any(feature = "builder", test))]
pub struct Paginator {
    zero_bits: u32,
    first: Option<RoutePath>,
    routes: u64,
    bytes: Vec<u8>,
}

#[cfg(any(feature = "builder", test))]
impl Paginator {
    /// Gives pages of 512 routes on average.
    pub const USUAL_ZERO_BITS: u32 = 9;

    pub fn new(zero_bits: u32) -> Self {
        Self { zero_bits, first: None, routes: 0, bytes: Vec::new() }
    }

    #[cfg(feature = "builder")]
    pub fn is_between_pages(&self) -> bool {
        self.first.is_none()
    }

    /// Gives the page that the line ends, if it ends one.
    pub fn push(&mut self, path: &str, line: &[u8]) -> Result<Option<(super::PageRef, Vec<u8>)>, FormatError> {
        if self.first.is_none() {
            self.first = Some(path.parse()?);
        }
        self.routes += 1;
        self.bytes.extend_from_slice(line);
        let [first_byte, second_byte, ..] = *super::Digest::of(path.as_bytes()).as_bytes();
        let is_cut = u16::from_be_bytes([first_byte, second_byte]).leading_zeros() >= self.zero_bits;
        Ok(if is_cut || self.bytes.len() > FULL_BYTES { self.end_page() } else { None })
    }

    pub fn end_page(&mut self) -> Option<(super::PageRef, Vec<u8>)> {
        let (first, routes, bytes) =
            (self.first.take()?, std::mem::take(&mut self.routes), std::mem::take(&mut self.bytes));
        Some((super::PageRef { first, routes, blob: super::BlobRef::of(&bytes) }, bytes))
    }
}
