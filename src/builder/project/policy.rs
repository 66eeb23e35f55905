//! Reads `[policy]`.

use serde::Deserialize;
use toml::Spanned;

use super::Manifest;
use crate::builder::model::{Policy, Profile, Rule};
use crate::console::Result;
use crate::format::Time;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Section {
    deny: Vec<Spanned<String>>,
    #[serde(deserialize_with = "super::values::date_or_time")]
    released_before: Option<Time>,
}

pub fn read(manifest: &Manifest, profiles: &[&'static Profile]) -> Result<Policy> {
    let Section { deny, released_before } = manifest.get("policy")?.unwrap_or_default();
    let types: Vec<_> = profiles.iter().map(|profile| &profile.purl).collect();
    let rule = |text: &Spanned<String>| {
        Rule::parse(text.get_ref(), &types).map_err(|error| error.context(manifest.place(text)))
    };
    Ok(Policy { deny: deny.iter().map(rule).collect::<Result<_>>()?, released_before })
}
