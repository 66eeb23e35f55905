//! A response's body: ranges of one blob, with URLs between them.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use tokio::task::JoinHandle;

use super::connection::Slot;
use super::faults;
use super::large::LargeBlob;
use crate::console::{Error, Result};

/// A blob's bytes.
pub enum Source {
    Memory(Bytes),
    File(Arc<LargeBlob>),
}

enum Segment {
    Memory(Bytes),
    File(Arc<LargeBlob>, Range<u64>),
}

#[derive(Default)]
pub struct Body {
    segments: VecDeque<Segment>,
    left: u64,
    /// Where the last range of the file ends.
    file_end: u64,
    /// The file's next bytes. The ranges between URLs can be short, so one read serves many.
    ahead: Bytes,
    /// A read that had to go to the disk, on a thread that may wait for it.
    reading: Option<JoinHandle<Result<Bytes>>>,
    /// Its request counts against a limit for as long as it is being sent.
    pub slot: Option<Box<Slot>>,
}

impl From<String> for Body {
    fn from(text: String) -> Self {
        Self { left: text.len() as u64, segments: [Segment::Memory(text.into())].into(), ..Self::default() }
    }
}

impl Body {
    /// The bytes `span` of the document that results from inserting each URL at its offset in a blob.
    pub fn new(source: &Source, size: u64, urls: Vec<(u64, Bytes)>, span: Range<u64>) -> Self {
        let mut body = Self { left: span.end - span.start, ..Self::default() };
        let mut position = 0;
        let mut add = |source: &Source, part: Range<u64>| {
            let clip = |at: u64| part.start + at.saturating_sub(position).min(part.end - part.start);
            let wanted = clip(span.start)..clip(span.end);
            position += part.end - part.start;
            match source {
                _ if wanted.is_empty() => {}
                Source::Memory(bytes) => {
                    body.segments.push_back(Segment::Memory(bytes.slice(wanted.start as usize..wanted.end as usize)))
                }
                Source::File(file) => {
                    body.file_end = wanted.end;
                    body.segments.push_back(Segment::File(file.clone(), wanted));
                }
            }
        };
        let mut done = 0;
        for (at, url) in urls {
            add(source, done..at);
            let length = url.len() as u64;
            add(&Source::Memory(url), 0..length);
            done = at;
        }
        add(source, done..size);
        body
    }

    fn poll_chunk(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Bytes>>> {
        let (file, range) = match self.segments.front_mut() {
            None => return Poll::Ready(Ok(None)),
            Some(Segment::Memory(bytes)) => {
                let chunk = std::mem::take(bytes);
                self.segments.pop_front();
                return Poll::Ready(Ok(Some(chunk)));
            }
            Some(Segment::File(file, range)) => (file, range),
        };
        let rest = range.start..self.file_end;
        if self.ahead.is_empty() && self.reading.is_none() {
            self.ahead = file.read_cached(rest.clone()).unwrap_or_default();
        }
        if self.ahead.is_empty() {
            // A slow disk must not stall other connections.
            let file = file.clone();
            let reading = self.reading.get_or_insert_with(|| tokio::task::spawn_blocking(move || file.read(rest)));
            let read = ready!(Pin::new(reading).poll(context));
            self.reading = None;
            self.ahead = read.map_err(Error::failed)??;
        }
        let chunk = self.ahead.split_to((range.end - range.start).min(self.ahead.len() as u64) as usize);
        range.start += chunk.len() as u64;
        if range.is_empty() {
            self.segments.pop_front();
        }
        Poll::Ready(Ok(Some(chunk)))
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let chunk = ready!(self.poll_chunk(context)).map_err(|error| {
            faults::log(&error.context("a download was cut short"));
            io::ErrorKind::InvalidData
        })?;
        self.left -= chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
        Poll::Ready(chunk.map(|chunk| Ok(Frame::data(chunk))))
    }

    fn is_end_stream(&self) -> bool {
        self.left == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.left)
    }
}
