//! A project's settings that change what its client fetches, beyond what its lock lists.

use std::collections::BTreeMap;
use std::time::SystemTime;

use super::pep::Name;
use super::wants::{Loose, Source};
use crate::builder::model::Place;
use crate::builder::model::time::from_rfc3339;
use crate::console::{Error, Result};
use crate::format::Time;

#[derive(Clone, Default)]
pub struct Settings {
    pub cut_offs: CutOffs,
    pub build_constraints: Vec<Loose>,
    /// Further requirements for building some packages.
    pub build_extras: BTreeMap<Name, Vec<String>>,
    /// If there are none, build requirements come from the input's own sources.
    pub build_sources: Vec<Source>,
    /// Packages that are to be built from their sdists. `None` means all.
    pub from_source: Vec<Option<Name>>,
    pub environments: Vec<Environment>,
    /// Whether the input may also be installed by a client that does not read these settings.
    pub bind_one_client: bool,
}

/// Packages that a client installs for itself.
#[derive(Clone)]
pub struct Environment {
    /// Completes "needed to …".
    pub purpose: String,
    pub requires: Vec<String>,
    pub place: Place,
}

/// uv's `exclude-newer`, and the packages that have their own or none.
#[derive(Clone, Default)]
pub struct CutOffs {
    pub usual: Option<CutOff>,
    pub own: BTreeMap<Name, Option<CutOff>>,
}

#[derive(Clone, Copy)]
pub enum CutOff {
    At(Time),
    /// Seconds before the install. What is old enough now will be old enough then.
    Ago(u64),
}

impl CutOff {
    pub fn read(text: &str) -> Result<Self> {
        // A day ends where the installer is, which is at ten in the morning in UTC at the earliest.
        let time = from_rfc3339(text).or_else(|| from_rfc3339(&format!("{text}T10:00:00Z")));
        let seconds = || {
            let span = text.parse::<jiff::Span>().ok()?;
            Some(span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.as_secs().unsigned_abs())
        };
        time.map(Self::At).or_else(|| seconds().map(Self::Ago)).ok_or_else(|| {
            Error::bad_input(format!("`exclude-newer` is `{text}`, which is neither a time nor a span like \"7 days\""))
        })
    }
}

impl CutOffs {
    pub fn of(&self, name: &Name) -> Option<Time> {
        Some(match self.own.get(name).copied().unwrap_or(self.usual)? {
            CutOff::At(time) => time,
            CutOff::Ago(seconds) => Time::from_unix(Time::from(SystemTime::now()).unix().saturating_sub(seconds)),
        })
    }
}
