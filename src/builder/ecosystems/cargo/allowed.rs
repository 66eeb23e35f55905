//! The part of the default registry that `[policy]` allows. Cargo has no setting that rules versions out,
//! so it is shown an index without them, on loopback, for as long as it solves.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::Crate;
use super::registry::{Registry, is_crate_name};
use super::upstream::Upstreams;
use crate::builder::ecosystem::Resolver;
use crate::builder::toolkit::random;
use crate::console::{Error, Result};
use crate::format::{Digest, limits};

pub struct Allowed<'a> {
    pub upstreams: &'a Upstreams,
    pub resolver: &'a Resolver<'a>,
}

fn cannot_serve(cause: io::Error) -> Error {
    Error::failed(format!("cannot show cargo the versions that the policy allows: {cause}"))
}

fn asked_path(stream: &TcpStream) -> Option<String> {
    stream.set_read_timeout(Some(Duration::from_secs(5))).ok()?;
    let lines = BufReader::new(stream.take(limits::REQUEST_HEAD_BYTES as u64)).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    head.first()?.split(' ').nth(1).map(Into::into)
}

impl Allowed<'_> {
    /// The first way in which some crates break the policy.
    pub fn breach<'c>(&self, ids: impl Iterator<Item = &'c Crate> + Clone) -> Result<Option<Error>> {
        let policy = &self.resolver.project.policy;
        let to_date = ids.clone().filter(|_| policy.released_before.is_some());
        let published = self.upstreams.published(to_date, self.resolver.fetcher);
        for id in ids {
            let (purl, released) = (id.purl()?, published.date(id)?);
            if let Some(refusal) = policy.refusal(&purl, released) {
                return Ok(Some(refusal.context(purl)));
            }
        }
        Ok(None)
    }

    /// A crate's index file, with only the allowed lines.
    fn index_file(&self, name: &str) -> Result<Vec<u8>> {
        let any = Crate { name: name.into(), version: String::new(), registry: Registry::default() };
        let mut lines = Vec::new();
        for listed in self.upstreams.published([&any].into_iter(), self.resolver.fetcher).versions(&any)? {
            let purl = Crate { version: listed.version.clone(), ..any.clone() }.purl()?;
            if self.resolver.project.policy.refusal(&purl, listed.released).is_none() {
                lines.extend(listed.line.iter().chain(b"\n"));
            }
        }
        Ok(lines)
    }

    /// Serves the index while `solve` runs with its URL. The outer error is a fault of the upstream.
    pub fn serve_to<T: Send>(&self, solve: impl FnOnce(&str) -> T + Send) -> Result<T> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(cannot_serve)?;
        let address = listener.local_addr().map_err(cannot_serve)?;
        // Other users of this machine must not read a private index through it.
        let secret = format!("/{}/", Digest::of(&random::seed()?));
        let (is_done, mut fault) = (AtomicBool::new(false), None);
        let solved = std::thread::scope(|scope| {
            let solving = scope.spawn(|| {
                let solved = solve(&format!("sparse+http://{address}{secret}"));
                is_done.store(true, Ordering::Release);
                // Wakes the loop below.
                drop(TcpStream::connect(address));
                solved
            });
            for mut stream in listener.incoming().take_while(|_| !is_done.load(Ordering::Acquire)).flatten() {
                let path = asked_path(&stream).unwrap_or_default();
                let body = match path.strip_prefix(&secret).and_then(|path| path.rsplit('/').next()) {
                    Some("config.json") => br#"{"dl":"http://unused.invalid"}"#.into(),
                    Some(name) if is_crate_name(name) => match self.index_file(name) {
                        Ok(lines) => lines,
                        Err(error) => {
                            fault = Some(error.context(name));
                            Vec::new()
                        }
                    },
                    _ => Vec::new(),
                };
                let status = if body.is_empty() { "404 Not Found" } else { "200 OK" };
                let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
                // Cargo reports an answer that it did not get.
                drop(stream.write_all(&[head.as_bytes(), &body].concat()));
            }
            solving.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        fault.map_or(Ok(solved), Err)
    }
}
