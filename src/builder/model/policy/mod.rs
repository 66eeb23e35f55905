//! `[policy]`: packages that a snapshot must not hold.

mod debian;
mod kind;
mod maven;
mod order;
mod range;
mod rule;
#[cfg(test)]
mod tests;

use serde::Deserialize;
use toml::Spanned;

pub use self::rule::Rule;
use self::rule::Verdict;
use super::{Artifact, Purl};
use crate::builder::manifest::Manifest;
use crate::console::{Error, Result};
use crate::format::Time;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Section {
    deny: Vec<Spanned<String>>,
    #[serde(deserialize_with = "date_or_time")]
    released_before: Option<Time>,
}

#[derive(Debug)]
pub struct Policy {
    pub deny: Vec<Rule>,
    pub released_before: Option<Time>,
}

fn date_or_time<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Time>, D::Error> {
    let text = match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => text,
        other => other.to_string(),
    };
    let with_offset = text.trim().parse::<jiff::Timestamp>().ok().and_then(|time| u64::try_from(time.as_second()).ok());
    let time = with_offset.map(Time::from_unix).or_else(|| Time::parse_typed(text.trim()).ok());
    time.map(Some).ok_or_else(|| {
        serde::de::Error::custom(format!("`{text}` is not a date like 2026-06-01 or a time like 2026-06-01T12:00:00Z"))
    })
}

impl Policy {
    pub fn read(manifest: &Manifest) -> Result<Self> {
        let Section { deny, released_before } = manifest.get("policy")?.unwrap_or_default();
        let rule =
            |text: &Spanned<String>| Rule::parse(text.get_ref()).map_err(|error| error.context(manifest.place(text)));
        Ok(Self { deny: deny.iter().map(rule).collect::<Result<_>>()?, released_before })
    }

    /// About rules that deny more than they seem to.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let narrowed = self.deny.iter().filter(|rule| rule.purl().to_string() != rule.purl().without_qualifiers());
        narrowed.map(|rule| {
            format!("the rule {rule} denies every file of that package: a `?` or `#` part does not narrow it")
        })
    }

    /// The rules for one type of package URL.
    pub fn rules_for(&self, kind: &str) -> impl Iterator<Item = &Rule> {
        self.deny.iter().filter(move |rule| rule.purl().kind() == kind)
    }

    /// The first rule that denies a version of a package.
    pub fn rule_against(&self, kind: &str, name: &str, version: &str) -> Option<&Rule> {
        self.deny.iter().find(|rule| rule.denies(kind, name, version))
    }

    /// The first rule that denies a package whatever its version.
    pub fn rule_against_all(&self, kind: &str, name: &str) -> Option<&Rule> {
        self.deny.iter().find(|rule| rule.denies_every_version() && rule.denies(kind, name, ""))
    }

    /// Why an artifact may not be carried. An unknown release date is no violation, but is reported.
    pub fn violation(&self, artifact: &Artifact) -> Option<Error> {
        self.refusal(&artifact.purl, artifact.released)
    }

    /// The same, for a version that a solver might choose.
    pub fn refusal(&self, package: &Purl, released: Option<Time>) -> Option<Error> {
        let hint = "lock a version that `[policy]` allows, or change the policy";
        let (name, version) = (package.name(), package.version().unwrap_or_default());
        for rule in &self.deny {
            let problem = match rule.judge(package.kind(), &name, &version) {
                Verdict::Allowed => continue,
                Verdict::Denied => format!("the policy denies {rule}"),
                Verdict::Unreadable => {
                    format!("the policy denies {rule}, and it has no version that can be compared with that")
                }
            };
            return Some(Error::refused(problem).hint(hint));
        }
        let (released, cut_off) = released.zip(self.released_before)?;
        (released >= cut_off)
            .then(|| Error::refused(format!("it was released at {released}, which is not before {cut_off}")).hint(hint))
    }
}
