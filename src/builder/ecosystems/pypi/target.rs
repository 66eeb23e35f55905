//! One Python on one platform: which markers hold there, and which files an installer would pick.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::rc::Rc;
use std::str::FromStr;

use uv_platform_tags::{self as tags, TagCompatibility, Tags, TagsOptions};

use super::machines::Machines;
use super::pep::{FileName, Marker, Name, Specifiers, Version};
use crate::builder::model::{Arch, Os, Platform};
use crate::console::Result;
use crate::format::text_type;

/// A target stands for every patch release of its Python. No version has had thirty, so the last stands for the rest.
pub fn patches() -> impl DoubleEndedIterator<Item = u8> {
    (0..=30).chain([LAST_PATCH])
}

pub const LAST_PATCH: u8 = 99;

/// CPython 3, by its minor version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Python(u8);

impl Python {
    /// The Python versions that are tried when the manifest names none.
    pub fn usual() -> impl Iterator<Item = Self> {
        (8..=15).map(Self)
    }

    /// Those that uv can solve for.
    pub fn all() -> impl Iterator<Item = Self> {
        (6..=15).map(Self)
    }

    pub fn with_patch(self, patch: u8) -> Version {
        Version::new([3, self.0.into(), patch.into()])
    }

    /// A range that cannot be read allows everything, as it does for pip.
    pub fn is_in(self, range: &str) -> bool {
        let allows = |range: Specifiers| patches().any(|patch| range.contains(&self.with_patch(patch)));
        range.parse().ok().is_none_or(allows)
    }
}

impl FromStr for Python {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts: Result<Vec<u8>, _> = text.trim().split('.').map(str::parse).collect();
        match parts.as_deref() {
            Ok([3, minor @ ..100] | [3, minor @ ..100, _]) => Ok(Self(*minor)),
            _ => Err(format!("`{text}` is not a version of Python 3 like \"3.12\"")),
        }
    }
}

impl fmt::Display for Python {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "3.{}", self.0)
    }
}

text_type!(Python);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target {
    pub platform: Platform,
    pub python: Python,
}

pub type Targets = BTreeSet<Target>;

/// `Python 3.11, 3.12 on linux-x86_64 and Python 3.12 on macos-aarch64`.
pub fn describe(targets: &Targets) -> String {
    let targets: Vec<_> = targets.iter().collect();
    let platforms = targets.chunk_by(|a, b| a.platform == b.platform).map(|same| {
        let pythons: Vec<_> = same.iter().map(|target| target.python.to_string()).collect();
        format!("Python {} on {}", pythons.join(", "), same[0].platform)
    });
    platforms.collect::<Vec<_>>().join(" and ")
}

/// The targets on which a marker holds.
pub fn narrow(targets: &Targets, marker: Marker) -> Targets {
    targets.iter().copied().filter(|target| target.meets(marker, &[])).collect()
}

/// The further targets on which it holds with some unusual kernel.
pub fn perhaps(targets: &Targets, marker: Marker) -> Targets {
    targets.iter().copied().filter(|target| target.may_meet(marker, &[]) && !target.meets(marker, &[])).collect()
}

impl Target {
    /// Its name in `sealift.lock`.
    pub fn key(self) -> String {
        format!("{}/{}", self.platform, self.python)
    }

    /// Whether a marker holds for some patch release, with a usual kernel. `chosen` are the extras and dependency
    /// groups that are being installed.
    pub fn meets(self, marker: Marker, chosen: &[Name]) -> bool {
        Machines { target: self, patch: None, has_any_kernel: false }.include(marker, chosen)
    }

    /// The same with any kernel.
    pub fn may_meet(self, marker: Marker, chosen: &[Name]) -> bool {
        Machines { target: self, patch: None, has_any_kernel: true }.include(marker, chosen)
    }

    /// The platform, as uv's `--python-platform` takes it.
    pub fn triple(self) -> String {
        let arch = if self.platform.arch == Arch::Aarch64 { "aarch64" } else { "x86_64" };
        let system = match self.platform.os {
            Os::Linux => "manylinux_2_35",
            Os::LinuxMusl => "unknown-linux-musl",
            Os::Macos => "apple-darwin",
            Os::Windows => "pc-windows-msvc",
        };
        format!("{arch}-{system}")
    }

    /// The tags of each version of the system that the target may run, newest first.
    fn systems(self) -> Vec<Tags> {
        let systems: Vec<_> = match self.platform.os {
            Os::Linux => (28..=48).map(|minor| tags::Os::Manylinux { major: 2, minor }).collect(),
            Os::LinuxMusl => vec![tags::Os::Musllinux { major: 1, minor: 2 }],
            Os::Macos => [13, 14, 15, 26, 27].map(|major| tags::Os::Macos { major, minor: 0 }).into(),
            Os::Windows => vec![tags::Os::Windows],
        };
        let arch = if self.platform.arch == Arch::Aarch64 { tags::Arch::Aarch64 } else { tags::Arch::X86_64 };
        let (python, options) =
            ((3, self.python.0), TagsOptions { manylinux_compatible: true, ..TagsOptions::default() });
        let of_system = |os| Tags::from_env(tags::Platform::new(os, arch), python, "cpython", python, options).ok();
        systems.into_iter().rev().filter_map(of_system).collect()
    }
}

/// Ranks files as installers do.
#[derive(Default)]
pub struct Picker(HashMap<Target, Rc<[Tags]>>);

impl Picker {
    /// The positions of the files that some machine of a target would install. The newest machine's come first.
    ///
    /// An installer with a lock fetches only the file that it likes best, and that depends on the
    /// machine's glibc or macOS, which a platform leaves open. Equally good files are all taken.
    pub fn pick(&mut self, target: Target, files: &[FileName]) -> Vec<usize> {
        let mut picked = Vec::new();
        for system in self.0.entry(target).or_insert_with(|| target.systems().into()).iter() {
            // An sdist ranks below every wheel that fits.
            let ranks: Vec<_> = files
                .iter()
                .map(|file| match file.wheel.as_ref().map(|wheel| (wheel.compatibility(system), wheel.build_tag())) {
                    None => Some(None),
                    Some((TagCompatibility::Compatible(priority), build)) => Some(Some((priority, build))),
                    Some(_) => None,
                })
                .collect();
            let Some(best) = ranks.iter().flatten().max() else { continue };
            let new: Vec<_> = (0..files.len()).filter(|at| ranks[*at] == Some(*best) && !picked.contains(at)).collect();
            picked.extend(new);
        }
        picked
    }
}
