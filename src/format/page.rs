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

    /// Gives pages of 512 routes on average.
    const ZERO_BITS_AT_END_OF_PAGE: u32 = 9;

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
            let [first_byte, second_byte, ..] = *Digest::of(route.path.as_str().as_bytes()).as_bytes();
            if u16::from_be_bytes([first_byte, second_byte]).leading_zeros() >= ZERO_BITS_AT_END_OF_PAGE {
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
