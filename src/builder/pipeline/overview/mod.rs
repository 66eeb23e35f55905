//! What a channel says about itself: its root page, `llms.txt`, and the list of packages behind both.
//!
//! None of it holds a channel's name, a time or an address: the depot inserts its URL, and the release's name.

mod html;
mod llms;

use std::collections::BTreeMap;

use crate::builder::model::Client;
use crate::builder::routes::list::{Total, Totals};
use crate::builder::routes::{RouteTable, TEXT};
use crate::console::Result;
use crate::format::{About, BlobRef, Datum, Digest, Snapshot, page, reserved};
use crate::store::Store;

const ROOT: &str = "";
const NOTES: &str = "notes";

/// Adds the documents that describe a snapshot. `notes` is the digest of what was read out of its packages.
pub fn render(
    mut clients: Vec<&Client>,
    totals: Totals,
    notes: Option<Digest>,
    table: &mut RouteTable<'_>,
) -> Result<()> {
    clients.sort_by_key(|client| client.rank);
    let shown = table.lists_packages.then_some(&totals);
    let naming_release = |at: usize| BTreeMap::from([(reserved::RELEASE_AT.to_owned(), at.to_string())]);
    table.document("llms.txt", TEXT, llms::render(&clients, shown))?.headers =
        naming_release(llms::RELEASE_AT).try_into()?;
    let (page, release_at) = html::render(&clients, shown);
    let root = table.document(ROOT, "text/html; charset=utf-8", page)?;
    root.headers = BTreeMap::from_iter(naming_release(release_at).into_iter().chain([html::policy()])).try_into()?;
    let fields = |(ecosystem, total): (String, Total)| {
        let fields = [("packages".into(), Datum::Number(total.packages)), ("bytes".into(), Datum::Number(total.bytes))];
        (ecosystem, Datum::Object(fields.into()))
    };
    root.about.insert("totals".into(), Datum::Object(totals.into_iter().map(fields).collect()));
    root.about.extend(notes.map(|digest| (NOTES.into(), Datum::Text(digest.to_string()))));
    Ok(())
}

fn about_root(store: &Store, snapshot: &Snapshot, key: &str) -> Result<Option<Datum>> {
    let listing = snapshot.page_for(ROOT).map(|listed| store.read_blob(listed.blob)).transpose()?;
    Ok(page::find(&listing.unwrap_or_default(), ROOT)?.and_then(|mut root| root.about.remove(key)))
}

pub fn notes(store: &Store, snapshot: BlobRef) -> Result<Option<Digest>> {
    Ok(match about_root(store, &store.snapshot(snapshot)?, NOTES)? {
        Some(Datum::Text(digest)) => digest.parse().ok(),
        _ => None,
    })
}

/// The totals that [`render`] left on the root's route, which spares a walk over all the others.
pub fn totals(store: &Store, snapshot: &Snapshot) -> Result<Totals> {
    let Some(Datum::Object(totals)) = about_root(store, snapshot, "totals")? else { return Ok(Totals::new()) };
    let number = |fields: &About, key: &str| match fields.get(key)? {
        Datum::Number(number) => Some(*number),
        _ => None,
    };
    let total = |(ecosystem, fields)| match fields {
        Datum::Object(fields) => {
            Some((ecosystem, Total { packages: number(&fields, "packages")?, bytes: number(&fields, "bytes")? }))
        }
        _ => None,
    };
    Ok(totals.into_iter().filter_map(total).collect())
}
