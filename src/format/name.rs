//! Channels, sequences, references to releases, and the paths of routes.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{FormatError, ensure, limits, text_type};

/// A channel's name. It is also a legal part of an OCI name and of a host name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Channel(String);

impl Channel {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Channel {
    type Err = FormatError;

    fn from_str(name: &str) -> Result<Self, FormatError> {
        let is_word = |word: &str| !word.is_empty() && word.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9'));
        ensure!(name.len() <= 63, "a channel's name has at most 63 bytes");
        ensure!(
            name.split('-').all(is_word),
            "`{name}` is not a channel name: use lower-case letters and digits, with single hyphens between them"
        );
        ensure!(name != "v2", "`v2` cannot name a channel, because image clients need that path");
        Ok(Self(name.to_owned()))
    }
}

impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

text_type!(Channel);

/// A release's number in its channel, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "u64")]
pub struct Sequence(u64);

impl Sequence {
    pub fn get(self) -> u64 {
        self.0
    }
}

impl TryFrom<u64> for Sequence {
    type Error = FormatError;

    fn try_from(number: u64) -> Result<Self, FormatError> {
        ensure!((1..=limits::INTEGER).contains(&number), "a sequence is a number from 1 to {}", limits::INTEGER);
        Ok(Self(number))
    }
}

impl FromStr for Sequence {
    type Err = FormatError;

    fn from_str(text: &str) -> Result<Self, FormatError> {
        decimal::<u64>(text)
            .ok_or_else(|| FormatError::Invalid(format!("`{text}` is not a sequence: write a number such as 7")))?
            .try_into()
    }
}

impl fmt::Display for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A number with no sign and no leading zero, so that each has one spelling.
pub(super) fn decimal<T: FromStr>(text: &str) -> Option<T> {
    let plain = text.bytes().all(|b| b.is_ascii_digit()) && (text == "0" || !text.starts_with('0'));
    if plain { text.parse().ok() } else { None }
}

/// `CHANNEL.SEQUENCE`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ReleaseName {
    pub channel: Channel,
    pub sequence: Sequence,
}

impl FromStr for ReleaseName {
    type Err = FormatError;

    fn from_str(text: &str) -> Result<Self, FormatError> {
        match text.parse()? {
            Reference { channel, sequence: Some(sequence) } => Ok(Self { channel, sequence }),
            _ => Err(FormatError::Invalid(format!("`{text}` names no single release: write it like {text}.7"))),
        }
    }
}

impl fmt::Display for ReleaseName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.channel, self.sequence)
    }
}

text_type!(ReleaseName);

/// `CHANNEL` for a channel's current release, or `CHANNEL.SEQUENCE` for a fixed one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub channel: Channel,
    pub sequence: Option<Sequence>,
}

impl FromStr for Reference {
    type Err = FormatError;

    fn from_str(text: &str) -> Result<Self, FormatError> {
        Ok(match text.split_once('.') {
            Some((channel, sequence)) => Self { channel: channel.parse()?, sequence: Some(sequence.parse()?) },
            None => Self { channel: text.parse()?, sequence: None },
        })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.channel.fmt(f)?;
        self.sequence.map_or(Ok(()), |sequence| write!(f, ".{sequence}"))
    }
}

/// A decoded path, or path prefix, below `/<REF>/`. It is a table key and never a file name.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RoutePath(String);

impl RoutePath {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for RoutePath {
    type Err = FormatError;

    fn from_str(path: &str) -> Result<Self, FormatError> {
        ensure!(path.len() <= limits::PATH_BYTES, "a path is over the limit of {} bytes", limits::PATH_BYTES);
        ensure!(!path.contains(char::is_control), "the path `{path}` has a control character");
        ensure!(!path.starts_with('/'), "the path `{path}` starts with a slash");
        // Clients normalise these away before they ask, so such a route could not be reached.
        ensure!(!path.split('/').any(|part| part == "." || part == ".."), "the path `{path}` has a `.` or `..` part");
        ensure!(!path.starts_with(".depot/"), "the path `{path}` is under `.depot/`, which is the depot's own");
        Ok(Self(path.to_owned()))
    }
}

impl fmt::Display for RoutePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

text_type!(RoutePath);

/// Whether text may be part of an inserted URL. These characters need no escaping in JSON,
/// TOML, HTML or a single-quoted shell word.
pub fn is_insertable(text: &str) -> bool {
    text.bytes().all(|b| b.is_ascii_alphanumeric() || b"._:/[]-".contains(&b))
}
