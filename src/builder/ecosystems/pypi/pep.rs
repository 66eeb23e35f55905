//! Python's names, versions, requirements and file names. Only this, `machines` and `target` use uv's unstable crates.

use std::fmt;
use std::str::FromStr;

use uv_distribution_filename::{DistFilename, WheelFilename};
use uv_pep440::Operator;
pub use uv_pep440::{Version, VersionSpecifiers as Specifiers};
use uv_pep508::{MarkerTree, VersionOrUrl};

use crate::builder::toolkit::local_version::LocalVersion;
use crate::console::{Error, Result};
use crate::format::text_type;

const MOST_BRACKETS: usize = 200;

impl LocalVersion for Version {
    fn without_local_part(&self) -> Self {
        self.clone().without_local()
    }
}

/// A project's name, normalised as PEP 503 says.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(String);

impl Name {
    pub fn read(text: &str) -> Result<Self> {
        text.parse().map_err(Error::bad_input)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (text, is_plain) = (text.trim(), |c: char| c.is_ascii_alphanumeric());
        let parts: Vec<_> = text.split(['-', '_', '.']).filter(|part| !part.is_empty()).collect();
        if text.starts_with(is_plain) && text.ends_with(is_plain) && parts.iter().all(|part| part.chars().all(is_plain))
        {
            return Ok(Self(parts.join("-").to_ascii_lowercase()));
        }
        Err(format!("`{text}` is not the name of a Python package"))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

text_type!(Name);

pub fn version(text: &str) -> Result<Version> {
    text.trim().parse().map_err(|_| Error::bad_input(format!("`{text}` is not a version")))
}

/// Whether `==wanted` means this version. It does mean a local build, such as `wanted+cpu`.
pub fn is_version(found: &Version, wanted: &Version) -> bool {
    uv_pep440::VersionSpecifier::equals_version(wanted.clone()).contains(found)
}

/// uv's parser recurses at each bracket, and would run out of stack.
fn check_nesting(text: &str) -> Result<()> {
    // A URL before the marker may leave a quote open, so each way of starting is tried.
    for mut quote in [None, Some('\''), Some('"')] {
        let mut depth = 0usize;
        for c in text.chars() {
            match (quote, c) {
                (Some(open), _) => quote = quote.filter(|_| c != open),
                (None, '\'' | '"') => quote = Some(c),
                (None, '(') if depth == MOST_BRACKETS => {
                    return Err(Error::bad_input(format!("a marker is over {MOST_BRACKETS} brackets deep")));
                }
                (None, '(') => depth += 1,
                (None, ')') => depth = depth.saturating_sub(1),
                (None, _) => {}
            }
        }
    }
    Ok(())
}

/// A condition on the machine. The default is always true.
#[derive(Clone, Copy, Default)]
pub struct Marker(pub(super) MarkerTree);

impl Marker {
    pub fn read(text: &str) -> Result<Self> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        check_nesting(text)?;
        text.parse::<MarkerTree>()
            .map(Self)
            .map_err(|cause| Error::bad_input(format!("`{}` is not a marker: {}", text.trim(), cause.message)))
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0.and(other.0))
    }

    pub fn not(self) -> Self {
        Self(self.0.negate())
    }

    pub fn is_false(self) -> bool {
        self.0.is_false()
    }

    /// `None` if it is always true. So is one taken to be whose values could break out of their quotes or their line.
    pub fn text(self) -> Option<String> {
        let text = self.0.try_to_string()?;
        (!text.contains(|c: char| c.is_control() || ['#', '\\'].contains(&c)) && text.parse().ok() == Some(self.0))
            .then_some(text)
    }

    /// A lock is carried with all of its extras.
    pub fn with_any_extras(self) -> Self {
        Self(self.0.without_extras())
    }
}

/// A PEP 508 requirement. It is shown, and fingerprinted, without its URL and its marker.
#[derive(Clone)]
pub struct Requirement {
    pub name: Name,
    pub extras: Vec<Name>,
    pub specifiers: Specifiers,
    pub url: Option<url::Url>,
    pub marker: Marker,
}

impl Requirement {
    pub fn read(text: &str) -> Result<Self> {
        check_nesting(text)?;
        // Only the parser's message is shown, since the text may hold a credential.
        let parsed = uv_pep508::Requirement::<url::Url>::from_str(text.trim()).map_err(|cause| {
            Error::bad_input(format!("it is not a requirement: {}", cause.message))
                .hint("a requirement looks like `name`, `name==1.2` or `name[extra]>=1.2; sys_platform == 'linux'`")
        })?;
        let (specifiers, url) = match parsed.version_or_url {
            Some(VersionOrUrl::VersionSpecifier(specifiers)) => (specifiers, None),
            Some(VersionOrUrl::Url(url)) => (Specifiers::empty(), Some(url)),
            None => (Specifiers::empty(), None),
        };
        let extras = parsed.extras.iter().map(|extra| Name::read(extra.as_str())).collect::<Result<_>>()?;
        Ok(Self { name: Name::read(parsed.name.as_str())?, extras, specifiers, url, marker: Marker(parsed.marker) })
    }

    /// The one version that it allows, if it is a pin.
    pub fn pin(&self) -> Option<&Version> {
        pin(&self.specifiers)
    }
}

pub fn pin(specifiers: &Specifiers) -> Option<&Version> {
    let pin = specifiers.iter().find(|one| matches!(one.operator(), Operator::Equal | Operator::ExactEqual))?;
    Some(pin.version()).filter(|version| specifiers.contains(version))
}

/// Those of a project's requirements that hold with some extras. An extra may ask for others of the same project.
pub fn wanted<'a>(
    requires: &'a [Requirement],
    project: Option<&Name>,
    mut extras: Vec<Name>,
    holds: impl Fn(Marker, &[Name]) -> bool,
) -> Vec<&'a Requirement> {
    loop {
        let active = requires.iter().filter(|one| holds(one.marker, &extras));
        let (own, others): (Vec<_>, Vec<_>) = active.partition(|one| Some(&one.name) == project);
        match own.iter().flat_map(|one| &one.extras).find(|extra| !extras.contains(extra)) {
            Some(extra) => extras.push(extra.clone()),
            None => return others,
        }
    }
}

/// `name[extra,other]`, or the name alone.
pub fn with_extras(name: &Name, extras: &[Name]) -> String {
    match extras {
        [] => name.to_string(),
        _ => format!("{name}[{}]", extras.iter().map(Name::as_str).collect::<Vec<_>>().join(",")),
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", with_extras(&self.name, &self.extras), self.specifiers.to_string().replace(' ', ""))
    }
}

/// What the name of a wheel or an sdist says.
pub struct FileName {
    pub name: Name,
    pub version: Version,
    pub(super) wheel: Option<WheelFilename>,
}

impl FileName {
    /// An sdist's name can be split in several ways, so it helps to know the project.
    pub fn read(file: &str, project: Option<&Name>) -> Option<Self> {
        if file.contains(['/', '\\']) {
            return None;
        }
        let parsed = match project {
            Some(name) => DistFilename::try_from_filename(file, &name.as_str().parse().ok()?),
            None if is_wheel(file) => DistFilename::try_from_normalized_filename(file),
            None => file
                .rmatch_indices('-')
                .filter(|(at, _)| file[at + 1..].starts_with(|c: char| c.is_ascii_digit()))
                .find_map(|(at, _)| DistFilename::try_from_filename(file, &file[..at].parse().ok()?)),
        }?;
        let name: Name = parsed.name().as_str().parse().ok().filter(|name| project.is_none_or(|own| own == name))?;
        let version = parsed.version().clone();
        Some(Self {
            name,
            version,
            wheel: if let DistFilename::WheelFilename(wheel) = parsed { Some(wheel) } else { None },
        })
    }
}

pub fn is_wheel(file: &str) -> bool {
    file.ends_with(".whl")
}

#[cfg(test)]
mod tests {
    use super::{FileName, Marker, Requirement};

    #[test]
    fn a_marker_too_deep_for_the_stack_is_an_error() {
        let nested = |opening: &str, depth| format!("{}os_name == 'a'{}", opening.repeat(depth), ")".repeat(depth));
        for opening in ["(", "(os_name == ')' or "] {
            for (depth, is_read) in [(100, true), (200_000, false)] {
                let marker = nested(opening, depth);
                assert_eq!(Marker::read(&marker).is_ok(), is_read);
                assert_eq!(Requirement::read(&format!("a @ https://example.test/' ; {marker}")).is_ok(), is_read);
            }
        }
    }

    #[test]
    fn a_marker_is_written_only_if_it_stays_one() {
        let written = |value: &str| Marker::read(&format!("os_name != \"{value}\"")).unwrap().text();
        assert_eq!(written("nt").as_deref(), Some("os_name != 'nt'"));
        assert_eq!([written("x'\n-e .\na ; os_name != 'y"), written("x' -r other 'y")], [None, None]);
    }

    #[test]
    fn file_names_are_split_where_the_version_starts() {
        for (file, expected) in [
            ("python-dateutil-2.9.0.post0.tar.gz", Some("python-dateutil 2.9.0.post0")),
            ("py-3to2-1.1.zip", Some("py-3to2 1.1")),
            ("Zope.Thing-1.0+cpu-1-py3-none-any.whl", Some("zope-thing 1.0+cpu")),
            ("notes-1.0.txt", None),
            ("main.zip", None),
        ] {
            let read = FileName::read(file, None).map(|read| format!("{} {}", read.name, read.version));
            assert_eq!(read.as_deref(), expected, "{file}");
        }
    }
}
