//! Serves each file at its URL, and a recorded one also with its query, its type and the redirects that led to it.

use std::collections::{BTreeMap, HashMap};

use super::record::{Address, Redirect};
use super::{Facts, served_as};
use crate::builder::model::Fetched;
use crate::builder::routes::{BINARY, RouteTable, TEXT};
use crate::console::{Error, Result};
use crate::format::{Route, query};

/// As many as clients follow.
const MOST_REDIRECTS: usize = 50;

/// Gives the route, with its path.
fn serve(file: &Fetched<'_, Facts>, table: &mut RouteTable<'_>) -> Result<(String, Route)> {
    let route = match (&file.artifact.url, &file.facts.served) {
        (None, _) => {
            let path = served_as(file.facts.path.as_ref().unwrap_or(&file.artifact.name));
            table.artifact(&format!("files/{path}"), BINARY, file, None)?
        }
        (Some(url), Some(served)) if !served.query.is_empty() => {
            table.plain_origin(url);
            table.artifact(
                &Address { url: url.clone(), query: served.query.clone() }.exact_path(),
                BINARY,
                file,
                None,
            )?
        }
        (Some(url), _) => table.file_at(url, file, None)?,
    };
    if let Some(served) = &file.facts.served {
        route.content.media_type = served.media_type.as_deref().unwrap_or(BINARY).parse()?;
        // A page stays text in a browser, although it now comes from the depot's own origin.
        let policy = ("content-security-policy".to_owned(), "sandbox".to_owned());
        let disposition = served.disposition.clone().map(|value| ("content-disposition".to_owned(), value));
        route.headers = BTreeMap::from_iter(disposition.into_iter().chain([policy])).try_into()?;
    }
    Ok((route.path.to_string(), route.clone()))
}

pub fn render(redirects: &[Redirect], files: &[Fetched<'_, Facts>], table: &mut RouteTable<'_>) -> Result<()> {
    let served = files.iter().map(|file| serve(file, table)).collect::<Result<HashMap<_, _>>>()?;
    let plain = |url: &_| Address { url: Clone::clone(url), query: String::new() };
    let mut targets = HashMap::new();
    for Redirect { from, to, .. } in redirects {
        if targets.insert(from.exact_path(), to).is_some_and(|other| other != to) {
            return Err(Error::failed(format!("the records have {from} lead to different places"))
                .hint("record them again together, or give each a channel of its own"));
        }
    }
    for Redirect { from, status, to } in redirects {
        let chain = std::iter::successors(Some(to), |url| targets.get(&plain(url).exact_path()).copied());
        let end = chain.take(MOST_REDIRECTS).last().and_then(|url| served.get(&plain(url).plain_path()));
        table.plain_origin(&from.url);
        // A depot that knows nothing of redirects then sends the file at the end of them.
        let route = match end.filter(|_| from.query.is_empty()) {
            Some(file) => {
                let route = table.route(&from.plain_path(), file.content.clone())?;
                (route.package, route.about) = (file.package.clone(), file.about.clone());
                route
            }
            None => table.document(&from.exact_path(), TEXT, "")?,
        };
        let headers =
            [(query::REDIRECT, format!("{status} {}", to.as_url())), ("content-security-policy", "sandbox".into())];
        route.headers = BTreeMap::from(headers.map(|(name, value)| (name.to_owned(), value))).try_into()?;
    }
    Ok(())
}
