//! `sbom`: a release as a CycloneDX 1.6 document, whose bytes depend on the release alone.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::{Value, json};

use super::package::{Name, license, released};
use crate::console::{self, Result, Status};
use crate::format::{BlobRef, Digest, Document, Reference, Release, Route, Snapshot, hex, page};
use crate::store::Store;

/// The schema's limit.
const VERSION_CHARS: usize = 1024;
const PRINT_AT_BYTES: usize = 64 << 10;

#[derive(clap::Args)]
pub struct Args {
    /// CHANNEL for its current release, or CHANNEL.SEQUENCE
    #[arg(value_name = "REF")]
    reference: Reference,
}

/// What the routes of one purl say.
#[derive(Default)]
struct Component {
    /// Each with the first path that serves it.
    files: BTreeMap<BlobRef, String>,
    licenses: BTreeSet<String>,
    released: Option<String>,
}

fn hashes(blob: BlobRef) -> Value {
    json!([{ "alg": "SHA-256", "content": blob.sha256 }])
}

fn property(name: &str, value: impl ToString) -> Value {
    json!({ "name": format!("sealift:{name}"), "value": value.to_string() })
}

impl Component {
    fn add(&mut self, route: &Route) {
        self.files.entry(route.content.blob).or_insert_with(|| route.path.to_string());
        self.licenses.extend(license(route).map(String::from));
        if self.released.is_none() {
            self.released = released(route).map(Into::into);
        }
    }

    fn to_json(&self, purl: &str) -> Value {
        let [_, path, version] = Name::of(purl).decoded();
        let mut component = json!({ "type": "library", "bom-ref": purl, "purl": purl, "name": path });
        if let Some((group, name)) = path.rsplit_once('/') {
            (component["group"], component["name"]) = (group.into(), name.into());
        }
        if (1..=VERSION_CHARS).contains(&version.chars().count()) {
            component["version"] = version.into();
        }
        if !self.licenses.is_empty() {
            // As a name, since nothing says that a declared licence is valid SPDX.
            let declared = |name| json!({ "license": { "name": name, "acknowledgement": "declared" } });
            component["licenses"] = self.licenses.iter().map(declared).collect();
        }
        let mut properties =
            vec![property("size", self.files.keys().fold(0, |sum, blob| blob.size.saturating_add(sum)))];
        properties.extend(self.released.as_ref().map(|time| property("released", time)));
        if let (1, Some((blob, path))) = (self.files.len(), self.files.first_key_value()) {
            component["hashes"] = hashes(*blob);
            properties.push(property("path", path));
        } else {
            let file = |(blob, path): (&BlobRef, _)| json!({ "type": "file", "name": path, "hashes": hashes(*blob) });
            component["components"] = self.files.iter().map(file).collect();
        }
        component["properties"] = properties.into();
        component
    }
}

/// A version 8 UUID (RFC 9562) from the release's digest.
fn serial_number(release: &Release) -> Result<String> {
    // The version is the top four bits of its byte (section 4.2), and the variant the top two (section 4.1).
    const VERSION_BYTE: usize = 6;
    const VERSION_8: u8 = 0x80;
    const VARIANT_BYTE: usize = 8;
    const VARIANT_RFC: u8 = 0x80;

    let mut bytes = *Digest::of(&release.encode()?).as_bytes();
    bytes[VERSION_BYTE] = bytes[VERSION_BYTE] & 0x0f | VERSION_8;
    bytes[VARIANT_BYTE] = bytes[VARIANT_BYTE] & 0x3f | VARIANT_RFC;
    Ok(format!("urn:uuid:{}", [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex(&bytes[group])).join("-")))
}

/// Keys come out in one order, whichever features another crate has turned on in serde_json.
fn line(mut value: Value) -> Result<String> {
    value.sort_all_objects();
    console::to_json(&value)
}

fn head(release: &Release) -> Result<String> {
    let metadata = line(json!({
        "timestamp": release.created,
        "tools": { "components": [{ "type": "application", "name": "sealift" }] },
        "component": {
            "type": "data",
            "name": release.channel,
            "version": release.sequence.to_string(),
            "properties": [property("site", release.site), property("snapshot", release.snapshot.sha256)],
        },
    }))?;
    let serial = serial_number(release)?;
    Ok(format!(
        r#"{{"bomFormat":"CycloneDX","specVersion":"1.6","serialNumber":"{serial}","version":1,"metadata":{metadata},"components":["#
    ))
}

fn each_file(store: &Store, snapshot: &Snapshot, mut visit: impl FnMut(&str, &Route) -> Result<()>) -> Result<()> {
    for (index, listed) in snapshot.pages.iter().enumerate() {
        for route in page::routes(&store.read_blob(listed.blob)?, snapshot, index) {
            let route = route?;
            if let Some(purl) = &route.package {
                visit(purl, &route)?;
            }
        }
    }
    Ok(())
}

pub fn run(args: Args, store: &Store) -> Result<Status> {
    let release = store.kept_release(&args.reference)?.release;
    let snapshot = store.snapshot(release.snapshot)?;

    // Counting first lets each component go out with its last route, and finds damage before anything is printed.
    let mut routes_left = HashMap::<Digest, u32>::new();
    each_file(store, &snapshot, |purl, _| {
        *routes_left.entry(Digest::of(purl.as_bytes())).or_default() += 1;
        Ok(())
    })?;

    let mut open = HashMap::<Digest, Component>::new();
    let (mut text, mut separator) = (head(&release)?, "\n");
    each_file(store, &snapshot, |purl, route| {
        let key = Digest::of(purl.as_bytes());
        let mut component = open.remove(&key).unwrap_or_default();
        component.add(route);
        match routes_left.get_mut(&key) {
            Some(left) if *left > 1 => {
                *left -= 1;
                open.insert(key, component);
            }
            _ => {
                text += separator;
                text += &line(component.to_json(purl))?;
                separator = ",\n";
            }
        }
        if text.len() >= PRINT_AT_BYTES {
            console::print_raw(text.as_bytes())?;
            text.clear();
        }
        Ok(())
    })?;
    console::print_raw(format!("{text}\n]}}\n").as_bytes()).map(|()| Status::Done)
}
