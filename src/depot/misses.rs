//! The miss log: what clients asked for and did not get. `serve` appends to it, and `misses` ranks it.
//!
//! Agents choose this text. It is cut short, reduced to printable ASCII, never served and never fetched from.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::console::{self, Error, IoContext, Result, Status, Table, Throttle, units};
use crate::format::{Channel, Digest, Time, encode_line};

const TEXT_BYTES: usize = 1024;
const LINE_BYTES: u64 = 8 << 10;
/// A client may add a line only while the log has this many bytes free for each byte that it has written. So one client
/// can fill a quarter of the log, the next a quarter of the rest, and so on.
const ROOM_FOR_EACH_BYTE: u64 = 3;
/// Marks a text that was truncated. A client cannot forge it, since spaces in its text are escaped.
const CUT: &str = " (cut)";
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'\\').add(b'`').add(b'<').add(b'>');

/// One line of the log.
#[derive(Serialize, Deserialize)]
pub struct Miss {
    pub time: Time,
    pub client: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Digest>,
    #[serde(flatten)]
    pub wanted: Wanted,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Wanted {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub channel: Option<Channel>,
    /// Below the channel; or, with a first slash, a path that names no release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// The original URL, under stand-in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Unless it was GET or HEAD.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
}

fn sanitised(text: &str) -> String {
    let mut sanitised = utf8_percent_encode(text, ESCAPED).to_string();
    if sanitised.len() > TEXT_BYTES {
        sanitised.replace_range(TEXT_BYTES.., CUT);
    }
    sanitised
}

pub struct Log {
    path: PathBuf,
    most_bytes: u64,
    state: Mutex<LogState>,
    share_warnings: Throttle,
}

struct LogState {
    file: File,
    /// As it was after the last line.
    length: u64,
    /// What each client has written since the file was opened or emptied.
    written_by: HashMap<String, u64>,
    /// Whether the operator has been told that lines are being lost.
    has_warned: bool,
}

impl Log {
    pub fn open(path: &Path, most_bytes: u64) -> Result<Self> {
        let file = File::options().append(true).create(true).mode(0o600).open(path).cannot_use("write", path)?;
        let state = Mutex::new(LogState { file, length: 0, written_by: HashMap::new(), has_warned: false });
        Ok(Self { path: path.into(), most_bytes, state, share_warnings: Throttle::new(Duration::from_secs(60)) })
    }

    /// Appends a miss if there is room. The response is the same either way, so clients cannot signal through the log.
    pub fn record(&self, mut miss: Miss) {
        let Wanted { path, url, method, channel: _ } = &mut miss.wanted;
        for text in [path, url, method].into_iter().flatten() {
            *text = sanitised(text);
        }
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let written = self.append(&mut state, &miss);
        if let (Err(cause), false) = (&written, state.has_warned) {
            console::warn(format_args!("misses are not being logged in {}: {cause}", self.path.display()));
        }
        state.has_warned = written.is_err();
    }

    fn append(&self, state: &mut LogState, miss: &Miss) -> io::Result<()> {
        let line = encode_line(miss);
        // The length is asked each time, so that emptying the file starts it again.
        let length = state.file.metadata()?.len();
        if length < state.length {
            state.written_by.clear();
        }
        state.length = length;
        let Some(room) = self.most_bytes.checked_sub(length + line.len() as u64) else {
            return Err(io::Error::other("it has reached `--miss-log-size`; copy it and empty it"));
        };
        let written = state.written_by.entry(miss.client.clone()).or_default();
        if *written > room / ROOM_FOR_EACH_BYTE {
            if self.share_warnings.allows() {
                let (client, path) = (&miss.client, self.path.display());
                console::warn(format_args!(
                    "{client} has used its share of {path}, so its misses are left out until that file is emptied"
                ));
            }
            return Ok(());
        }
        *written += line.len() as u64;
        state.length += line.len() as u64;
        state.file.write_all(&line)
    }
}

#[derive(clap::Args)]
pub struct Args {
    /// What `serve --miss-log` wrote
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// Show only this many
    #[arg(long, value_name = "N")]
    top: Option<usize>,

    /// Report as JSON
    #[arg(long)]
    json: bool,
}

struct Tally {
    requests: u64,
    clients: BTreeSet<String>,
    last: Time,
}

fn tally(path: &Path, tallies: &mut BTreeMap<Wanted, Tally>) -> Result<()> {
    let mut reader = BufReader::new(File::open(path).cannot_use("read", path)?);
    let (mut line, mut good, mut bad) = (Vec::new(), 0_u64, 0_u64);
    while (&mut reader).take(LINE_BYTES).read_until(b'\n', &mut line).cannot_use("read", path)? > 0 {
        if !line.ends_with(b"\n") {
            reader.skip_until(b'\n').cannot_use("read", path)?;
        }
        match serde_json::from_slice(&line) {
            Ok(Miss { time, client, wanted, .. }) => {
                let tally =
                    tallies.entry(wanted).or_insert(Tally { requests: 0, clients: BTreeSet::new(), last: time });
                tally.requests += 1;
                tally.last = tally.last.max(time);
                good += 1;
                tally.clients.insert(client);
            }
            Err(_) => bad += 1,
        }
        line.clear();
    }
    if bad > 0 && good == 0 {
        return Err(Error::bad_input(format!("{} is not a miss log", path.display()))
            .hint("name the file that `serve --miss-log FILE` writes"));
    }
    if bad > 0 {
        console::warn(format_args!("{}: left out {}", path.display(), units::count(bad, "damaged line")));
    }
    Ok(())
}

pub fn run(args: Args) -> Result<Status> {
    let mut tallies = BTreeMap::new();
    args.files.iter().try_for_each(|path| tally(path, &mut tallies))?;
    let mut ranked: Vec<_> = tallies.into_iter().collect();
    // Clients count first, so that one agent in a loop does not top the list.
    ranked.sort_by_key(|(_, tally)| std::cmp::Reverse((tally.clients.len(), tally.requests)));
    let distinct = ranked.len();
    ranked.truncate(args.top.unwrap_or(usize::MAX));
    if args.json {
        let row = |(Wanted { channel, path, url, method }, tally): &(Wanted, Tally)| {
            json!({ "clients": tally.clients.len(), "requests": tally.requests, "last": tally.last,
                "channel": channel, "path": path, "url": url, "method": method })
        };
        console::print_json(&json!({ "distinct": distinct, "misses": ranked.iter().map(row).collect::<Vec<_>>() }))?;
    } else if distinct == 0 {
        console::note("no misses");
    } else {
        let mut table = Table::new(["CLIENTS", "REQUESTS", "LAST", "CHANNEL", "WANTED"]);
        for (Wanted { channel, path, url, method }, Tally { requests, clients, last }) in ranked {
            let channel = channel.map_or("-".into(), |channel| channel.to_string());
            let wanted = method.into_iter().chain(url.or(path)).collect::<Vec<_>>().join(" ");
            table.row([clients.len().to_string(), requests.to_string(), last.to_string(), channel, wanted]);
        }
        table.print()?;
        console::note("agents wrote these names: check each one before you add it to a manifest");
    }
    Ok(Status::Done)
}
