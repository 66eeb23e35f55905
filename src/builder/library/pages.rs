//! Upstreams that have a page for each package.

use std::collections::HashMap;

use reqwest::header::{ETAG, IF_NONE_MATCH};

use super::{Build, Catalog, Offer, Targets};
use crate::builder::fetch::{Answer, Fetcher, Request};
use crate::console::{Error, Result, Upstream};

/// Asks only for the pages that may have changed.
#[derive(Default)]
pub struct Pages {
    /// Each package's stamp, where the upstream's list of names has them. A page with the same is not asked for.
    pub listed: HashMap<Box<str>, Box<str>>,
}

/// Starts a stamp that is the page's own, and that only a request can check.
const TAG: &str = "etag ";

impl Pages {
    /// `read` gives a page's offers, and its stamp if the page itself states that.
    pub fn load(
        &self,
        names: &[&str],
        catalog: &mut Catalog,
        fetcher: &Fetcher<'_>,
        request: impl Fn(&str) -> Result<Request>,
        mut read: impl FnMut(&str, Answer, &Catalog) -> Result<(Vec<Offer>, Option<String>)>,
    ) -> Result<()> {
        let is_current = |name: &&str| {
            let listed = self.listed.get(*name).map(|stamp| &**stamp);
            catalog.stamp(name).is_some_and(|stamp| fetcher.options.offline || Some(&*stamp) == listed)
        };
        let names: Vec<_> = names.iter().copied().filter(|name| !is_current(name)).collect();
        let conditional = |name: &&str| {
            let tag = catalog.stamp(name).and_then(|stamp| stamp.strip_prefix(TAG)?.try_into().ok());
            Ok(tag.into_iter().fold(request(name)?, |request, tag| request.header(IF_NONE_MATCH, tag)))
        };
        let requests = names.iter().map(conditional).collect::<Result<Vec<_>>>()?;
        let outcomes = fetcher.documents(requests, |index, answer| {
            let name = names[index];
            let outcome = match answer {
                Ok(None) => return catalog.put(name, "", &[]),
                Ok(Some(answer)) => {
                    let tag = answer.headers.get(ETAG).and_then(|tag| Some(format!("{TAG}{}", tag.to_str().ok()?)));
                    read(name, answer, catalog).map(|(offers, own)| (offers, own, tag))
                }
                Err(error) if error.upstream() == Some(Upstream::Declined(304)) => return Ok(()),
                // Registries answer so for a package that they have taken down.
                Err(error) if matches!(error.upstream(), Some(Upstream::Declined(403 | 451))) => Err(error),
                Err(error) => return Err(error.context(name)),
            };
            match outcome {
                // A cache may send a page that is older than the list.
                Ok((offers, own, tag)) => {
                    let stamp = self.listed.get(name).map(|listed| own.unwrap_or_else(|| listed.to_string()));
                    catalog.put(name, &stamp.or(tag).unwrap_or_default(), &offers)
                }
                Err(error) => catalog.put(name, "", &[unreadable(&error)]),
            }
        });
        outcomes.into_iter().collect()
    }
}

fn unreadable(error: &Error) -> Offer {
    Offer::flawed(Build { targets: Targets::MAX, ..Build::default() }, error)
}
