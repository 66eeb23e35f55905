//! `[policy]`: packages that a snapshot must not hold.

use serde::{Deserialize, Serialize};

use super::{Artifact, Purl};
use crate::console::Error;
use crate::format::Time;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Policy {
    /// A purl without a version denies every version.
    #[serde(default)]
    pub deny: Vec<Purl>,
    #[serde(default, deserialize_with = "date_or_time")]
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
    /// Why an artifact may not be carried. An unknown release date is no violation, but is reported.
    pub fn violation(&self, artifact: &Artifact) -> Option<Error> {
        self.refusal(&artifact.purl, artifact.released)
    }

    /// The same, for a version that a solver might choose.
    pub fn refusal(&self, package: &Purl, released: Option<Time>) -> Option<Error> {
        let hint = "lock a version that `[policy]` allows, or change the policy";
        if let Some(rule) = self.deny.iter().find(|rule| rule.covers(package)) {
            return Some(Error::refused(format!("the policy denies {rule}")).hint(hint));
        }
        let (released, cut_off) = released.zip(self.released_before)?;
        (released >= cut_off)
            .then(|| Error::refused(format!("it was released at {released}, which is not before {cut_off}")).hint(hint))
    }
}
