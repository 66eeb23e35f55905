//! A package server on loopback, whose every answer a test can choose.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

/// A request that came.
#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    /// As sent, with its query.
    pub target: String,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
    /// How many requests for the same target came before it.
    pub repeats: usize,
}

impl Seen {
    /// Decoded, and without the query.
    pub fn path(&self) -> String {
        percent_encoding::percent_decode_str(self.target.split('?').next().unwrap()).decode_utf8_lossy().into()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }
}

#[derive(Clone, Default)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// Sends only this much of the body that it promised.
    pub cut_at: Option<usize>,
    /// Then stays silent, instead of closing.
    pub stalls: bool,
    /// States no length, and repeats the body for as long as anyone reads.
    pub is_endless: bool,
}

impl Reply {
    pub fn status(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self { status: 200, body: body.into(), ..Self::default() }
    }

    pub fn gzipped(self) -> Self {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&self.body).unwrap();
        Self { body: encoder.finish().unwrap(), ..self }.header("Content-Encoding", "gzip")
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }
}

pub struct Upstream {
    /// `http://ADDRESS:PORT`, with no final slash.
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Upstream {
    pub fn start(answer: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Self {
        Self::start_at("127.0.0.1", answer)
    }

    /// Another loopback address, such as 127.0.0.2, is another host.
    pub fn start_at(address: &str, answer: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Self {
        Self::start_on((address, 0), None, answer)
    }

    pub fn start_on(
        socket: (&str, u16),
        tls: Option<Arc<rustls::ServerConfig>>,
        answer: impl Fn(&Seen) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(socket).unwrap();
        let upstream = Self { url: format!("http://{}", listener.local_addr().unwrap()), seen: Arc::default() };
        let (seen, answer) = (upstream.seen.clone(), Arc::new(answer));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (seen, answer, tls) = (seen.clone(), answer.clone(), tls.clone());
                std::thread::spawn(move || match tls {
                    Some(tls) => serve(
                        rustls::StreamOwned::new(rustls::ServerConnection::new(tls).ok()?, stream),
                        &seen,
                        &*answer,
                    ),
                    None => serve(stream, &seen, &*answer),
                });
            }
        });
        upstream
    }

    /// Serves the files under a folder, which may be filled later.
    pub fn of_folder(folder: std::path::PathBuf) -> Self {
        Self::start(move |seen| std::fs::read(folder.join(&seen.path()[1..])).map_or(Reply::status(404), Reply::ok))
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }
}

fn serve(stream: impl Read + Write, all: &Mutex<Vec<Seen>>, answer: &dyn Fn(&Seen) -> Reply) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines().map_while(Result::ok);
    let first = lines.next()?;
    let target = first.split(' ').nth(1)?.to_owned();
    let fields = lines.by_ref().take_while(|line| !line.is_empty());
    let headers: HashMap<_, String> = fields
        .filter_map(|line| line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().into())))
        .collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    let seen = {
        let mut all = all.lock().unwrap();
        let repeats = all.iter().filter(|earlier| earlier.target == target).count();
        all.push_mut(Seen { method: first.split(' ').next()?.into(), target, headers, body, repeats }).clone()
    };
    let Reply { status, headers, body, cut_at, stalls, is_endless } = answer(&seen);
    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let stream = reader.get_mut();
    if is_endless {
        stream.write_all(format!("HTTP/1.1 {status} -\r\n{headers}Connection: close\r\n\r\n").as_bytes()).ok()?;
        loop {
            stream.write_all(&body).ok()?;
        }
    }
    stream
        .write_all(
            format!("HTTP/1.1 {status} -\r\n{headers}Content-Length: {}\r\nConnection: close\r\n\r\n", body.len())
                .as_bytes(),
        )
        .ok()?;
    stream.write_all(&body[..if first.starts_with("HEAD") { 0 } else { cut_at.unwrap_or(body.len()) }]).ok()?;
    stream.flush().ok()?;
    if stalls {
        reader.lines().next();
    }
    Some(())
}
