//! The pull half of a registry for each host, under `oci/HOST/`, and the settings that point clients at it.

use std::collections::BTreeMap;

use serde_json::json;

use super::reference::Name;
use super::{Part, Pins};
use crate::builder::ecosystem::Fetched;
use crate::builder::setup::quote;
use crate::builder::site::{BINARY, JSON, Site};
use crate::console::{Error, Result};
use crate::format::{Datum, Headers, encode_line};

fn host_prefix(name: &Name) -> String {
    format!("oci/{}/", name.label())
}

fn prefix(name: &Name) -> String {
    format!("{}{}/", host_prefix(name), name.repository)
}

fn header(name: &str, value: impl ToString) -> Result<Headers> {
    Ok(BTreeMap::from([(name.to_owned(), value.to_string())]).try_into()?)
}

pub fn render(pins: &Pins, parts: &[Fetched<'_, Part>], site: &mut Site<'_>) -> Result<()> {
    for part in parts {
        let (Part { image, manifest, license }, digest) = (part.facts, part.artifact.checksum);
        let tags = pins.tags.get(image).filter(|_| manifest.is_some()).into_iter().flatten();
        let tags = tags.filter(|(_, tagged)| **tagged == digest).map(|(tag, _)| tag.clone());
        let (folder, media_type) = manifest.as_ref().map_or(("blobs", BINARY), |kind| ("manifests", kind.as_str()));
        for reference in tags.chain([digest.to_string()]) {
            let route = site.artifact(&format!("{}{folder}/{reference}", prefix(image)), media_type, part)?;
            route.headers = header("docker-content-digest", digest)?;
            route.about.extend(license.clone().map(|license| ("license".into(), Datum::Text(license))));
        }
    }
    for (name, tags) in &pins.tags {
        let list = json!({"name": name.repository, "tags": tags.keys().collect::<Vec<_>>()});
        site.document(&format!("{}tags/list", prefix(name)), JSON, encode_line(&list))?;
        // Clients look for signatures and attestations beside every image.
        site.misses(&format!("{}manifests/sha256-", prefix(name)), Headers::default(), &[""])?;
        site.misses(&format!("{}referrers/", prefix(name)), Headers::default(), &[""])?;
    }

    let hosts: BTreeMap<_, _> = pins.tags.keys().map(|name| (&name.host, name)).collect();
    let mut words = String::new();
    for (host, name) in hosts {
        let prefix = host_prefix(name);
        // At its own address, this is `/v2/`, which clients ask first.
        site.document(&prefix, JSON, "{}")?.headers = header("docker-distribution-api-version", "registry/2.0")?;
        site.origin(&name.registry().map_err(Error::bad_input)?, &prefix)?;
        let upstreams = pins.upstreams.get(host).into_iter().flatten();
        // A mirror's address is no image's own, and it may serve several hosts.
        for url in upstreams.filter(|url| url.host() == host || url.host().ends_with(&format!(".{host}"))) {
            site.origin(url, &prefix)?;
        }
        words.push_str(&format!(" {} {}", quote(host), quote(&name.label())));
    }
    site.setup(format!("{}\nsealift_oci{words}\nunset -f sealift_oci\n", include_str!("setup.sh")));
    Ok(())
}
