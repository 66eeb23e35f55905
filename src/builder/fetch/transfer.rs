//! A download that can be read while it arrives, for passing it on to a task.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use reqwest::header::{self, HeaderMap};
use reqwest::{Response, StatusCode};
use url::Url;

use super::http::Http;
use super::status::{self, Failure, MOST_REDIRECTS, shown};
use super::{Fetcher, Request};
use crate::console::{Error, IoContext, Result, units};
use crate::format::{BlobRef, Digest, Hasher};
use crate::os::durable::{self, Pending};

/// A shorter credential would be found in any large file by chance.
const SHORTEST_CREDENTIAL: usize = 8;

/// How an upstream answered.
pub enum Started {
    Transfer(Arc<Transfer>),
    Redirect(StatusCode, Url),
    Declined(StatusCode),
}

/// It goes on to its end whether or not anyone reads it.
pub struct Transfer {
    /// After redirects.
    pub url: Url,
    pub headers: HeaderMap,
    pub length: Option<u64>,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    path: PathBuf,
    /// Until it is a blob.
    staged: Option<Pending>,
    readable: u64,
    end: Option<Result<BlobRef>>,
}

struct Reader {
    transfer: Arc<Transfer>,
    file: File,
    at: u64,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let state = self.transfer.wait_until(|state| state.readable > self.at);
        if let Some(Err(error)) = &state.end {
            return Err(io::Error::other(error.to_string()));
        }
        let ready = state.readable - self.at;
        drop(state);
        let length = (&self.file).take(ready).read(buffer)?;
        self.at += length as u64;
        Ok(length)
    }
}

fn holds(bytes: &[u8], credential: &[u8]) -> bool {
    memchr::memmem::find(bytes, credential).is_some()
}

fn echoed(url: &Url) -> Error {
    Error::refused(format!("{} answers with the credential that it was sent, so the answer is withheld", shown(url)))
}

impl Transfer {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_until(&self, is_enough: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let waited = self.changed.wait_while(self.state(), |state| state.end.is_none() && !is_enough(state));
        waited.unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.state().end, Some(Err(_)))
    }

    /// Waits for its end.
    pub fn blob(&self) -> Result<BlobRef> {
        self.wait_until(|_| false).end.clone().unwrap_or_else(|| Err(Error::failed("it was not fetched")))
    }

    /// Waits for its end, and opens it.
    pub fn open(&self) -> Result<File> {
        self.blob()?;
        let state = self.state();
        File::open(&state.path).cannot("read", &state.path)
    }

    pub fn bytes(&self, limit: u64) -> Result<Vec<u8>> {
        if self.blob()?.size > limit {
            return Err(Error::failed(format!("{} is over the limit of {}", shown(&self.url), units::bytes(limit))));
        }
        let mut bytes = Vec::new();
        self.open()?.read_to_end(&mut bytes).map_err(Error::failed)?;
        Ok(bytes)
    }

    pub fn reader(self: &Arc<Self>) -> Result<impl Read + use<>> {
        let state = self.state();
        Ok(Reader { transfer: self.clone(), file: File::open(&state.path).cannot("read", &state.path)?, at: 0 })
    }

    /// `credential` was sent for it. The last bytes stay unreadable until it is clear that they do not start that.
    async fn fill(&self, http: &Http, mut response: Response, mut file: File, credential: &[u8]) -> Result<BlobRef> {
        let (mut hasher, mut unchecked, path) = (Hasher::default(), Vec::new(), self.state().path.clone());
        let mut share = http.room.share(&self.url, &path, self.length)?;
        while let Some(chunk) =
            response.chunk().await.map_err(|cause| http.interrupted(&self.url, cause).into_error())?
        {
            if !credential.is_empty() {
                unchecked.extend_from_slice(&chunk);
                if holds(&unchecked, credential) {
                    return Err(echoed(&self.url));
                }
                unchecked.drain(..unchecked.len().saturating_sub(credential.len()));
            }
            share.take(chunk.len())?;
            file.write_all(&chunk).cannot("write", &path)?;
            hasher.update(&chunk);
            http.check_deadline(&self.url)?;
            http.limit_rate(chunk.len()).await;
            self.state().readable = hasher.size() - unchecked.len() as u64;
            self.changed.notify_all();
        }
        durable::sync_if_needed(&file, &path)?;
        Ok(hasher.finish())
    }
}

/// The last response of a chain, or the redirect at which it was stopped.
struct Hop {
    url: Url,
    response: Response,
    next: Option<Url>,
    /// The secret part of the last credential of the user's that was sent on the way.
    credential: Option<Vec<u8>>,
}

async fn follow(http: &Http, request: &Request, stops_at: fn(&Url, &Url) -> bool) -> Result<Hop, Failure> {
    let (mut request, mut credential) = (http.addressed(request)?, None);
    for _ in 0..=MOST_REDIRECTS {
        let (url, response) = (request.url().clone(), http.send_authorized(&request).await?);
        credential = http.credential_sent(&url).await.or(credential);
        let next = if response.status().is_client_error() { None } else { status::redirect(&url, &response)? };
        match next {
            // A redirect for a user who has logged in may have a token in its path.
            Some(next) if credential.is_some() || !stops_at(&url, &next) => request = request.redirected(next)?,
            next => return Ok(Hop { url, response, next, credential }),
        }
    }
    Err(status::endless(request.url()))
}

impl Fetcher<'_> {
    /// Starts a download. Redirects are followed, except one for which `stops_at(from, to)` holds.
    pub fn transfer(&self, request: &Request, stops_at: fn(&Url, &Url) -> bool) -> Result<Started> {
        let (runtime, http) = self.network()?;
        let Hop { url, response, next, credential } = runtime.block_on(async {
            let mut tries = http.tries();
            loop {
                match follow(http, request, stops_at).await {
                    Ok(hop) => return Ok::<_, Error>(hop),
                    Err(failure) => http.wait(failure, &mut tries).await?,
                }
            }
        })?;
        if let Some(next) = next {
            return Ok(Started::Redirect(response.status(), next));
        }
        if !response.status().is_success() {
            return Ok(Started::Declined(response.status()));
        }
        let (is_private, mut headers) = (credential.is_some(), response.headers().clone());
        let credential = credential.filter(|bytes| bytes.len() >= SHORTEST_CREDENTIAL).unwrap_or_default();
        if is_private {
            headers.remove(header::SET_COOKIE);
        }
        if !credential.is_empty() && headers.values().any(|value| holds(value.as_bytes(), &credential)) {
            return Err(echoed(&url));
        }
        let (staged, file) = self.writer.stage()?;
        let state = State { path: staged.path().into(), staged: Some(staged), readable: 0, end: None };
        let (length, changed) = (response.content_length(), Condvar::new());
        let transfer = Arc::new(Transfer { url, headers, length, state: state.into(), changed });
        let (http, filled) = (http.clone(), transfer.clone());
        runtime.spawn(async move {
            let end = filled.fill(&http, response, file, &credential).await;
            let mut state = filled.state();
            state.readable = end.as_ref().map_or(0, |blob| blob.size);
            state.end = Some(end);
            filled.changed.notify_all();
        });
        Ok(Started::Transfer(transfer))
    }

    /// A blob of the store, as a download that has ended.
    pub fn stored(&self, url: &Url, sha256: Digest) -> Option<Arc<Transfer>> {
        let blob = self.writer.find_blob(sha256)?;
        let state =
            State { path: self.writer.blob_path(sha256), staged: None, readable: blob.size, end: Some(Ok(blob)) };
        Some(Arc::new(Transfer {
            url: url.clone(),
            headers: HeaderMap::new(),
            length: Some(blob.size),
            state: state.into(),
            changed: Condvar::new(),
        }))
    }

    /// Makes blobs of downloads. Any other is removed when it is dropped.
    pub fn keep_transfers(&self, transfers: &[Arc<Transfer>]) -> Result<()> {
        let mut batch = self.writer.batch();
        for transfer in transfers {
            let (blob, mut state) = (transfer.blob()?, transfer.state());
            if let Some(staged) = state.staged.take() {
                batch.add(blob, staged)?;
                state.path = self.writer.blob_path(blob.sha256);
            }
        }
        batch.commit()
    }
}
