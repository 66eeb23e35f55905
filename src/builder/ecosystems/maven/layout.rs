//! Where a file is in a Maven repository, and the order of versions.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::builder::model::Purl;
use crate::console::Result;

/// One file of one version of an artifact.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Coordinates {
    pub group: String,
    pub artifact: String,
    pub version: String,
    pub file: String,
}

impl Coordinates {
    /// `None` if a part could not be one folder's or file's name.
    pub fn new(group: &str, artifact: &str, version: &str, file: &str) -> Option<Self> {
        let is_name = |name: &str| {
            !["", ".", ".."].contains(&name) && !name.contains(|c: char| c.is_control() || ['/', '\\'].contains(&c))
        };
        let [group, artifact, version, file] = [group, artifact, version, file].map(|part| part.trim().to_owned());
        let is_sound = group.split('.').chain([&*artifact, &version, &file]).all(is_name);
        is_sound.then_some(Self { group, artifact, version, file })
    }

    pub fn from_path(parts: &[&str]) -> Option<Self> {
        let [group @ .., artifact, version, file] = parts else { return None };
        Self::new(&group.join("."), artifact, version, file).filter(|found| found.path() == parts.join("/"))
    }

    pub fn group_folder(&self) -> String {
        self.group.replace('.', "/")
    }

    pub fn path(&self) -> String {
        format!("{}/{}/{}/{}", self.group_folder(), self.artifact, self.version, self.file)
    }

    /// The same version's `ARTIFACT-VERSION.EXTENSION`.
    pub fn with_extension(&self, extension: &str) -> Self {
        Self { file: format!("{}-{}.{extension}", self.artifact, self.version), ..self.clone() }
    }

    pub fn purl(&self) -> Result<Purl> {
        Purl::new("maven", &format!("{}/{}", self.group, self.artifact), &self.version, &[])
    }
}

/// In rising order.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Token {
    Known(usize),
    Word(String),
    Number(u128),
}

const QUALIFIERS: [&[&str]; 7] = [
    &["alpha", "a"],
    &["beta", "b"],
    &["milestone", "m"],
    &["rc", "cr"],
    &["snapshot"],
    &["ga", "final", "release"],
    &["sp"],
];
const RELEASE: Token = Token::Known(5);

fn tokens(version: &str) -> Vec<Token> {
    let version = version.to_ascii_lowercase();
    let runs = version
        .split(['.', '-'])
        .flat_map(|part| part.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()));
    let mut tokens = Vec::new();
    for run in runs.map(String::from_utf8_lossy).chain(["final".into()]) {
        if let Ok(number) = run.parse() {
            tokens.push(Token::Number(number));
            continue;
        }
        // 1.0-rc1 is 1-rc1.
        while tokens.pop_if(|last| *last == Token::Number(0)).is_some() {}
        let known = QUALIFIERS.iter().position(|names| names.contains(&run.as_ref()));
        tokens.push(known.map_or_else(|| Token::Word(run.into()), Token::Known));
    }
    while tokens.ends_with(&[RELEASE, RELEASE]) {
        tokens.pop();
    }
    tokens
}

/// Close to Maven's own order, which the policy follows but which is not total, and so not safe to sort by.
/// It only chooses `latest`: clients sort a range's candidates themselves.
pub fn compare_versions(a: &str, b: &str) -> Ordering {
    tokens(a).cmp(&tokens(b))
}

#[cfg(test)]
mod tests {
    use super::compare_versions;

    #[test]
    fn versions_rise_as_in_maven() {
        let rising =
            ["1.0-alpha-2", "1.0-M1", "1-RC1", "1.0-SNAPSHOT", "1.0.Final", "1-sp1", "1.0-jre", "1.0.1", "1.9", "1.10"];
        assert!(rising.is_sorted_by(|a, b| compare_versions(a, b).is_lt()));
        assert!(compare_versions("1.0.Final", "1").is_eq());
    }
}
