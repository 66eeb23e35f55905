//! One download to disk, resumed by range within a run and, if it is pinned, across runs.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reqwest::header::{self, HeaderValue};
use reqwest::{Response, StatusCode};

use super::http::{Http, Request};
use super::status::{Failure, refusal, shown};
use super::{Arrived, Held, Wanted};
use crate::builder::model::MultiHasher;
use crate::console::{Error, IoContext, Progress, Result};
use crate::format::{Digest, limits};
use crate::os::durable::{Pending, READ_ONLY, sync_if_needed};

pub(super) struct Download {
    request: Request,
    wanted: Wanted,
    path: PathBuf,
}

/// What has arrived so far.
struct Partial<'a> {
    download: &'a Download,
    progress: &'a Progress,
    file: File,
    hasher: MultiHasher,
    /// Names the version whose start we have, which is all that protects a file without a pin.
    validator: Option<HeaderValue>,
    /// Whether it is put together from more than one response.
    is_joined: bool,
    /// The furthest that any attempt has come, and whether its size is in the progress total.
    furthest: u64,
    is_counted: bool,
}

impl Download {
    pub fn new(folder: &Path, request: Request, wanted: Wanted) -> Self {
        let key = wanted.checksum.map_or_else(|| request.url().to_string(), |pin| pin.to_string());
        Self { path: folder.join(Digest::of(key.as_bytes()).to_string()), request, wanted }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub async fn run(self, http: Arc<Http>, progress: Arc<Progress>) -> Result<Arrived> {
        let mut partial = Partial::open(&self, &progress)?;
        // An interrupted run may have finished it.
        let mut is_whole = partial.hasher.size() > 0 && partial.is_accepted();
        let mut backoff = http.backoff();
        while !is_whole {
            let furthest = partial.furthest;
            match partial.attempt(&http).await {
                Ok(()) if partial.is_accepted() => is_whole = true,
                // The start may be from another version, or from a run that lost power.
                Ok(()) if partial.is_joined => partial.restart()?,
                Ok(()) => return Err(partial.mismatch()),
                Err(failure) => {
                    if partial.furthest > furthest {
                        backoff = http.backoff();
                    }
                    if let Err(error) = http.wait(failure, &mut backoff).await {
                        if partial.hasher.size() == 0 {
                            discard(&self.path);
                        }
                        return Err(error);
                    }
                }
            }
        }
        partial.file.set_permissions(Permissions::from_mode(READ_ONLY)).cannot("write", &self.path)?;
        sync_if_needed(&partial.file, &self.path)?;
        Ok(Arrived { sums: partial.hasher.finish(), held: Held::File(Pending::adopt(self.path.clone())) })
    }
}

impl<'a> Partial<'a> {
    fn open(download: &'a Download, progress: &'a Progress) -> Result<Self> {
        let Download { path, wanted, .. } = download;
        let open = || File::options().read(true).append(true).create(true).open(path);
        let file = open().or_else(|_| fs::set_permissions(path, Permissions::from_mode(0o644)).and_then(|()| open()));
        let file = file.cannot("create", path)?;
        let mut hasher = MultiHasher::like(wanted.checksum.as_ref());
        if wanted.checksum.is_none() {
            file.set_len(0).cannot("write", path)?;
        } else if file.metadata().cannot("read", path)?.len() > 0 {
            tokio::task::block_in_place(|| hasher.read_all(&file, |_| Ok(()))).cannot("read", path)?;
        }
        let furthest = hasher.size();
        progress.advance(furthest);
        Ok(Self {
            download,
            progress,
            file,
            hasher,
            validator: None,
            is_joined: false,
            furthest,
            is_counted: wanted.size.is_some(),
        })
    }

    fn is_accepted(&self) -> bool {
        self.download.wanted.accepts(&self.hasher.clone().finish())
    }

    fn restart(&mut self) -> Result<()> {
        self.hasher = MultiHasher::like(self.download.wanted.checksum.as_ref());
        self.is_joined = false;
        self.file.set_len(0).cannot("write", &self.download.path)
    }

    /// Discards the file, and says what it was.
    fn mismatch(self) -> Error {
        let Download { request, wanted, path } = self.download;
        discard(path);
        let sums = self.hasher.finish();
        let (pinned, found) =
            wanted.checksum.map(|pin| (pin.to_string(), sums.like(&pin).to_string())).unwrap_or_default();
        Error::refused(format!(
            "{} does not match its digest: {pinned} is pinned, but it has {found}",
            shown(request.url())
        ))
        .hint("the upstream's file has changed, or was tampered with; find out why before you pin it anew")
    }

    async fn attempt(&mut self, http: &Http) -> Result<(), Failure> {
        let Download { request, wanted, path } = self.download;
        let mut response = self.ask(http).await?;
        if let (false, Some(length)) = (self.is_counted, response.content_length()) {
            self.progress.grow(self.hasher.size().saturating_add(length));
            self.is_counted = true;
        }
        let limit = wanted.size.unwrap_or(limits::BLOB_BYTES);
        while let Some(chunk) = response.chunk().await.map_err(|cause| http.interrupted(request.url(), cause))? {
            if self.hasher.size() + chunk.len() as u64 > limit {
                self.restart()?;
                return Err(Error::refused(format!("{} is longer than its {limit} bytes", shown(request.url()))).into());
            }
            self.file.write_all(&chunk).cannot("write", path)?;
            self.hasher.update(&chunk);
            self.progress.advance(self.hasher.size().saturating_sub(self.furthest));
            self.furthest = self.furthest.max(self.hasher.size());
        }
        // An upstream may answer a range with less than all the rest.
        if content_range(&response).and_then(|(_, total)| total).is_some_and(|total| self.hasher.size() < total) {
            return Err(Failure::Passing(Error::failed(format!("{} sent only a part", shown(request.url()))), None));
        }
        Ok(())
    }

    /// Gets a response whose body goes at the end of the file.
    async fn ask(&mut self, http: &Http) -> Result<Response, Failure> {
        let Download { request, wanted, .. } = self.download;
        let have = self.hasher.size();
        let can_resume = have > 0 && (wanted.checksum.is_some() || self.validator.is_some());
        let mut response = None;
        if let (true, Ok(range)) = (can_resume, HeaderValue::try_from(format!("bytes={have}-"))) {
            let ranged = request.clone().header(header::RANGE, range);
            let ranged = self.validator.iter().fold(ranged, |ranged, tag| ranged.header(header::IF_RANGE, tag.clone()));
            let answer = http.send(&ranged).await?;
            if answer.status() == StatusCode::PARTIAL_CONTENT
                && content_range(&answer).is_some_and(|(start, _)| start == have)
            {
                self.is_joined = true;
                return Ok(answer);
            }
            response = (answer.status() == StatusCode::OK).then_some(answer);
        }
        let response = match response {
            Some(whole) => whole,
            None => http.send(request).await?,
        };
        if matches!(response.status(), StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE) {
            return Err(refusal(request.url(), &response));
        }
        if have > 0 {
            self.restart()?;
        }
        let strong_tag = response.headers().get(header::ETAG).filter(|tag| tag.as_bytes().starts_with(b"\""));
        self.validator = strong_tag.or(response.headers().get(header::LAST_MODIFIED)).cloned();
        Ok(response)
    }
}

fn discard(path: &Path) {
    // An error is already on its way to the user, and `gc` removes a file that stays.
    drop(fs::remove_file(path));
}

/// Where a partial body starts, and the whole file's size.
fn content_range(response: &Response) -> Option<(u64, Option<u64>)> {
    let range = response.headers().get(header::CONTENT_RANGE)?.to_str().ok()?.strip_prefix("bytes ")?;
    Some((range.split_once('-')?.0.parse().ok()?, range.split_once('/')?.1.parse().ok()))
}
