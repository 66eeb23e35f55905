//! Reads a snapshot's routes, or its side of a comparison, a page at a time.

use std::borrow::Cow;
use std::collections::HashSet;

use serde::Deserialize;

use crate::console::Result;
use crate::format::{BlobRef, Route, Snapshot, page};
use crate::parallel;
use crate::store::Store;

/// Gives the verified bytes of a page, or `None` if it is not at hand.
pub type Source<'a> = &'a (dyn Fn(BlobRef) -> Result<Option<Vec<u8>>> + Sync);

/// About how many bytes of pages are decoded at once.
const AT_ONCE: u64 = 1 << 20;

/// The routes, in order, of the pages that another snapshot lacks.
pub struct UnsharedRoutes<'a> {
    snapshot: &'a Snapshot,
    source: Source<'a>,
    unread: std::vec::IntoIter<usize>,
    routes: std::vec::IntoIter<Route>,
    pub absent: HashSet<BlobRef>,
}

/// Visits the routes whose paths start so, in order.
pub fn each_route(
    store: &Store,
    snapshot: &Snapshot,
    start: &str,
    mut visit: impl FnMut(&Route) -> Result<()>,
) -> Result<()> {
    let first = snapshot.pages.partition_point(|listed| listed.first.as_str() <= start).saturating_sub(1);
    for (index, listed) in snapshot.pages.iter().enumerate().skip(first) {
        if index > first && !listed.first.as_str().starts_with(start) {
            break;
        }
        for route in page::routes(&store.read_blob(listed.blob)?, snapshot, index) {
            let route = route?;
            if route.path.as_str().starts_with(start) {
                visit(&route)?;
            }
        }
    }
    Ok(())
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
        while self.routes.len() == 0 && self.unread.len() > 0 {
            let (snapshot, source, mut bytes, mut run) = (self.snapshot, self.source, 0, Vec::new());
            while bytes < AT_ONCE
                && let Some(index) = self.unread.next()
            {
                bytes += snapshot.pages[index].blob.size;
                run.push(index);
            }
            let read = |index: &usize| -> Result<Option<Vec<_>>> {
                let Some(bytes) = source(snapshot.pages[*index].blob)? else { return Ok(None) };
                Ok(Some(page::routes(&bytes, snapshot, *index).collect::<Result<_, _>>()?))
            };
            let mut all = Vec::new();
            for (index, routes) in run.iter().zip(parallel::map(&run, read)) {
                match routes? {
                    Some(routes) => all.extend(routes),
                    None => _ = self.absent.insert(snapshot.pages[*index].blob),
                }
            }
            self.routes = all.into_iter();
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
pub fn skim(page: &str) -> impl Iterator<Item = Cow<'_, str>> {
    const KEY: &str = r#""package":"#;

    #[derive(Deserialize)]
    struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

    let values = memchr::memmem::find_iter(page.as_bytes(), KEY).map(|at| &page[at + KEY.len()..]);
    values.filter_map(|rest| Some(Text::deserialize(&mut serde_json::Deserializer::from_str(rest)).ok()?.0))
}

/// The marks of a verified page: of each blob's digest, and of each package's identity.
#[cfg(feature = "builder")]
pub fn sketch(page: &str) -> Box<[crate::format::sketch::Mark]> {
    use crate::format::sketch::Mark;

    let blobs = page::skim_blobs(page.as_bytes()).map(|blob| Mark::of(blob.sha256.as_bytes()));
    blobs.chain(skim(page).map(|purl| Mark::of(super::identity(&purl).as_bytes()))).collect()
}

#[cfg(all(test, feature = "builder"))]
mod tests {
    use std::collections::HashMap;
    use std::sync::Mutex;

    use serde_json::json;

    use super::*;
    use crate::format::sketch::{Mark, Sketches};
    use crate::review::Diff;

    /// A page of one route, whose path is also its content.
    fn page_of(path: &str, purl: &str) -> (crate::format::PageRef, Vec<u8>) {
        let content = json!({ "type": "text/plain", "blob": BlobRef::of(path.as_bytes()) });
        let route = serde_json::from_value(json!({ "path": path, "content": content, "package": purl })).unwrap();
        page::Paginator::new(0).push(path, &page::encode_route(&route).unwrap()).unwrap().unwrap()
    }

    #[test]
    fn sketches_spare_only_the_pages_that_cannot_matter() {
        let all = [("a", "pkg:pypi/x@1?file_name=a"), ("b", "pkg:pypi/x@1?file_name=b"), ("c", "pkg:pypi/y@1")];
        let (listed, bytes): (Vec<_>, Vec<_>) = all.into_iter().map(|(path, purl)| page_of(path, purl)).unzip();
        let pages = HashMap::<_, _>::from_iter(listed.iter().map(|page| page.blob).zip(bytes));
        let sketches =
            Sketches(pages.iter().map(|(blob, bytes)| (*blob, sketch(str::from_utf8(bytes).unwrap()))).collect());
        let [old, new] = [0, 1].map(|first| Snapshot { pages: listed[first..].to_vec(), ..Snapshot::default() });
        let compare = |sketches| {
            let read = Mutex::new(HashSet::new());
            let source = |blob| {
                read.lock().unwrap().insert(blob);
                Ok(pages.get(&blob).cloned())
            };
            let diff = Diff::between(&old, &new, &source, sketches).unwrap();
            (diff.removed.len(), diff.changed.len(), read.into_inner().unwrap().len())
        };
        let none = Sketches::default();
        assert_eq!((compare(&none), compare(&sketches)), ((0, 1, 3), (0, 1, 2)));

        let wanted = HashSet::from([Mark::of(BlobRef::of(b"b").sha256.as_bytes())]);
        assert_eq!(
            Vec::from_iter(listed.iter().map(|page| sketches.may_have(page.blob, &wanted))),
            [false, true, false]
        );
    }
}
