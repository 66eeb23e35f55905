//! deno.lock, versions 3 to 5: npm packages, JSR packages, and modules that are imported by URL.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Client, Text, malformed};
use crate::builder::ecosystems::npm::entry::{Entry, Source, check_id, split_name};
use crate::builder::ecosystems::npm::modules::{Module, Modules};
use crate::builder::ecosystems::npm::platform::Limits;
use crate::builder::model::Checksum;
use crate::builder::project::{InputFile, Secrets};
use crate::console::{Error, Result};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire<'a> {
    version: String,
    /// Version 3 has the next two in here.
    #[serde(borrow)]
    packages: Option<Box<Wire<'a>>>,
    #[serde(borrow)]
    npm: BTreeMap<String, &'a RawValue>,
    #[serde(borrow)]
    jsr: BTreeMap<String, &'a RawValue>,
    #[serde(borrow)]
    remote: BTreeMap<String, &'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Package {
    integrity: Option<String>,
    tarball: Option<String>,
    optional_dependencies: Vec<String>,
    #[serde(flatten)]
    limits: Limits,
}

#[derive(Deserialize)]
struct Version {
    version: Option<String>,
}

fn wire<'a>(text: &'a Text<'_>) -> Result<Wire<'a>> {
    match text.json::<Version>()?.version.as_deref() {
        Some("3" | "4" | "5") => {}
        None | Some("1" | "2") => return Err(malformed(text.file, None, "its version is older than 3")),
        Some(other) => return Err(text.too_new(other, "versions 3 to 5")),
    }
    let mut wire: Wire = text.json()?;
    if let Some(inner) = wire.packages.take() {
        (wire.npm, wire.jsr) = (inner.npm, inner.jsr);
    }
    Ok(wire)
}

pub fn packages(text: &Text<'_>) -> Result<Vec<Entry>> {
    let all = wire(text)?.npm.into_iter().map(|(key, raw)| Ok((key, text.part::<Package>(raw)?)));
    let all = all.collect::<Result<Vec<_>>>()?;
    let optional = all.iter().flat_map(|(_, (package, _))| &package.optional_dependencies);
    let optional: BTreeSet<_> = optional.map(|id| split_name(id).map_or(id.as_str(), |(name, _)| name)).collect();
    let mut entries = Vec::new();
    for (key, (package, place)) in &all {
        let entry = || {
            let (name, rest) = split_name(key).ok_or_else(|| Error::bad_input("an entry is not `name@version`"))?;
            // Its peers follow the version.
            let version = rest.split('_').next().unwrap_or(rest);
            let url = package.tarball.as_ref().map(|url| text.secrets.admit(url)).transpose()?;
            let only_for = optional.contains(name).then(|| package.limits.clone());
            Entry { only_for, ..Entry::new(name, version, Source::Registry(url), place.clone())? }
                .with_integrity(package.integrity.as_deref())
        };
        entries.push(entry().map_err(|error: Error| error.context(place))?);
    }
    Ok(entries)
}

/// Nothing for another client's lock.
pub fn modules(file: &InputFile, secrets: &Secrets) -> Result<Modules> {
    let (text, mut modules) = (Text::read(file, secrets)?, Modules::default());
    if !matches!(Client::of(file, &text.text), Client::Deno) {
        return Ok(modules);
    }
    let Wire { jsr, remote, .. } = wire(&text)?;
    let checksum = |digits: &str, line| {
        Checksum::from_hex("sha256", digits).ok_or_else(|| malformed(file, line, "a hash is not a SHA-256"))
    };
    for (key, raw) in jsr {
        let (package, place) = text.part::<Package>(raw)?;
        let (name, version) = split_name(&key).unwrap_or((&key, ""));
        check_id(name, version).map_err(|error| error.context(&place))?;
        let checksum = checksum(&package.integrity.unwrap_or_default(), place.line)?;
        modules.wanted.push((Module::Jsr { name: name.into(), version: version.into() }, checksum, place));
    }
    let (with_query, plain): (Vec<_>, Vec<_>) = remote.into_iter().partition(|(url, _)| url.contains('?'));
    for (url, raw) in plain {
        let (digits, place) = text.part::<String>(raw)?;
        let url = secrets.admit(&url).map_err(|error| error.context(&place))?;
        modules.wanted.push((Module::Remote(url), checksum(&digits, place.line)?, place));
    }
    if !with_query.is_empty() {
        modules.warnings.push(format!(
            "{} imports URLs that have a query, which are not carried; `sealift record` captures those",
            file.place(None)
        ));
    }
    Ok(modules)
}
