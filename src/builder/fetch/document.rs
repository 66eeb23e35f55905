//! Index documents, which are read into memory.
//!
//! However many are on their way, only one is large, and they stay compressed until the caller takes them, one by one.

use std::io::Read;
use std::sync::Arc;

use reqwest::header::{self, HeaderMap, HeaderValue};
use reqwest::{Response, StatusCode};
use tokio::sync::{Mutex, OwnedMutexGuard};
use url::Url;

use super::http::Http;
use super::status::{Failure, refusal, shown};
use super::{Request, genuine};
use crate::console::{Error, Result, Upstream, units};

const SMALL_BYTES: usize = 2 << 20;

pub struct Answer {
    pub body: Vec<u8>,
    pub headers: HeaderMap,
    /// After redirects: what links in the body are relative to.
    pub url: Url,
}

/// The right to hold a large document.
#[derive(Default)]
pub(super) struct Reading(Arc<Mutex<()>>);

/// A document as it was sent.
pub(super) struct Sent {
    asked: Url,
    answer: Answer,
    limit: u64,
    _large: Option<OwnedMutexGuard<()>>,
}

fn too_long(url: &Url, limit: u64) -> Error {
    Error::failed(format!("{} is over the limit of {} for an index", shown(url), units::bytes(limit)))
        .because(Upstream::Unanswered)
}

impl Sent {
    pub fn decoded(self) -> Result<Answer> {
        let Self { asked, mut answer, limit, _large } = self;
        if genuine::is_gzipped(&asked, &answer.headers)? {
            let mut body = Vec::new();
            let read = flate2::read::MultiGzDecoder::new(&answer.body[..]).take(limit + 1).read_to_end(&mut body);
            if read.map_err(|cause| genuine::undecodable(&asked, cause))? as u64 > limit {
                return Err(too_long(&asked, limit));
            }
            answer.body = body;
        }
        genuine::check_document(&asked, &answer.url, &answer.body)?;
        Ok(answer)
    }
}

impl Http {
    pub async fn document(&self, request: &Request) -> Result<Sent> {
        let request = request.clone().header(header::ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        let mut tries = self.tries();
        loop {
            match async { self.read_body(&request.url, self.send(&request).await?, request.limit).await }.await {
                Ok(sent) => return Ok(sent),
                Err(failure) => self.wait(failure, &mut tries).await?,
            }
        }
    }

    pub async fn read_body(&self, url: &Url, mut response: Response, limit: u64) -> Result<Sent, Failure> {
        if response.status() != StatusCode::OK {
            return Err(refusal(url, &response));
        }
        if response.content_length().is_some_and(|length| length > limit) {
            return Err(too_long(url, limit).into());
        }
        let (mut body, mut large) = (Vec::new(), None);
        while let Some(chunk) = response.chunk().await.map_err(|cause| self.interrupted(url, cause))? {
            if (body.len() + chunk.len()) as u64 > limit {
                // Each of its other documents could take as long to refuse.
                let error = too_long(url, limit);
                self.hosts.give_up(url, &error);
                return Err(error.into());
            }
            if large.is_none() && body.len() > SMALL_BYTES {
                large = Some(self.reading.0.clone().lock_owned().await);
                self.hosts.check(url)?;
            }
            body.extend_from_slice(&chunk);
            self.check_deadline(url)?;
            self.limit_rate(chunk.len()).await;
        }
        let answer = Answer { body, url: response.url().clone(), headers: std::mem::take(response.headers_mut()) };
        Ok(Sent { asked: url.clone(), answer, limit, _large: large })
    }
}
