//! A response's body: stretches of one blob, with URLs between them.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use tokio::task::JoinHandle;

use super::window;

/// A blob's bytes. An open file outlives `gc`.
pub enum Source {
    Memory(Bytes),
    File(Arc<File>),
}

enum Segment {
    Memory(Bytes),
    File(Arc<File>, Range<u64>),
}

#[derive(Default)]
pub struct Body {
    segments: VecDeque<Segment>,
    left: u64,
    /// A read that had to go to the disk, on a thread that may wait for it.
    reading: Option<JoinHandle<io::Result<Bytes>>>,
}

impl From<String> for Body {
    fn from(text: String) -> Self {
        Self { left: text.len() as u64, segments: [Segment::Memory(text.into())].into(), reading: None }
    }
}

impl Body {
    /// The stretch `span` of what results from putting each URL before its offset in a blob.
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
                Source::File(file) => body.segments.push_back(Segment::File(file.clone(), wanted)),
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

    fn poll_chunk(&mut self, context: &mut Context<'_>) -> Poll<io::Result<Option<Bytes>>> {
        loop {
            let (file, range) = match self.segments.pop_front() {
                None => return Poll::Ready(Ok(None)),
                Some(Segment::Memory(bytes)) => return Poll::Ready(Ok(Some(bytes))),
                Some(Segment::File(file, range)) => (file, range),
            };
            let length = (range.end - range.start).min(window::WINDOW_BYTES) as usize;
            let chunk = match &mut self.reading {
                Some(reading) => {
                    Pin::new(reading).poll(context).map(|read| read.map_err(io::Error::other).flatten().map(Some))?
                }
                None if window::is_cached(&file, range.start, length) => {
                    Poll::Ready(Some(window::take(&file, range.start, length)?))
                }
                // A slow disk must not stall other connections.
                None => Poll::Ready(None),
            };
            let taken = if let Poll::Ready(Some(chunk)) = &chunk { chunk.len() as u64 } else { 0 };
            if range.start + taken < range.end {
                self.segments.push_front(Segment::File(file.clone(), range.start + taken..range.end));
            }
            if let Some(chunk) = ready!(chunk) {
                self.reading = None;
                return Poll::Ready(Ok(Some(chunk)));
            }
            self.reading = Some(tokio::task::spawn_blocking(move || window::take(&file, range.start, length)));
        }
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let chunk = ready!(self.poll_chunk(context))?;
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
