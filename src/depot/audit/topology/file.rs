//! A topology file as people write it. docs/sandbox.md is its reference.

use std::fmt::Display;
use std::fs;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;

use crate::console::{Error, IoContext, Result};

const FORMAT: u64 = 1;
const MAX_BYTES: usize = 4 << 20;

pub type Name = Spanned<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct File {
    #[serde(rename = "format")]
    _format: Option<u64>,
    #[serde(default)]
    pub zone: Vec<Zone>,
    #[serde(default)]
    pub host: Vec<Host>,
    #[serde(default)]
    pub forwarder: Vec<Forwarder>,
    #[serde(default)]
    pub link: Vec<Link>,
    #[serde(default)]
    pub one_way: Vec<OneWay>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Zone {
    pub name: Name,
    pub sandbox: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Host {
    pub name: Name,
    pub zone: Name,
    #[serde(default)]
    pub radio: bool,
    pub upstream: Option<Name>,
}

/// The two lists have no default, because leaving one out would make a forwarder look safe.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Forwarder {
    pub name: Name,
    pub zone: Name,
    #[serde(default)]
    pub radio: bool,
    pub address_on: Vec<Name>,
    pub managed_on: Vec<Name>,
    pub groups: Option<Vec<Vec<Name>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Link {
    pub between: Spanned<Vec<Name>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct OneWay {
    pub from: Name,
    pub to: Name,
    pub enforced_by: Enforcement,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Enforcement {
    Device,
    WriteOnceMedia,
    WriteBlockedMedia,
    UnreturnedMedia,
    Software,
    Nothing,
}

impl Enforcement {
    /// Whether the direction holds once both ends are taken over.
    pub fn holds(self) -> bool {
        !matches!(self, Self::Software | Self::Nothing)
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Device => "a separate device",
            Self::WriteOnceMedia => "write-once media",
            Self::WriteBlockedMedia => "write-blocked media",
            Self::UnreturnedMedia => "media that never return",
            Self::Software => "software on its ends",
            Self::Nothing => "nothing",
        }
    }
}

/// A file's text, kept so that an error can show its line.
pub struct Source<'a> {
    path: &'a Path,
    text: String,
}

impl<'a> Source<'a> {
    pub fn read(path: &'a Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let file = fs::File::open(path).cannot_use("read", path)?;
        file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).cannot_use("read", path)?;
        let unusable = |why| Error::bad_input(why).context(path.display());
        if bytes.len() > MAX_BYTES {
            return Err(unusable("a topology file can be at most 4 MiB").hint("describe hosts that are alike as one"));
        }
        let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        let text =
            text.ok_or_else(|| unusable("this is not UTF-8 text").hint("save the file with the encoding UTF-8"))?;
        Ok(Self { path, text: text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n") })
    }

    pub fn parse(&self) -> Result<File> {
        #[derive(Deserialize)]
        struct Versioned {
            format: Option<u64>,
        }
        // First, so that a newer file is not blamed for its new keys.
        match self.deserialize::<Versioned>()?.format {
            None | Some(FORMAT) => self.deserialize(),
            Some(format) => Err(self
                .error(format!("this file has format {format}, and this program reads format {FORMAT}"))
                .hint("correct `format`, or use a newer sealift-depot")),
        }
    }

    fn deserialize<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|cause| {
            let message = cause.message().trim_end();
            let error = cause.span().map_or_else(|| self.error(message), |span| self.error_at(span.start, message));
            error.hint(if message.contains("missing field") && message.contains("-on`") {
                "list the neighbours on whose ports the forwarder has an address (address-on) \
                 and is managed (managed-on), or write [] for none"
            } else {
                "a topology is TOML, with [[zone]], [[host]], [[forwarder]], [[link]] and [[one-way]] tables; \
                 docs/sandbox.md lists their keys"
            })
        })
    }

    pub fn error(&self, message: impl Display) -> Error {
        Error::bad_input(message).context(self.path.display())
    }

    pub fn error_at(&self, offset: usize, message: impl Display) -> Error {
        let index = self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        let line: String = self.text.lines().nth(index).unwrap_or_default().trim().chars().take(200).collect();
        Error::bad_input(message).context(format_args!("{} line {}", self.path.display(), index + 1)).detail(line)
    }
}
