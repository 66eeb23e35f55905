//! `sealift send`: files and folders, one way over UDP.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use serde::Serialize;

use crate::bundle::inputs;
use crate::console::{self, Error, IoContext, Result, Status, units};
use crate::diode::parse_address;
use crate::diode::sender::{FileStamp, Mtu, Rate, Repair, Sender, Settings};
use crate::format::Digest;

/// A watched file is sent once it has looked the same twice, this far apart.
const LOOK_EVERY: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    /// Files, or folders whose files are all sent, except hidden ones. Bundles go oldest first
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The depot's IP address and port, or a multicast group's
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    to: SocketAddr,
    /// The most to put on the wire, Ethernet framing included
    #[arg(long, default_value = "900Mbit")]
    rate: Rate,
    /// Repair data to add to each pass; 12.5% covers about 8% loss, and small files get more
    #[arg(long, default_value = "12.5%", value_name = "PERCENT")]
    repair: Repair,
    /// How many times to send each file; what arrives from each pass adds up
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    passes: u16,
    /// The largest IP packet that the link carries
    #[arg(long, default_value = "1500", value_name = "BYTES")]
    mtu: Mtu,
    /// Keep running, and send each file that appears or changes in the folders
    #[arg(long)]
    watch: bool,
    /// The network interface for a multicast or link-local address
    #[arg(long, value_name = "NAME")]
    interface: Option<String>,
    /// The hop limit for multicast; 1 crosses no router
    #[arg(long, default_value_t = 1, value_name = "HOPS")]
    ttl: u8,
    /// Print one line of JSON for each file sent
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct SentFile {
    path: String,
    sha256: Digest,
    size: u64,
    passes: u16,
    datagrams: u64,
    seconds: f64,
}

pub fn run(args: Args) -> Result<Status> {
    // Every path is checked before anything is sent.
    let mut files = Vec::new();
    for path in &args.paths {
        files.extend(files_at(path, &args)?);
    }
    let Args { to, ttl, rate, repair, passes, mtu, .. } = args;
    let mut sender = Sender::start(Settings { to, interface: args.interface.clone(), ttl, rate, repair, passes, mtu })?;
    if args.watch {
        return watch(&mut sender, &args);
    }
    // A depot refuses a release that comes after a newer one.
    files.sort_by_cached_key(|path| inputs::sort_key(path));
    files.iter().try_fold(Status::Done, |status, path| Ok(status.worst(send(&mut sender, path, &args)?)))
}

fn files_at(path: &Path, args: &Args) -> Result<Vec<PathBuf>> {
    let metadata = fs::metadata(path).cannot_use("read", path)?;
    if metadata.is_dir() {
        let files: Vec<_> = visible_files(path)?.into_keys().collect();
        if files.is_empty() && !args.watch {
            return Err(Error::bad_input(format!("{} holds no file to send", path.display()))
                .hint("hidden files and subfolders are skipped; to wait for files, add --watch"));
        }
        Ok(files)
    } else if args.watch {
        Err(Error::bad_input(format!("cannot watch {}: it is not a folder", path.display()))
            .hint("name the folder that holds it, or leave out --watch"))
    } else if metadata.is_file() {
        Ok(vec![path.to_owned()])
    } else {
        Err(Error::bad_input(format!("{} is not a regular file", path.display()))
            .hint("a file is read more than once, so save a stream to disk first"))
    }
}

/// Hidden files are skipped because bundles are written under hidden names until they are whole.
fn visible_files(folder: &Path) -> Result<BTreeMap<PathBuf, FileStamp>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).cannot_use("list", folder)? {
        let entry = entry.cannot_use("list", folder)?;
        if !entry.file_name().as_bytes().starts_with(b".")
            && let Ok(metadata) = fs::metadata(entry.path())
            && metadata.is_file()
        {
            files.insert(entry.path(), FileStamp::from(&metadata));
        }
    }
    Ok(files)
}

/// A bad file is reported and the rest still go. Only trouble with the link is an error.
fn send(sender: &mut Sender, path: &Path, args: &Args) -> Result<Status> {
    let sent = match sender.send(path) {
        Err(error) if error.status() == Status::BadInput => {
            console::report(&error);
            return Ok(error.status());
        }
        outcome => outcome?,
    };
    let report = SentFile {
        path: path.display().to_string(),
        sha256: sent.file.sha256,
        size: sent.file.size,
        passes: args.passes,
        datagrams: sent.datagrams,
        seconds: sent.took.as_secs_f64(),
    };
    if args.json {
        console::print_json(&report)?;
    } else {
        let SentFile { path, sha256, size, seconds, .. } = report;
        console::print(format_args!("sent {path} ({}) in {seconds:.1}s as {sha256}", units::bytes(size)))?;
    }
    Ok(Status::Done)
}

fn watch(sender: &mut Sender, args: &Args) -> Result<Status> {
    for folder in &args.paths {
        console::note(format_args!("watching {}, and sending to {}", folder.display(), args.to));
    }
    let (mut before, mut sent, mut unreadable) = (BTreeMap::new(), BTreeMap::new(), BTreeSet::new());
    loop {
        let now = look(&args.paths, &mut unreadable);
        sent.retain(|path, fingerprint| now.get(path) == Some(&*fingerprint));
        let unsent = now.keys().filter(|path| !sent.contains_key(*path)).cloned();
        let (ready, arriving): (Vec<_>, Vec<_>) = unsent.partition(|path| before.get(path) == now.get(path));
        for path in inputs::in_turn(ready, &arriving) {
            send(sender, &path, args)?;
            sent.extend(now.get(&path).map(|fingerprint| (path, *fingerprint)));
        }
        before = now;
        thread::sleep(LOOK_EVERY);
    }
}

/// A folder that cannot be listed may be being made anew, so it counts as empty, with one warning.
fn look<'a>(folders: &'a [PathBuf], unreadable: &mut BTreeSet<&'a Path>) -> BTreeMap<PathBuf, FileStamp> {
    let mut files = BTreeMap::new();
    for folder in folders {
        match visible_files(folder) {
            Ok(found) => {
                files.extend(found);
                if unreadable.remove(folder.as_path()) {
                    console::note(format_args!("watching {} again", folder.display()));
                }
            }
            Err(error) => {
                if unreadable.insert(folder) {
                    console::warn(format_args!("{error}; waiting for it to come back"));
                }
            }
        }
    }
    files
}
