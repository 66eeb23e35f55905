//! The pull half of a registry for each host, under `oci/HOST/`, and the settings that point clients at it.

use std::collections::BTreeMap;

use serde_json::json;

use super::reference::Name;
use super::{Part, Pins};
use crate::builder::model::Fetched;
use crate::builder::routes::{BINARY, JSON, RouteTable};
use crate::builder::toolkit::shell::quote;
use crate::console::{Error, Result};
use crate::format::{Headers, encode_line};

fn host_prefix(name: &Name) -> String {
    format!("oci/{}/", name.label())
}

fn prefix(name: &Name) -> String {
    format!("{}{}/", host_prefix(name), name.repository)
}

fn header(name: &str, value: impl ToString) -> Result<Headers> {
    Ok(BTreeMap::from([(name.to_owned(), value.to_string())]).try_into()?)
}

pub fn render(pins: &Pins, parts: &[Fetched<'_, Part>], table: &mut RouteTable<'_>) -> Result<()> {
    let all_tags = pins.all_tags();
    for part in parts {
        let (Part { image, manifest, license }, digest) = (part.facts, part.artifact.checksum);
        let tags = all_tags.get(image).filter(|_| manifest.is_some()).into_iter().flatten();
        let tags = tags.filter(|(_, tagged)| **tagged == digest).map(|(tag, _)| tag.clone());
        let (folder, media_type) = manifest.as_ref().map_or(("blobs", BINARY), |kind| ("manifests", kind.as_str()));
        for reference in tags.chain([digest.to_string()]) {
            let route = table.artifact(
                &format!("{}{folder}/{reference}", prefix(image)),
                media_type,
                part,
                license.as_deref(),
            )?;
            route.headers = header("docker-content-digest", digest)?;
        }
    }
    for (name, tags) in &all_tags {
        let list = json!({"name": name.repository, "tags": tags.keys().collect::<Vec<_>>()});
        table.document(&format!("{}tags/list", prefix(name)), JSON, encode_line(&list))?;
        // Clients look for signatures and attestations beside every image.
        table.misses(&format!("{}manifests/sha256-", prefix(name)), Headers::default(), &[""])?;
        table.misses(&format!("{}referrers/", prefix(name)), Headers::default(), &[""])?;
    }

    let hosts: BTreeMap<_, _> = all_tags.keys().map(|name| (&name.host, name)).collect();
    let mut words = String::new();
    for (host, name) in hosts {
        let prefix = host_prefix(name);
        // At its own address, this is `/v2/`, which clients ask first.
        table.document(&prefix, JSON, "{}")?.headers = header("docker-distribution-api-version", "registry/2.0")?;
        table.origin(&name.registry().map_err(Error::bad_input)?, &prefix)?;
        let upstreams = pins.upstreams.get(host).into_iter().flatten();
        // A mirror's address is no image's own, and it may serve several hosts.
        for url in upstreams.filter(|url| url.host() == host || url.host().ends_with(&format!(".{host}"))) {
            table.origin(url, &prefix)?;
        }
        words.push_str(&format!(" {} {}", quote(host), quote(&name.label())));
    }
    table.setup_by_calling(include_str!("setup.sh"), "sealift_oci", &words);
    Ok(())
}
