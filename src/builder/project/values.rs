//! Dates, sizes and durations, as a manifest has them.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::builder::model::time;
use crate::console::units;
use crate::format::Time;

/// TOML has dates and numbers of its own, which people use as well as strings.
pub fn text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => text,
        other => other.to_string(),
    })
}

pub fn time_in(text: &str) -> Option<Time> {
    time::from_rfc3339(text.trim()).or_else(|| Time::parse_typed(text.trim()).ok())
}

pub fn date_or_time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Time>, D::Error> {
    let text = text(deserializer)?;
    time_in(&text).map(Some).ok_or_else(|| {
        D::Error::custom(format!("`{text}` is not a date like 2026-06-01 or a time like 2026-06-01T12:00:00Z"))
    })
}

pub fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    units::parse_size(&text(deserializer)?).map(Some).map_err(D::Error::custom)
}

pub fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    units::parse_duration(&text(deserializer)?).map(Some).map_err(D::Error::custom)
}

#[derive(Deserialize)]
#[serde(transparent)]
pub struct Size(#[serde(deserialize_with = "size")] pub Option<u64>);

#[derive(Deserialize)]
#[serde(transparent)]
pub struct Period(#[serde(deserialize_with = "duration")] pub Option<Duration>);
