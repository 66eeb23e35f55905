//! An upstream's list of files, as HTML (PEP 503) or JSON (PEP 691).

use std::collections::BTreeMap;

use reqwest::header::{self, HeaderValue};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::wants::{self, File};
use crate::builder::fetch::{Answer, Request};
use crate::builder::model::{Checksum, PublicUrl};
use crate::builder::project::Secrets;
use crate::builder::toolkit::parsing;
use crate::console::{Error, Result, Upstream};

pub const ACCEPT: &str =
    "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1";

#[derive(Deserialize)]
struct Json {
    files: Vec<JsonFile>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct JsonFile {
    filename: String,
    url: String,
    #[serde(default)]
    hashes: BTreeMap<String, String>,
    size: Option<u64>,
    upload_time: Option<String>,
    requires_python: Option<String>,
    core_metadata: Option<Value>,
    yanked: Option<Value>,
}

pub fn request(address: &PublicUrl) -> Request {
    Request::from(address).header(header::ACCEPT, HeaderValue::from_static(ACCEPT))
}

/// An index page that is absent lists nothing.
pub fn parse(address: &PublicUrl, answer: Option<Answer>, secrets: &Secrets) -> Result<Vec<File>> {
    let Some(Answer { body, url, .. }) = answer else { return Ok(Vec::new()) };
    let files = parsing::INDEX.parse(&body, || files(address, &body, url, secrets));
    files.map_err(|error| error.context(address).because(Upstream::Unanswered))?
}

fn files(address: &PublicUrl, body: &[u8], mut base: Url, secrets: &Secrets) -> Result<Vec<File>> {
    let secrets = &secrets.in_answers_of([address]);
    let malformed = |cause: &dyn std::fmt::Display| {
        Error::failed(format!("{address} is not a page of a Python index: {cause}"))
            .hint("an index's address usually ends in /simple")
    };
    let (text, _) = encoding_rs::UTF_8.decode_with_bom_removal(body);
    let text = text.trim_start();
    // Static servers often send the wrong content type, so the text decides.
    if text.starts_with('{') {
        let Json { files } = serde_json::from_str(text).map_err(|cause| malformed(&cause))?;
        let read = |listed: JsonFile| {
            let file = link(&base, &listed.url, secrets)?;
            let checksum =
                ["sha256", "sha512"].iter().find_map(|kind| Checksum::from_hex(kind, listed.hashes.get(*kind)?));
            Some(File {
                name: listed.filename,
                checksum: checksum.or(file.checksum),
                size: listed.size,
                released: listed.upload_time.as_deref().and_then(wants::time),
                requires_python: listed.requires_python,
                has_metadata: listed.core_metadata.is_some_and(|value| value != false),
                why_yanked: listed.yanked.as_ref().and_then(Value::as_str).unwrap_or_default().into(),
                is_yanked: listed.yanked.is_some_and(|value| value != false),
                ..file
            })
        };
        return Ok(files.into_iter().filter_map(read).collect());
    }
    let dom = tl::parse(text, tl::ParserOptions::default()).map_err(|cause| malformed(&cause))?;
    let mut files = Vec::new();
    for tag in dom.nodes().iter().filter_map(tl::Node::as_tag) {
        let attribute = |wanted: &str| {
            let (_, value) = tag.attributes().iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
            Some(unescape(&value.unwrap_or_default()))
        };
        let Some(href) = attribute("href") else { continue };
        match tag.name().as_utf8_str().to_ascii_lowercase().as_str() {
            "base" => base = base.join(&href).unwrap_or(base),
            "a" => files.extend(link(&base, &href, secrets).map(|file| File {
                released: attribute("data-upload-time").as_deref().and_then(wants::time),
                requires_python: attribute("data-requires-python"),
                has_metadata: attribute("data-core-metadata").is_some_and(|value| value != "false"),
                is_yanked: attribute("data-yanked").is_some(),
                why_yanked: attribute("data-yanked").unwrap_or_default(),
                ..file
            })),
            _ => {}
        }
    }
    Ok(files)
}

fn link(base: &Url, href: &str, secrets: &Secrets) -> Option<File> {
    let url = base.join(href.trim()).ok()?;
    let checksum = url
        .fragment()
        .and_then(|fragment| fragment.split_once('='))
        .and_then(|(kind, digits)| Checksum::from_hex(kind, digits));
    Some(File { checksum, ..File::at(secrets.admit(url.as_str()).ok()?) })
}

fn unescape(text: &str) -> String {
    let character = |entity: &str| match entity {
        "amp" => Some('&'),
        "lt" => Some('<'),
        "gt" => Some('>'),
        "quot" => Some('"'),
        "apos" => Some('\''),
        _ => {
            let number = entity.strip_prefix('#')?;
            let (digits, radix) = number.strip_prefix(['x', 'X']).map_or((number, 10), |digits| (digits, 16));
            char::from_u32(u32::from_str_radix(digits, radix).ok()?)
        }
    };
    let mut parts = text.split('&');
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once(';').and_then(|(entity, rest)| Some((character(entity)?, rest))) {
            Some((character, rest)) => plain.extend([character].into_iter().chain(rest.chars())),
            None => plain.extend(["&", part]),
        }
    }
    plain
}
