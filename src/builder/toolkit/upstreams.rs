//! Choosing among upstreams that a client would try in turn.

use crate::builder::fetch::{Fetcher, Request};
use crate::builder::model::PublicUrl;
use crate::console::Result;

/// The request for `path` at the first upstream that has the small file `probe`. The last one is not asked for that.
/// `None` if there is no upstream.
pub fn first_with(upstreams: &[PublicUrl], probe: &str, path: &str, fetcher: &Fetcher<'_>) -> Result<Option<Request>> {
    let Some((last, others)) = upstreams.split_last() else { return Ok(None) };
    for upstream in others {
        if fetcher.document(&upstream.below(probe))?.is_some() {
            return Ok(Some((&upstream.below(path)).into()));
        }
    }
    Ok(Some((&last.below(path)).into()))
}
