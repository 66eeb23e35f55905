//! `repodata.json`: reading an upstream's, and writing one.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::Read;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::address::{Address, FileName, IN_INDEX, Tokens};
use super::package::{Fields, Record};
use crate::builder::fetch::{Fetcher, Request};
use crate::builder::model::{PublicUrl, placeholder};
use crate::builder::toolkit::archive::{self, Compression};
use crate::console::{Error, Result};
use crate::format::encode_line;

/// Several times the largest public index.
const UNPACKED_BYTES: u64 = 1 << 30;
const SENT_BYTES: u64 = 512 << 20;
/// Specs with these are beyond clients that do not read `v3`, and would make them refuse a whole index.
const NEW_SYNTAX: [&str; 3] = ["when=", "extras=", "flags="];

/// Records stay unparsed, since few of a channel's are wanted.
#[derive(Default, Deserialize)]
pub struct Repodata {
    info: Option<Info>,
    #[serde(default)]
    packages: BTreeMap<String, Box<RawValue>>,
    #[serde(default, rename = "packages.conda")]
    packages_conda: BTreeMap<String, Box<RawValue>>,
    /// CEP 48's records, by extension and then by the rest of the file's name.
    #[serde(default)]
    v3: BTreeMap<String, BTreeMap<String, Box<RawValue>>>,
}

pub fn has_new_syntax(record: &str) -> bool {
    NEW_SYNTAX.iter().any(|key| record.contains(key))
}

#[derive(Deserialize)]
struct Info {
    base_url: Option<String>,
}

impl Repodata {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut index: Self = serde_json::from_slice(bytes)
            .map_err(|cause| Error::failed(format!("it is not a conda index: {cause}")))?;
        for (extension, section) in [("tar.bz2", &mut index.packages), ("conda", &mut index.packages_conda)] {
            for (stem, record) in index.v3.remove(extension).unwrap_or_default() {
                section.entry(format!("{stem}.{extension}")).or_insert(record);
            }
        }
        index.v3.clear();
        Ok(index)
    }

    pub fn records(&self) -> impl Iterator<Item = (&str, &RawValue)> {
        self.packages.iter().chain(&self.packages_conda).map(|(file, record)| (file.as_str(), &**record))
    }

    pub fn record(&self, file: &str) -> Option<Record> {
        let raw = self.packages_conda.get(file).or_else(|| self.packages.get(file))?;
        let mut fields: Fields = serde_json::from_str(raw.get()).ok()?;
        // These are never served, and may have a token.
        fields.retain(|key, _| !["url", "channel"].contains(&key.as_str()));
        Some(Record::Whole(fields))
    }

    /// Where a file is, which `base_url` may put on another host, and behind a token.
    pub fn url_of(&self, address: &Address) -> PublicUrl {
        let base = self.info.as_ref().and_then(|info| address.url().as_url().join(info.base_url.as_ref()?).ok());
        base.and_then(|base| PublicUrl::of(&base).ok()).map_or_else(|| address.url(), |base| base.below(&address.file))
    }
}

/// The index of one subdir, from records by file name.
pub fn write<'a, R: Serialize>(subdir: &str, records: impl IntoIterator<Item = (&'a str, R)>) -> Vec<u8> {
    #[derive(Serialize)]
    struct Written<'a, R> {
        info: BTreeMap<&'a str, &'a str>,
        #[serde(flatten)]
        sections: BTreeMap<&'a str, BTreeMap<&'a str, R>>,
        #[serde(skip_serializing_if = "BTreeMap::is_empty")]
        v3: BTreeMap<&'a str, BTreeMap<&'a str, R>>,
        repodata_version: u8,
    }

    let mut sections = BTreeMap::from([("packages", BTreeMap::new()), ("packages.conda", BTreeMap::new())]);
    let mut v3 = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (file, record) in records {
        let Ok(name) = FileName::parse(file) else { continue };
        if serde_json::to_string(&record).is_ok_and(|text| has_new_syntax(&text)) {
            let extension = if file.ends_with(".conda") { "conda" } else { "tar.bz2" };
            v3.entry(extension).or_default().insert(file.trim_end_matches(extension).trim_end_matches('.'), record);
        } else {
            sections.entry(name.section()).or_default().insert(file, record);
        }
    }
    encode_line(&Written { info: [("subdir", subdir)].into(), sections, v3, repodata_version: 1 })
}

/// The indexes that have been asked for, by their folders.
#[derive(Default)]
pub struct Indexes(RefCell<BTreeMap<PublicUrl, Result<Option<Rc<Repodata>>>>>);

/// Asks for each index once.
pub struct Upstreams<'a> {
    pub fetcher: &'a Fetcher<'a>,
    pub tokens: &'a Tokens,
    known: &'a Indexes,
}

impl<'a> Upstreams<'a> {
    pub fn new(fetcher: &'a Fetcher<'a>, tokens: &'a Tokens, known: &'a Indexes) -> Self {
        Self { fetcher, tokens, known }
    }

    /// `None` if the channel has no such subdir.
    pub fn index(&self, channel: &PublicUrl, subdir: &str) -> Result<Option<Rc<Repodata>>> {
        let folder = channel.below(subdir);
        let ask = |name| self.fetcher.document(self.tokens.request(&folder.below(name)).up_to(SENT_BYTES));
        let fetch = || {
            // Some servers answer for an absent file with a refusal, so the plain one is tried after any failure.
            let packed = ask("repodata.json.zst").ok().flatten().and_then(|answer| unpack(&answer.body));
            let body = packed.map_or_else(|| ask("repodata.json").map(|it| it.map(|it| it.body)), |it| Ok(Some(it)))?;
            body.map(|body| Repodata::parse(&body).map(Rc::new).map_err(|error| error.context(&folder))).transpose()
        };
        self.known.0.borrow_mut().entry(folder.clone()).or_insert_with(fetch).clone()
    }

    /// How to fetch a package from the URL that it is pinned with.
    pub fn request(&self, url: &PublicUrl, address: &Address) -> Result<Request> {
        if placeholder::labels(url.as_url().path()).all(|label| label != IN_INDEX) {
            return Ok(self.tokens.request(url));
        }
        let index = self.index(&address.channel, &address.subdir)?.unwrap_or_default();
        Ok(self.tokens.request(&index.url_of(address)))
    }
}

pub fn unpack(packed: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    archive::unpack(packed, Compression::Zstd, UNPACKED_BYTES).ok()?.read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

pub fn pack(index: &[u8]) -> Result<Vec<u8>> {
    zstd::bulk::compress(index, 1).map_err(Error::failed)
}
