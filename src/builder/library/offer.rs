//! What an upstream offers of a package, in terms that all ecosystems share.

use serde::{Deserialize, Serialize};

use super::{Entry, File};
use crate::console::{Error, Result};

/// A set of a library's targets, a bit for each.
pub type Targets = u64;

pub fn all_targets(count: usize) -> Targets {
    Targets::MAX.checked_shr(Targets::BITS.saturating_sub(count as u32)).unwrap_or(0)
}

/// When a build is carried although nothing needs it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    /// As one of the newest versions.
    #[default]
    Usual,
    /// The same if the package has no usual one, and otherwise only as one of all versions: a pre-release, say.
    Unusual,
    /// Only as one of all versions.
    Yanked,
    /// Never.
    Aside,
}

/// What choosing must know of a build. A package's builds are in the order in which clients prefer them, with those of
/// one version together.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Build<Text = String> {
    pub version: Text,
    /// What tells it from the other builds of its version.
    pub variant: Text,
    /// What else a range can ask of it, such as tags.
    pub labels: Text,
    /// Two builds of a package with the same slot cannot be installed together.
    pub slot: Text,
    pub targets: Targets,
    /// In seconds since 1970.
    pub released: Option<u64>,
    pub standing: Standing,
    /// Why it cannot be carried.
    pub flaw: Option<Text>,
    pub size: Size,
}

impl<Text> Build<Text> {
    pub(super) fn with_text<'a, Other>(&'a self, convert: impl Fn(&'a Text) -> Other) -> Build<Other> {
        let Self { version, variant, labels, slot, targets, released, standing, flaw, size } = self;
        let [version, variant, labels, slot] = [version, variant, labels, slot].map(&convert);
        let (targets, released, standing, size) = (*targets, *released, *standing, *size);
        Build { version, variant, labels, slot, targets, released, standing, flaw: flaw.as_ref().map(convert), size }
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Size {
    pub files: u64,
    /// Of the files whose size is known.
    pub bytes: u64,
    pub unsized_files: u64,
    #[serde(default)]
    pub largest: u64,
}

impl Size {
    pub fn of<'a>(files: impl IntoIterator<Item = &'a File>) -> Self {
        let one = |file: &File| {
            let bytes = file.size.unwrap_or(0);
            Self { files: 1, bytes, unsized_files: file.size.is_none().into(), largest: bytes }
        };
        files.into_iter().map(one).fold(Self::default(), Self::plus)
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            files: self.files + other.files,
            bytes: self.bytes.saturating_add(other.bytes),
            unsized_files: self.unsized_files + other.unsized_files,
            largest: self.largest.max(other.largest),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// One of the options must be installed.
    #[default]
    #[serde(rename = "r")]
    Required,
    /// One of them is carried if it can be installed.
    #[serde(rename = "w")]
    Wanted,
    /// If the one package is installed, it must be within its range.
    #[serde(rename = "l")]
    Limit,
    /// None of them may be installed.
    #[serde(rename = "c")]
    Conflict,
}

/// What a build asks of other packages.
#[derive(Clone, Debug, Default)]
pub struct Need {
    pub kind: Kind,
    /// Each is a package's name, and a range in its ecosystem's syntax.
    pub options: Vec<(String, String)>,
    /// The features, or extras, that it turns on in the build that it gets.
    pub features: Vec<String>,
    /// The feature of its own build under which it counts.
    pub when: Option<String>,
    /// The targets on which it does not count.
    pub except: Targets,
}

impl Need {
    pub fn new(kind: Kind, name: impl Into<String>, range: impl Into<String>) -> Self {
        Self { kind, options: vec![(name.into(), range.into())], ..Self::default() }
    }

    /// One with no option asks for a package without a name, which no upstream has.
    pub(super) fn encode(&self) -> NeedText {
        let Self { kind, options, features, when, except } = self;
        let ((name, range), further) =
            options.split_first().map(|(first, rest)| (first.clone(), rest)).unwrap_or_default();
        [name, range, serde_json::to_string(&(kind, further, features, when, except)).unwrap_or_default()]
    }

    /// All of it but its first option.
    pub(super) fn decode_terms(text: &str) -> Result<Self> {
        let (kind, options, features, when, except) = serde_json::from_str(text).map_err(Error::failed)?;
        Ok(Self { kind, options, features, when, except })
    }
}

/// A need's first name and range, and its other terms. Each part recurs so often that the graph holds it only once.
pub(super) type NeedText<Text = String> = [Text; 3];

pub struct Offer {
    pub build: Build,
    /// `None` until [`Source::describe`](super::Source::describe) has found them out.
    pub(super) needs: Option<Vec<NeedText>>,
    /// Its [`Entry`] as JSON. Until it has its needs, that may be whatever its source likes.
    pub body: String,
}

impl Offer {
    pub fn new<Facts: Serialize>(build: Build, needs: &[Need], files: Vec<File>, facts: Facts) -> Result<Self> {
        let build = Build { size: Size::of(&files), ..build };
        let body = serde_json::to_string(&Entry::new(&build, files, facts)).map_err(Error::failed)?;
        Ok(Self { build, needs: Some(needs.iter().map(Need::encode).collect()), body })
    }

    pub fn undescribed(build: Build, size: Option<u64>, body: &impl Serialize) -> Result<Self> {
        let size = Size { largest: size.unwrap_or(0), ..Size::default() };
        Ok(Self {
            build: Build { size, ..build },
            needs: None,
            body: serde_json::to_string(body).map_err(Error::failed)?,
        })
    }

    /// One that is only there to be reported.
    pub fn flawed(build: Build, flaw: impl ToString) -> Self {
        let flaw = Some(crate::console::redact(&flaw.to_string()));
        Self { build: Build { flaw, ..build }, needs: Some(Vec::new()), body: String::new() }
    }

    pub fn is_described(&self) -> bool {
        self.needs.is_some() && self.build.flaw.is_none()
    }
}
