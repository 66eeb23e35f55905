//! One line of either log, and reading a file of them.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::console::{self, Error, IoContext, Result, units};
use crate::format::{Addition, Channel, Digest, Time};

const TEXT_BYTES: usize = 1024;
const LINE_BYTES: u64 = 16 << 10;
/// Marks a text that was truncated. A client cannot forge it, since spaces in its text are escaped.
const CUT: &str = " (cut)";
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'\\').add(b'`').add(b'<').add(b'>');

#[derive(Serialize, Deserialize)]
pub struct Line {
    pub time: Time,
    pub client: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Digest>,
    /// Earlier versions logged only misses, and did not say so.
    #[serde(default)]
    pub outcome: Outcome,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// The length of the body that the depot began to send.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// The digest of the file that was downloaded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Digest>,
    /// The further packages in that file. Where they are many, their versions are left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<String>,
    #[serde(flatten)]
    pub wanted: Wanted,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// A package's file was sent, or the client's copy was confirmed.
    Download,
    /// The list of a package's versions was read.
    Index,
    #[default]
    Miss,
    /// A miss that clients make as a matter of routine.
    Probe,
    /// The relay was asked for the address of the host in `url`.
    Lookup,
    /// The client's ticket was absent, wrong or expired.
    Refused,
    /// The operator has blocked it.
    Blocked,
    /// The depot could not read what it should have sent.
    Fault,
    /// From here on the client's lines are left out. With no client, everyone's are.
    Cut,
    #[serde(other)]
    Other,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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
    /// A purl, which may lack its version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub add: Option<Addition>,
}

impl Wanted {
    /// By its package's name, if it has one.
    pub fn shown(&self) -> String {
        let what = self.package.as_ref().or(self.url.as_ref()).or(self.path.as_ref());
        self.method.iter().chain(what).map(String::as_str).collect::<Vec<_>>().join(" ")
    }
}

pub fn sanitised(text: &str) -> String {
    let mut sanitised = Cow::from(utf8_percent_encode(text, ESCAPED)).into_owned();
    if sanitised.len() > TEXT_BYTES {
        sanitised.replace_range(TEXT_BYTES.., CUT);
    }
    sanitised
}

/// Visits each line, and gives the number of damaged ones. `what` and `flag` say which log the file should be.
pub fn read(path: &Path, what: &str, flag: &str, mut visit: impl FnMut(Line)) -> Result<u64> {
    let mut reader = BufReader::new(File::open(path).cannot_use("read", path)?);
    let (mut line, mut good, mut bad) = (Vec::new(), 0_u64, 0_u64);
    while (&mut reader).take(LINE_BYTES).read_until(b'\n', &mut line).cannot_use("read", path)? > 0 {
        if !line.ends_with(b"\n") {
            reader.skip_until(b'\n').cannot_use("read", path)?;
        }
        match serde_json::from_slice(&line) {
            Ok(line) => {
                good += 1;
                visit(line);
            }
            Err(_) => bad += 1,
        }
        line.clear();
    }
    if bad > 0 && good == 0 {
        return Err(Error::bad_input(format!("{} is not {what}", path.display()))
            .hint(format_args!("name the file that `serve {flag} FILE` writes; unpack it first if it is compressed")));
    }
    if bad > 0 {
        console::warn(format_args!("{}: left out {}", path.display(), units::count(bad, "damaged line")));
    }
    Ok(bad)
}
