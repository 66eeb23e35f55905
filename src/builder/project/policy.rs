//! Reads `[policy]`.

use serde::Deserialize;
use toml::Spanned;

use super::Manifest;
use crate::builder::model::{Policy, Profile, Rule, time};
use crate::console::Result;
use crate::format::Time;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Section {
    deny: Vec<Spanned<String>>,
    #[serde(deserialize_with = "date_or_time")]
    released_before: Option<Time>,
}

fn date_or_time<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Time>, D::Error> {
    let text = match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => text,
        other => other.to_string(),
    };
    let time = time::from_rfc3339(text.trim()).or_else(|| Time::parse_typed(text.trim()).ok());
    time.map(Some).ok_or_else(|| {
        serde::de::Error::custom(format!("`{text}` is not a date like 2026-06-01 or a time like 2026-06-01T12:00:00Z"))
    })
}

pub fn read(manifest: &Manifest, profiles: &[&'static Profile]) -> Result<Policy> {
    let Section { deny, released_before } = manifest.get("policy")?.unwrap_or_default();
    let types: Vec<_> = profiles.iter().map(|profile| &profile.purl).collect();
    let rule = |text: &Spanned<String>| {
        Rule::parse(text.get_ref(), &types).map_err(|error| error.context(manifest.place(text)))
    };
    Ok(Policy { deny: deny.iter().map(rule).collect::<Result<_>>()?, released_before })
}
