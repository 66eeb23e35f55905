//! What a response's status means: go elsewhere, try again, or give up.

use std::time::{Duration, SystemTime};

use reqwest::{Response, StatusCode, header};
use url::Url;

use crate::builder::model::PublicUrl;
use crate::console::{Error, Upstream};
use crate::format::Time;

pub(super) const MOST_REDIRECTS: usize = 10;

/// An address without its login, its query or a conda token.
pub fn shown(url: &Url) -> String {
    let text = PublicUrl::of(url).map_or_else(|_| format!("a `{}:` URL", url.scheme()), |public| public.to_string());
    // conda's servers take a token in the path, and may redirect to an address with another.
    let is_condas = text.contains("/repodata.json") || text.ends_with(".conda") || text.ends_with(".tar.bz2");
    let after = url.path().split_once("/t/").filter(|(above, _)| above.is_empty() || is_condas);
    match after.and_then(|(_, rest)| rest.split_once('/')) {
        Some((token, _)) => text.replacen(&format!("/t/{token}/"), "/t/***/", 1),
        None => text,
    }
}

/// Why one attempt failed.
pub(super) enum Failure {
    /// Worth another try, no sooner than the upstream asks.
    Passing(Error, Option<Duration>),
    /// The host has asked for a pause.
    Throttled(Error),
    /// The host of this address did not begin to answer.
    Silent(Error, Box<Url>),
    Final(Error),
}

impl Failure {
    pub fn into_error(self) -> Error {
        let (Self::Passing(error, _) | Self::Throttled(error) | Self::Silent(error, _) | Self::Final(error)) = self;
        error
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

/// Where a response sends us. `None` for a 200, and for a 206 or a 416, which only the caller can judge.
pub(super) fn redirect(url: &Url, response: &Response) -> Result<Option<Url>, Failure> {
    let status = response.status();
    if matches!(status, StatusCode::OK | StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE) {
        return Ok(None);
    }
    let location = response.headers().get(header::LOCATION).filter(|_| status.is_redirection());
    let next = location.and_then(|location| url.join(&String::from_utf8_lossy(location.as_bytes())).ok());
    let next = next.ok_or_else(|| refusal(url, response))?;
    if url.scheme() == "https" && next.scheme() != "https" {
        return Err(Error::failed(format!("{} redirects to {}, which is not https", shown(url), shown(&next))).into());
    }
    Ok(Some(next))
}

pub(super) fn endless(url: &Url) -> Failure {
    Error::failed(format!("{} redirects more than {MOST_REDIRECTS} times", shown(url))).into()
}

pub(super) fn credentials_hint(url: &Url) -> String {
    format!(
        "give credentials for {} in ~/.netrc, or as SEALIFT_AUTH=HOST=USER:PASSWORD or SEALIFT_AUTH=HOST=TOKEN; over plain http, write http://HOST",
        url.host_str().unwrap_or_default()
    )
}

pub(super) fn refusal(url: &Url, response: &Response) -> Failure {
    let status = response.status();
    let error = Error::failed(format!("{} answered {status}", shown(url)));
    let declined = error.clone().because(Upstream::Declined(status.as_u16()));
    let asked = text(response, header::RETRY_AFTER.as_str()).and_then(retry_after);
    match status.as_u16() {
        404 | 410 => error
            .because(Upstream::Lacks)
            .hint("if the upstream has dropped a file, put a copy in a `from` folder")
            .into(),
        // Azure DevOps sends its sign-in page with 203.
        203 | 401 | 403 => declined.hint(credentials_hint(url)).into(),
        202 => Failure::Passing(error.hint("it is still preparing the file; try again later"), asked),
        408 | 425 | 500 | 502.. => {
            Failure::Passing(error.hint("try again later, or with fewer `--jobs` or more `--retries`"), asked)
        }
        _ => declined.into(),
    }
}

fn text<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// A host's demand for fewer requests.
pub(super) struct Throttle {
    pub asked: Option<Duration>,
}

pub(super) fn throttle(response: &Response) -> Option<Throttle> {
    let stated = text(response, header::RETRY_AFTER.as_str()).and_then(retry_after);
    // GitHub's.
    let reset = text(response, "x-ratelimit-reset").filter(|_| text(response, "x-ratelimit-remaining") == Some("0"));
    let reset = reset.and_then(|time| Some(Time::from_unix(time.parse().ok()?).since(SystemTime::now().into())));
    let asked = stated.or_else(|| rate_limit(text(response, "ratelimit")?)).or(reset);
    let is_throttle = match response.status().as_u16() {
        429 => true,
        403 | 503 => asked.is_some(),
        _ => false,
    };
    is_throttle.then_some(Throttle { asked })
}

/// In `RateLimit: "resolvers";r=0;t=20`, the seconds until a quota that is used up is renewed.
fn rate_limit(value: &str) -> Option<Duration> {
    let used_up = value.split(',').filter(|quota| quota.split(';').any(|part| part.trim() == "r=0"));
    let seconds = used_up.flat_map(|quota| quota.split(';')).filter_map(|part| part.trim().strip_prefix("t="));
    seconds.filter_map(|digits| digits.parse().ok()).max().map(Duration::from_secs)
}

/// Seconds, or an HTTP date.
fn retry_after(value: &str) -> Option<Duration> {
    value.trim().parse().map(Duration::from_secs).ok().or_else(|| {
        let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
        Some(Time::from_unix(time.as_second().try_into().ok()?).since(SystemTime::now().into()))
    })
}
