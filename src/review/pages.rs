//! Reads one snapshot's side of a comparison, a page at a time.

use std::collections::HashSet;

use serde::Deserialize;

use crate::console::Result;
use crate::format::{BlobRef, Route, Snapshot, page};

/// Gives the verified bytes of a page, or `None` if it is not at hand.
pub type Source<'a> = &'a dyn Fn(BlobRef) -> Result<Option<Vec<u8>>>;

/// The routes, in order, of the pages that another snapshot lacks.
pub struct UnsharedRoutes<'a> {
    snapshot: &'a Snapshot,
    source: Source<'a>,
    unread: std::vec::IntoIter<usize>,
    routes: std::vec::IntoIter<Route>,
    pub absent: HashSet<BlobRef>,
}

/// The numbers of a snapshot's pages: those that the other has too, and the rest.
pub fn split(snapshot: &Snapshot, other: &Snapshot) -> (Vec<usize>, Vec<usize>) {
    let theirs: HashSet<_> = other.pages.iter().map(|page| page.blob).collect();
    (0..snapshot.pages.len()).partition(|index| theirs.contains(&snapshot.pages[*index].blob))
}

impl<'a> UnsharedRoutes<'a> {
    pub fn new(snapshot: &'a Snapshot, other: &Snapshot, source: Source<'a>) -> Self {
        let unread = split(snapshot, other).1.into_iter();
        Self { snapshot, source, unread, routes: Default::default(), absent: HashSet::new() }
    }

    pub fn next(&mut self) -> Result<Option<Route>> {
        while self.routes.len() == 0
            && let Some(index) = self.unread.next()
        {
            let blob = self.snapshot.pages[index].blob;
            match (self.source)(blob)? {
                Some(bytes) => {
                    self.routes = page::routes(&bytes, self.snapshot, index).collect::<Result<Vec<_>, _>>()?.into_iter()
                }
                None => {
                    self.absent.insert(blob);
                }
            }
        }
        Ok(self.routes.next())
    }

    /// Whether this path belongs on a page that was found to be absent, so that nothing is known of it on this side.
    pub fn may_be_on_absent_page(&self, route: &Route) -> bool {
        !self.absent.is_empty()
            && self.snapshot.page_for(route.path.as_str()).is_some_and(|page| self.absent.contains(&page.blob))
    }
}

/// Every purl on a page, and perhaps other text, for much less than it costs to decode the page.
pub fn skim(page: &str) -> impl Iterator<Item = String> {
    let values = page.split(r#""package":"#).skip(1);
    values.filter_map(|rest| String::deserialize(&mut serde_json::Deserializer::from_str(rest)).ok())
}
