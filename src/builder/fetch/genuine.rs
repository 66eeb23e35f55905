//! Tells what was asked for from other things that come with a 200: a sign-in page, or a body that is still encoded.

use std::fmt::Display;

use reqwest::header::{self, HeaderMap};
use url::Url;

use super::status::{credentials_hint, shown};
use crate::console::{Error, Result, Upstream};

/// How much of a body is looked at.
pub const START_BYTES: usize = 256 << 10;
const PAGE_EXTENSIONS: [&str; 10] = ["html", "htm", "xhtml", "shtml", "php", "asp", "aspx", "jsp", "cgi", "pl"];
const SIGN_IN_FOLDERS: [&str; 9] =
    ["login", "signin", "_signin", "sign_in", "sign-in", "sso", "saml", "oauth2", "authorize"];

/// It fails for any other encoding, since none is asked for.
pub fn is_gzipped(url: &Url, headers: &HeaderMap) -> Result<bool> {
    let stated =
        headers.get_all(header::CONTENT_ENCODING).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
    let stated = stated.collect::<Vec<_>>().join(",").to_ascii_lowercase();
    // S3 keeps `aws-chunked` from an upload, and some servers put a character set here. Neither changes the body.
    let is_encoding = |name: &&str| !["", "identity", "none", "aws-chunked", "utf-8", "binary"].contains(name);
    match stated.split(',').map(str::trim).filter(is_encoding).collect::<Vec<_>>()[..] {
        [] => Ok(false),
        ["gzip" | "x-gzip"] => Ok(true),
        _ => Err(undecodable(url, format_args!("`{stated}` was not asked for"))),
    }
}

pub fn undecodable(url: &Url, cause: impl Display) -> Error {
    Error::failed(format!("{} comes in an encoding that cannot be undone: {cause}", shown(url)))
        .because(Upstream::Unanswered)
}

/// In lower case.
pub fn extension(url: &Url) -> Option<String> {
    let (_, extension) = url.path().rsplit('/').next()?.rsplit_once('.')?;
    extension.contains(|c: char| c.is_ascii_alphabetic()).then(|| extension.to_ascii_lowercase())
}

/// The start of a web page, in lower case. Servers often send the wrong content type, so the text decides.
fn web_page(body: &[u8]) -> Option<String> {
    let start = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii_start();
    let start = start.starts_with(b"<").then(|| &start[..start.len().min(START_BYTES)])?;
    let text = String::from_utf8_lossy(start).to_ascii_lowercase();
    let mut rest = text.as_str();
    while let Some((_, after)) = rest.strip_prefix("<!--").and_then(|comment| comment.split_once("-->")) {
        rest = after.trim_start();
    }
    ["<!doctype html", "<html", "<head", "<body", "<form"].iter().any(|tag| rest.starts_with(tag)).then_some(text)
}

fn is_sign_in(asked: &Url, answered: &Url, page: &str) -> bool {
    let has = |url: &Url, name: &str| {
        url.path().split('/').any(|part| part.split('.').next().is_some_and(|stem| stem.eq_ignore_ascii_case(name)))
    };
    ["type=\"password\"", "type='password'", "type=password"].iter().any(|field| page.contains(field))
        || SIGN_IN_FOLDERS.iter().any(|name| has(answered, name) && !has(asked, name))
}

fn sign_in(asked: &Url) -> Error {
    Error::failed(format!("{} answered with a sign-in page", shown(asked))).hint(credentials_hint(asked))
}

pub fn check_document(asked: &Url, answered: &Url, body: &[u8]) -> Result<()> {
    match web_page(body) {
        Some(page) if is_sign_in(asked, answered, &page) => Err(sign_in(asked)),
        _ => Ok(()),
    }
}

pub fn check_file(asked: &Url, answered: &Url, start: &[u8]) -> Result<()> {
    let Some(page) = web_page(start) else { return Ok(()) };
    let names_a_page = extension(asked).map(|extension| PAGE_EXTENSIONS.contains(&extension.as_str()));
    let is_the_page_asked_for = names_a_page == Some(true) && asked.path() == answered.path();
    if !is_the_page_asked_for && is_sign_in(asked, answered, &page) {
        return Err(sign_in(asked));
    }
    if names_a_page == Some(false) {
        return Err(Error::failed(format!("{} answered with a web page, not with such a file", shown(asked)))
            .hint("use the address of the file itself; if the page is what you want, state its `sha256`"));
    }
    Ok(())
}
