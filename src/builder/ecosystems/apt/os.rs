//! A release of a distribution, as an image's /etc/os-release names it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// `ID:VERSION_ID` or `ID:VERSION_CODENAME`. It is plain in a path and in a shell's pattern.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Os(String);

impl TryFrom<String> for Os {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_word = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric())
                && word.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_' | b'-'))
        };
        match text.split_once(':') {
            Some((id, version)) if is_word(id) && is_word(version) => Ok(Self(text)),
            _ => Err(format!(
                "`{text}` is not a distribution like \"debian:12\" or \"ubuntu:24.04\", from ID and VERSION_ID in \
                 /etc/os-release; in a table's name it needs quotes"
            )),
        }
    }
}

impl Os {
    /// For one of its own packages, or one of no known vendor.
    pub fn release(&self, vendor: &str) -> Option<String> {
        self.0
            .split_once(':')
            .filter(|(id, _)| [*id, "local"].contains(&vendor))
            .and_then(|(id, version)| release(id, version))
    }

    /// Where its repository is served.
    pub fn folder(&self) -> String {
        format!("apt/os/{}", self.0.replace(':', "/"))
    }
}

impl fmt::Display for Os {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The names that releases go by in place of their numbers.
const CODENAMES: [(&str, &str); 11] = [
    ("buster", "10"),
    ("bullseye", "11"),
    ("bookworm", "12"),
    ("trixie", "13"),
    ("forky", "14"),
    ("duke", "15"),
    ("bionic", "18.04"),
    ("focal", "20.04"),
    ("jammy", "22.04"),
    ("noble", "24.04"),
    ("resolute", "26.04"),
];

/// A release as advisories go by it: `debian:12` or `ubuntu:24.04`. `version` may be a point release's, or a codename.
pub fn release(vendor: &str, version: &str) -> Option<String> {
    let version =
        CODENAMES.iter().find(|(name, _)| *name == version.trim()).map_or(version.trim(), |(_, number)| number);
    let parts = match vendor {
        "debian" => 1,
        "ubuntu" => 2,
        _ => return None,
    };
    let numbers = Vec::from_iter(version.split(['.', '-', ' ']).take(parts));
    (numbers.len() == parts && numbers.iter().all(|part| part.parse::<u8>().is_ok()))
        .then(|| format!("{vendor}:{}", numbers.join(".")))
}

/// The same for an OSV ecosystem, such as `Debian:12` or `Ubuntu:Pro:22.04:LTS`. One such as FIPS has other packages.
pub fn release_in_osv(ecosystem: &str) -> Option<String> {
    match Vec::from_iter(ecosystem.split(':').filter(|part| !["Pro", "LTS"].contains(part)))[..] {
        [vendor, version] => release(&vendor.to_lowercase(), version),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn archives_images_and_advisories_agree_on_a_release() {
        for version in ["12", "12.7", "12-updates", "bookworm"] {
            assert_eq!(release("debian", version).as_deref(), Some("debian:12"));
        }
        for ecosystem in ["Ubuntu:22.04:LTS", "Ubuntu:Pro:22.04:LTS"] {
            assert_eq!(release_in_osv(ecosystem), release("ubuntu", "jammy").filter(|it| it == "ubuntu:22.04"));
        }
        assert!(release("debian", "sid").is_none() && release("docker", "12").is_none());
        assert!(["Debian", "Ubuntu:Pro:FIPS:20.04:LTS", "Alpine:v3.20"].map(release_in_osv) == [None, None, None]);
    }
}
