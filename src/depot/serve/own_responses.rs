//! The responses that the depot words itself. None repeats anything of the request.

use std::collections::BTreeSet;

use hyper::StatusCode;
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::request::Parts;

use super::respond::{Response, set, text};
use crate::format::Channel;
use crate::store::Block;

const MISS: &str = "Not found. This is an offline mirror with no upstream: it holds a fixed set of packages, \
                    and a retry will not help.\nAsk whoever runs it to add what you need to the next release.\n";
/// npm, apt and wget show this, and not the body.
const MISS_PHRASE: &[u8] = b"Not Found (fixed offline mirror, a retry will not help)";
const PAGE_HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Offline package mirror</title>
<link rel="icon" href="data:,">
<h1>Offline package mirror</h1>
"#;

fn header_has(request: &Parts, name: HeaderName, word: &str) -> bool {
    request.headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok()).any(|text| text.contains(word))
}

/// A client that asks for JSON shows the `error` of a JSON body, and nothing of any other.
fn explained(request: &Parts, status: StatusCode, why: &str) -> Response {
    let mut response = if header_has(request, header::ACCEPT, "json") {
        json(status, serde_json::json!({ "error": why.trim_end().replace('\n', " ") }).to_string())
    } else {
        text(status, why)
    };
    response.headers_mut().insert(header::VARY, HeaderValue::from_static("Accept"));
    response
}

pub fn not_found(request: &Parts) -> Response {
    let mut response = explained(request, StatusCode::NOT_FOUND, MISS);
    response.extensions_mut().insert(ReasonPhrase::from_static(MISS_PHRASE));
    response
}

/// Each client shows another part of a response, so the reason is in all of them.
pub fn blocked(request: &Parts, Block { target, reason, .. }: &Block) -> Response {
    let why = format!("This mirror's operator has blocked {target}: {reason}\nA retry will not help.\n");
    let mut response = explained(request, StatusCode::FORBIDDEN, &why);
    // uv shows only RFC 9457's details, and never asks for them.
    if header_has(request, header::USER_AGENT, "uv/") {
        response = text(StatusCode::FORBIDDEN, serde_json::json!({ "detail": why.trim_end() }).to_string());
        set(response.headers_mut(), header::CONTENT_TYPE, "application/problem+json");
    }
    let phrase = format!("Blocked ({})", reason.replace(|c: char| !c.is_ascii(), "?"));
    if let Ok(phrase) = ReasonPhrase::try_from(phrase) {
        response.extensions_mut().insert(phrase);
    }
    set(response.headers_mut(), header::CACHE_CONTROL, "no-store");
    response
}

/// The channels, with links for a browser. A channel's name needs no escaping.
pub fn greeting(request: &Parts, channels: &BTreeSet<Channel>) -> Response {
    const START: &str = "This is an offline package mirror. To use a channel, run its script in your shell:";

    let mut response;
    if header_has(request, header::ACCEPT, "text/html") {
        let item = |name| format!("<li><a href=\"{name}/\">{name}</a> (<a href=\"{name}/setup.sh\">setup.sh</a>)\n");
        let items: String = channels.iter().map(item).collect();
        response = text(StatusCode::OK, format!("{PAGE_HEAD}<p>{START}\n<ul>\n{items}</ul>\n"));
        set(response.headers_mut(), header::CONTENT_TYPE, "text/html; charset=utf-8");
        set(response.headers_mut(), header::CONTENT_SECURITY_POLICY, "default-src 'none'; img-src data:");
    } else {
        let lines: String = channels.iter().map(|channel| format!("/{channel}/setup.sh\n")).collect();
        response = text(StatusCode::OK, format!("{START}\n{lines}"));
    }
    response.headers_mut().insert(header::VARY, HeaderValue::from_static("Accept"));
    response
}

pub fn busy() -> Response {
    let mut response = text(StatusCode::SERVICE_UNAVAILABLE, "This client has too many requests open.\n");
    response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
    response
}

fn json(status: StatusCode, body: String) -> Response {
    let mut response = text(status, body);
    set(response.headers_mut(), header::CONTENT_TYPE, "application/json");
    response
}

pub fn read_only() -> Response {
    let mut response = text(StatusCode::METHOD_NOT_ALLOWED, "This is a read-only mirror: it answers GET and HEAD.\n");
    response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("GET, HEAD"));
    response
}

pub fn forbidden(why: &str) -> Response {
    let mut response = text(StatusCode::FORBIDDEN, format!("{why}\n"));
    response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    response
}

pub fn unavailable() -> Response {
    let why = "The mirror cannot read its record of this channel, so it serves none of it. Tell whoever runs it.\n";
    text(StatusCode::SERVICE_UNAVAILABLE, why)
}

pub fn unreadable() -> Response {
    text(StatusCode::INTERNAL_SERVER_ERROR, "The mirror cannot read this from its disk. Tell whoever runs it.\n")
}

/// Image clients ask for `/v2/` first, to learn that they need no login.
pub fn registry_version() -> Response {
    let mut response = json(StatusCode::OK, "{}".into());
    set(response.headers_mut(), HeaderName::from_static("docker-distribution-api-version"), "registry/2.0");
    response
}
