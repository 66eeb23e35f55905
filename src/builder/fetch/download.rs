//! One download to disk, resumed by range within a run and, if it is pinned, across runs.

use std::fs::{self, File, Permissions};
use std::io::{BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use reqwest::header::{self, HeaderValue};
use reqwest::{Response, StatusCode};
use url::Url;

use super::http::Http;
use super::status::{Failure, refusal, shown};
use super::{Arrived, Held, Request, Wanted, genuine};
use crate::builder::model::MultiHasher;
use crate::console::{Error, IoContext, Progress, Result, Upstream};
use crate::os::durable::{Pending, READ_ONLY, sync_if_needed};

/// How much is asked for at once from a host that will not send a file whole.
const PIECE_BYTES: u64 = 1 << 30;
/// A pinned file up to this size stays in memory, since the store takes many such files at once far faster.
const SMALL_BYTES: usize = 32 << 10;
const GZIP_START: [u8; 2] = [0x1f, 0x8b];

pub(super) struct Download {
    request: Request,
    wanted: Wanted,
    path: PathBuf,
}

enum Body {
    Memory(Vec<u8>),
    File(File),
}

/// What has arrived so far.
struct Partial<'a> {
    download: &'a Download,
    progress: &'a Progress,
    body: Body,
    hasher: MultiHasher,
    /// Names the version whose start we have, which is all that protects a file without a pin.
    validator: Option<HeaderValue>,
    /// Whether it is put together from more than one response.
    is_joined: bool,
    /// The furthest that any attempt has come, and whether its size is in the progress total.
    furthest: u64,
    is_counted: bool,
    is_in_pieces: bool,
    /// As the upstream states it.
    length: Option<u64>,
    /// Where the last response came from.
    answered: Url,
    /// Whether that says that its body is gzipped.
    is_gzipped: Result<bool>,
}

impl Download {
    pub fn new(path: PathBuf, request: Request, wanted: Wanted) -> Self {
        Self { path, request: request.header(header::ACCEPT_ENCODING, HeaderValue::from_static("identity")), wanted }
    }

    pub async fn run(self, http: &Http, progress: &Progress) -> Result<Arrived> {
        let mut partial = Partial::open(&self, progress)?;
        // An interrupted run may have finished it.
        let is_whole = partial.hasher.size() > 0 && partial.matches_pin();
        if !is_whole && let Err(error) = partial.complete(http).await {
            if partial.hasher.size() == 0 || self.wanted.checksum.is_none() {
                // An error is already on its way to the user, and `gc` removes a file that stays.
                drop(fs::remove_file(&self.path));
            } else {
                partial.move_to_disk()?;
            }
            return Err(error);
        }
        let held = match partial.body {
            Body::Memory(bytes) => Held::Memory(bytes),
            Body::File(file) => {
                file.set_permissions(Permissions::from_mode(READ_ONLY)).cannot("write", &self.path)?;
                sync_if_needed(&file, &self.path)?;
                Held::File(Pending::adopt(self.path.clone()))
            }
        };
        Ok(Arrived { sums: partial.hasher.finish(), held })
    }

    fn open_file(&self) -> Result<File> {
        let open = || File::options().read(true).append(true).create(true).open(&self.path);
        let make_writable = || fs::set_permissions(&self.path, Permissions::from_mode(0o644));
        open().or_else(|_| make_writable().and_then(|()| open())).cannot("create", &self.path)
    }
}

impl<'a> Partial<'a> {
    fn open(download: &'a Download, progress: &'a Progress) -> Result<Self> {
        let Download { path, wanted, .. } = download;
        let mut hasher = MultiHasher::like(wanted.checksum.as_ref());
        let body = if wanted.checksum.is_none() {
            let file = download.open_file()?;
            file.set_len(0).cannot("write", path)?;
            Body::File(file)
        } else if path.exists() {
            let file = download.open_file()?;
            tokio::task::block_in_place(|| hasher.read_all(&file, |_| Ok(()))).cannot("read", path)?;
            Body::File(file)
        } else {
            Body::Memory(Vec::new())
        };
        let furthest = hasher.size();
        progress.advance(furthest);
        Ok(Self {
            download,
            progress,
            body,
            hasher,
            validator: None,
            is_joined: false,
            furthest,
            is_counted: wanted.size.is_some(),
            is_in_pieces: false,
            length: None,
            answered: download.request.url().clone(),
            is_gzipped: Ok(false),
        })
    }

    fn move_to_disk(&mut self) -> Result<()> {
        if let Body::Memory(bytes) = &self.body {
            let mut file = self.download.open_file()?;
            file.write_all(bytes).cannot("write", &self.download.path)?;
            self.body = Body::File(file);
        }
        Ok(())
    }

    fn matches_pin(&self) -> bool {
        let wanted = &self.download.wanted;
        wanted.checksum.is_some() && wanted.accepts(&self.hasher.clone().finish())
    }

    async fn complete(&mut self, http: &Http) -> Result<()> {
        let (mut tries, mut has_started_over) = (http.tries(), false);
        loop {
            let furthest = self.furthest;
            match self.attempt(http).await {
                Ok(()) if self.matches_pin() => return Ok(()),
                Ok(()) => match tokio::task::block_in_place(|| self.check(http)) {
                    Ok(()) => return Ok(()),
                    Err(error) => {
                        // The start may be from another version, or from a run that lost power.
                        let may_be_mixed = self.is_joined && self.download.wanted.checksum.is_some();
                        self.restart()?;
                        if !may_be_mixed || std::mem::replace(&mut has_started_over, true) {
                            return Err(error);
                        }
                    }
                },
                // The Hub's CDN refuses to send a very large file whole.
                Err(Failure::Final(error))
                    if error.upstream() == Some(Upstream::Declined(400)) && !self.is_in_pieces =>
                {
                    self.is_in_pieces = true;
                }
                Err(failure) => {
                    if self.furthest > furthest {
                        tries = http.tries();
                    }
                    http.wait(failure, &mut tries).await?;
                }
            }
        }
    }

    /// Decides about a whole body that does not match a pin as it is.
    fn check(&mut self, http: &Http) -> Result<()> {
        let Download { request, wanted, path } = self.download;
        self.move_to_disk()?;
        if self.is_gzipped.clone()? {
            self.decode(http)?;
        }
        if self.matches_pin() || (wanted.checksum.is_none() && wanted.is_checked_later) {
            return Ok(());
        }
        let mut start = Vec::new();
        File::open(path)
            .and_then(|file| file.take(genuine::START_BYTES as u64).read_to_end(&mut start))
            .cannot("read", path)?;
        let Some(pinned) = wanted.checksum else { return genuine::check_file(request.url(), &self.answered, &start) };
        let (url, found) = (shown(request.url()), self.hasher.clone().finish().like(&pinned));
        let error = Error::refused(format!("{url} does not match its digest: {pinned} is pinned, but it has {found}"));
        Err(match genuine::check_document(request.url(), &self.answered, &start) {
            Ok(()) => {
                error.hint("the upstream's file has changed, or was tampered with; find out why before you pin it anew")
            }
            Err(sign_in) => sign_in.hints().iter().fold(error.detail(&sign_in), Error::hint),
        })
    }

    /// Undoes `Content-Encoding: gzip`, unless that only describes a file that is gzipped by its name.
    fn decode(&mut self, http: &Http) -> Result<()> {
        let Download { request, wanted, path } = self.download;
        let undecodable = |cause| genuine::undecodable(request.url(), cause);
        let mut decoder = flate2::bufread::MultiGzDecoder::new(BufReader::new(File::open(path).cannot("read", path)?));
        let mut start = Vec::new();
        decoder.by_ref().take(2).read_to_end(&mut start).map_err(undecodable)?;
        let is_named_so = matches!(genuine::extension(request.url()).as_deref(), Some("gz" | "tgz" | "crate"));
        if is_named_so && start != GZIP_START && wanted.checksum.is_none() {
            return Ok(());
        }
        // The decoder keeps the old file open.
        fs::remove_file(path).cannot("remove", path)?;
        self.body = Body::File(self.download.open_file()?);
        self.hasher = MultiHasher::like(wanted.checksum.as_ref());
        let mut share = http.room.share(request.url(), path, wanted.size)?;
        let (mut decoded, mut buffer) = (start.as_slice().chain(decoder), vec![0; 1 << 16]);
        loop {
            match decoded.read(&mut buffer).map_err(undecodable)? {
                0 => return Ok(()),
                length => share.take(length).and_then(|()| self.append(&buffer[..length], wanted.size))?,
            }
        }
    }

    fn append(&mut self, bytes: &[u8], limit: Option<u64>) -> Result<()> {
        let Download { request, path, .. } = self.download;
        if let Some(limit) = limit.filter(|limit| self.hasher.size() + bytes.len() as u64 > *limit) {
            self.restart()?;
            return Err(Error::refused(format!("{} is longer than its {limit} bytes", shown(request.url()))));
        }
        if self.hasher.size() + bytes.len() as u64 > SMALL_BYTES as u64 {
            self.move_to_disk()?;
        }
        match &mut self.body {
            Body::Memory(held) => held.extend_from_slice(bytes),
            Body::File(file) => file.write_all(bytes).cannot("write", path)?,
        }
        self.hasher.update(bytes);
        Ok(())
    }

    fn restart(&mut self) -> Result<()> {
        self.hasher = MultiHasher::like(self.download.wanted.checksum.as_ref());
        self.is_joined = false;
        match &mut self.body {
            Body::Memory(held) => held.clear(),
            Body::File(file) => file.set_len(0).cannot("write", &self.download.path)?,
        }
        Ok(())
    }

    /// Gets all the rest.
    async fn attempt(&mut self, http: &Http) -> Result<(), Failure> {
        loop {
            let response = self.ask(http).await?;
            let (had, total) = (self.hasher.size(), content_range(&response).and_then(|(_, total)| total));
            self.receive(http, response, total).await?;
            // An upstream may answer a range with less than all the rest.
            if total.is_none_or(|total| self.hasher.size() >= total) {
                return Ok(());
            }
            if self.hasher.size() == had || !self.can_resume() {
                let url = shown(self.download.request.url());
                return Err(Failure::Passing(Error::failed(format!("{url} sent only a part")), None));
            }
        }
    }

    async fn receive(&mut self, http: &Http, mut response: Response, total: Option<u64>) -> Result<(), Failure> {
        let Download { request, wanted, path } = self.download;
        let to_come = total.map(|total| total.saturating_sub(self.hasher.size()));
        if let (false, Some(length)) = (self.is_counted, to_come.or(response.content_length())) {
            self.progress.grow(self.hasher.size().saturating_add(length));
            self.is_counted = true;
        }
        self.answered = response.url().clone();
        self.is_gzipped = genuine::is_gzipped(request.url(), response.headers());
        // Gzip makes some files a little longer.
        let slack = |size: u64| if matches!(self.is_gzipped, Ok(true)) { size / 100 + 1024 } else { 0 };
        // The first length holds, or an upstream could add to it with every range.
        if self.hasher.size() == 0 || self.length.is_none() {
            self.length = total.or(response.content_length().filter(|_| self.hasher.size() == 0));
        }
        let limit = wanted.size.map(|size| size.saturating_add(slack(size))).into_iter().chain(self.length).min();
        let folder = path.parent().unwrap_or(path);
        let mut share =
            http.room.share(request.url(), folder, limit.map(|limit| limit.saturating_sub(self.hasher.size())))?;
        share.take(self.hasher.size().try_into().unwrap_or(usize::MAX))?;
        while let Some(chunk) = response.chunk().await.map_err(|cause| http.interrupted(request.url(), cause))? {
            if let Err(endless) = share.take(chunk.len()) {
                self.restart()?;
                return Err(endless.into());
            }
            self.append(&chunk, limit)?;
            self.progress.advance(self.hasher.size().saturating_sub(self.furthest));
            self.furthest = self.furthest.max(self.hasher.size());
            http.limit_rate(chunk.len()).await;
        }
        Ok(())
    }

    fn can_resume(&self) -> bool {
        self.hasher.size() > 0 && (self.download.wanted.checksum.is_some() || self.validator.is_some())
    }

    /// Gets a response whose body goes at the end of the file.
    async fn ask(&mut self, http: &Http) -> Result<Response, Failure> {
        let request = &self.download.request;
        let start = if self.can_resume() { self.hasher.size() } else { 0 };
        let end = if self.is_in_pieces { (start + PIECE_BYTES - 1).to_string() } else { String::new() };
        let mut response = None;
        if let (true, Ok(range)) = (start > 0 || self.is_in_pieces, format!("bytes={start}-{end}").try_into()) {
            let ranged = request.clone().header(header::RANGE, range);
            let validator = self.validator.iter().filter(|_| start > 0);
            let answer = http.send(&validator.fold(ranged, |it, tag| it.header(header::IF_RANGE, tag.clone()))).await?;
            let is_the_range = answer.status() == StatusCode::PARTIAL_CONTENT
                && content_range(&answer).is_some_and(|(first, _)| first == start);
            if is_the_range && start > 0 {
                self.is_joined = true;
                return Ok(answer);
            }
            response = (is_the_range || answer.status() == StatusCode::OK).then_some(answer);
        }
        let response = match response {
            Some(from_the_start) => from_the_start,
            None => match http.send(request).await? {
                whole if whole.status() == StatusCode::OK => whole,
                other => return Err(refusal(request.url(), &other)),
            },
        };
        if self.hasher.size() > 0 {
            self.restart()?;
        }
        let strong_tag = response.headers().get(header::ETAG).filter(|tag| tag.as_bytes().starts_with(b"\""));
        self.validator = strong_tag.or(response.headers().get(header::LAST_MODIFIED)).cloned();
        Ok(response)
    }
}

/// Where a partial body starts, and the whole file's size.
fn content_range(response: &Response) -> Option<(u64, Option<u64>)> {
    let range = response.headers().get(header::CONTENT_RANGE)?.to_str().ok()?.strip_prefix("bytes ")?;
    Some((range.split_once('-')?.0.parse().ok()?, range.split_once('/')?.1.parse().ok()))
}
