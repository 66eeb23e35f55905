//! A page: routes sorted by path, one JSON line each.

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

/// Reads page number `index` of a snapshot, a route at a time, so that memory does not grow with it.
/// Only a page that gives no error, up to its end, is what the snapshot says.
pub fn routes<'a>(
    bytes: &'a [u8],
    snapshot: &'a Snapshot,
    index: usize,
) -> impl Iterator<Item = Result<Route, FormatError>> + 'a {
    let (listed, next) = (snapshot.pages.get(index), snapshot.pages.get(index + 1));
    let mut lines = bytes.split_inclusive(|b| *b == b'\n');
    let mut last: Option<RoutePath> = None;
    let read = move |left: u64| {
        let line = lines.next().filter(|_| left > 1 || lines.next().is_none());
        let route =
            decode_route(line.ok_or_else(|| {
                FormatError::Invalid("a page's number of routes is not what the snapshot says".into())
            })?)?;
        match last.replace(route.path.clone()) {
            Some(last) => ensure!(last < route.path, "a page's routes are out of order, or repeat a path"),
            None => ensure!(
                listed.is_some_and(|listed| listed.first == route.path),
                "a page's first path is not what the snapshot says"
            ),
        }
        ensure!(next.is_none_or(|next| route.path < next.first), "the route `{}` belongs to a later page", route.path);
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

/// Looks no further than the path, so more lines may follow.
pub fn path_of(line: &[u8]) -> Result<Cow<'_, str>, FormatError> {
    #[derive(Deserialize)]
    struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

    line.strip_prefix(br#"{"path":"#)
        .and_then(|rest| Text::deserialize(&mut serde_json::Deserializer::from_slice(rest)).ok())
        .map(|text| text.0)
        .ok_or_else(|| FormatError::Invalid("a route does not start with its path".into()))
}

/// Cuts routes, given in order, into pages, and hands each page with its entry to `emit`.
///
/// A page ends after a path whose SHA-256 starts with nine zero bits. The cuts depend on the
/// paths alone, so a change touches few pages and snapshots share the rest.
#[cfg(any(feature = "builder", test))]
pub fn paginate<E: From<FormatError>>(
    routes: impl IntoIterator<Item = Route>,
    mut emit: impl FnMut(super::PageRef, &[u8]) -> Result<(), E>,
) -> Result<(), E> {
    use super::{BlobRef, Digest, PageRef, encode_line, limits};

    let mut routes = routes.into_iter().map(|route| (encode_line(&route), route)).peekable();
    while let Some(first) = routes.peek().map(|(_, route)| route.path.clone()) {
        let mut page = Vec::new();
        let mut count = 0;
        while let Some((line, route)) =
            routes.next_if(|(line, _)| (page.len() + line.len()) as u64 <= limits::PAGE_BYTES)
        {
            route.check()?;
            if !super::about::fits(&route.about) {
                return Err(FormatError::Invalid(format!("the `about` of `{}` is over its limits", route.path)).into());
            }
            page.extend(line);
            count += 1;
            if let [0, 0..0x80, ..] = Digest::of(route.path.as_str().as_bytes()).as_bytes() {
                break;
            }
        }
        if count == 0 {
            let limit = limits::PAGE_BYTES;
            return Err(
                FormatError::Invalid(format!("the route `{first}` is over the page limit of {limit} bytes")).into()
            );
        }
        emit(PageRef { first, routes: count, blob: BlobRef::of(&page) }, &page)?;
    }
    Ok(())
}
