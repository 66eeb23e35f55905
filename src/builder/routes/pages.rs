//! Makes a snapshot's pages, from the routes that were rendered and from the pages of an earlier snapshot.
//!
//! A page that no change falls on is taken over unread. The result is the same as if every route had been rendered.

use std::borrow::Cow;

use crate::builder::fetch::Blobs;
use crate::builder::toolkit::sorter::{Sorted, Sorter};
use crate::console::{Error, Result, Status};
use crate::format::page::{self, Paginator};
use crate::format::{FormatError, PageRef, Route};
use crate::review::{add_held, also_holds, identity};
use crate::store::Batch;

/// How many clashes are named.
const CLASHES_SHOWN: usize = 100;

/// Who rendered a route, which decides between two at one path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Author {
    /// An ecosystem, from its pins.
    Pins,
    /// A library, from its packages and the pins together. It takes the place of the first kind.
    LibraryAndPins,
    /// A library, from one package alone. Only such a route stays in later snapshots without being rendered again.
    Package,
}

const AUTHORS: [Author; 3] = [Author::Pins, Author::LibraryAndPins, Author::Package];

/// Changes to an earlier snapshot's routes. By its path, each is an author and a line, or is empty for a removal.
pub struct Changes<'a>(Sorter<'a>);

pub struct Pages {
    pub pages: Vec<PageRef>,
    /// The paths of the routes that the next snapshot must not take over, a line each.
    pub passing_paths: String,
}

/// A rule of the format that an input breaks is the input's fault.
pub fn unusable(cause: FormatError) -> Error {
    Error::from(cause).with_status(Status::BadInput)
}

struct Merger<'m, 'a> {
    changes: Sorted<'a>,
    batch: &'m mut Batch<'a>,
    paginator: Paginator,
    made: Pages,
    clashes: Vec<String>,
}

impl<'a> Changes<'a> {
    pub fn new(blobs: Blobs<'a>) -> Self {
        Self(Sorter::new(blobs))
    }

    pub fn add(&mut self, route: &Route, author: Author) -> Result<()> {
        self.0.push(route.path.as_str(), &[&[author as u8], &page::encode_route(route)?])
    }

    pub fn remove(&mut self, path: &str) -> Result<()> {
        self.0.push(path, &[])
    }

    /// `earlier` must have been cut with the same `zero_bits`.
    pub fn apply(self, earlier: &[PageRef], zero_bits: u32, blobs: Blobs<'_>, batch: &mut Batch<'a>) -> Result<Pages> {
        let made = Pages { pages: Vec::new(), passing_paths: String::new() };
        let paginator = Paginator::new(zero_bits);
        let mut merger = Merger { changes: self.0.finish()?, batch, paginator, made, clashes: Vec::new() };
        for (index, listed) in earlier.iter().enumerate() {
            let end = earlier.get(index + 1).map(|next| next.first.as_str());
            if merger.paginator.is_between_pages() && !merger.has_change_before(end) {
                merger.made.pages.push(listed.clone());
                continue;
            }
            for line in blobs.read(listed.blob)?.split_inclusive(|byte| *byte == b'\n') {
                let path = page::path_of(line)?;
                merger.take_changes_before(Some(&path))?;
                if merger.changes.peek() == Some(path.as_bytes()) {
                    merger.take_change(Some(line))?;
                } else {
                    merger.push(&path, line)?;
                }
            }
            merger.take_changes_before(end)?;
        }
        merger.take_changes_before(None)?;
        let last = merger.paginator.end_page();
        merger.keep(last)?;
        if merger.clashes.is_empty() {
            return Ok(merger.made);
        }
        let error = Error::failed("different files would be served at one path");
        let error = merger.clashes.iter().fold(error, Error::detail);
        Err(error.hint("make the inputs agree on one of them, or give each a channel of its own"))
    }
}

impl Merger<'_, '_> {
    fn has_change_before(&self, end: Option<&str>) -> bool {
        self.changes.peek().is_some_and(|path| end.is_none_or(|end| path < end.as_bytes()))
    }

    fn take_changes_before(&mut self, end: Option<&str>) -> Result<()> {
        while self.has_change_before(end) {
            self.take_change(None)?;
        }
        Ok(())
    }

    /// `earlier` is the earlier snapshot's line for the same path.
    fn take_change(&mut self, earlier: Option<&[u8]>) -> Result<()> {
        let Some((path, changes)) = self.changes.next()? else { return Ok(()) };
        let staying = earlier.filter(|_| !changes.iter().any(Vec::is_empty)).map(|line| (Author::Package, line));
        let added = changes.iter().filter_map(|change| change.split_first());
        let added = added.filter_map(|(author, line)| Some((*AUTHORS.get(usize::from(*author))?, line)));
        let mut lines: Vec<_> = staying.into_iter().chain(added).collect();
        if lines.iter().any(|(author, _)| *author == Author::LibraryAndPins) {
            lines.retain(|(author, _)| *author != Author::Pins);
        }
        lines.sort_by_key(|(author, _)| *author != Author::Package);
        let Some(((author, line), others)) = lines.split_first() else { return Ok(()) };
        let mut line = Cow::Borrowed(*line);
        for (other_author, other) in others {
            if *other == &*line {
                continue;
            }
            let (mut ours, theirs) = (page::decode_route(&line)?, page::decode_route(other)?);
            // If two packages shared a path, removing one would take it from the other.
            let is_clash = *other_author == Author::Package || !ours.contents().eq(theirs.contents());
            if is_clash && self.clashes.len() < CLASHES_SHOWN {
                self.clashes.push(format!("/{path}: {} and {}", describe(&ours), describe(&theirs)));
            }
            // A package's own route outlasts the pins beside it, so it says nothing of them.
            if *author != Author::Package {
                let is_other = |purl: &&str| ours.package.as_deref().map(identity) != Some(identity(purl));
                let package = theirs.package.as_deref().filter(is_other);
                add_held(&mut ours, package.into_iter().chain(also_holds(&theirs)));
                line = page::encode_route(&ours).map_err(unusable)?.into();
            }
        }
        if *author != Author::Package {
            self.made.passing_paths.extend([&path, "\n"]);
        }
        self.push(&path, &line)
    }

    fn push(&mut self, path: &str, line: &[u8]) -> Result<()> {
        let ended = self.paginator.push(path, line)?;
        self.keep(ended)
    }

    fn keep(&mut self, page: Option<(PageRef, Vec<u8>)>) -> Result<()> {
        if let Some((listed, bytes)) = page {
            self.batch.add_bytes(listed.blob, &bytes)?;
            self.made.pages.push(listed);
        }
        Ok(())
    }
}

fn describe(route: &Route) -> String {
    format!("{} (sha256 {})", route.package.as_deref().unwrap_or("an index"), route.content.blob.sha256.short())
}
