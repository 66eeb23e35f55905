//! `sbom`: a release as a CycloneDX 1.6 document, whose bytes depend on the release alone.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::{Value, json};

use super::package::{Name, askers, license, origin, released, spdx};
use super::pages::each_route;
use crate::console::{self, Result, Status};
use crate::format::{BlobRef, Digest, Document, Reference, Release, Route, Snapshot, hex};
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
    /// Each with the first path that serves it, and where it came from.
    files: BTreeMap<BlobRef, (String, BTreeSet<String>)>,
    licenses: BTreeSet<String>,
    spdx: BTreeSet<String>,
    /// Whether some file declares a licence that is none of those.
    has_other_license: bool,
    askers: BTreeSet<String>,
    released: Option<String>,
}

/// Gives the properties that go with it.
fn describe_file(component: &mut Value, blob: BlobRef, origins: &BTreeSet<String>) -> Vec<Value> {
    component["hashes"] = json!([{ "alg": "SHA-256", "content": blob.sha256 }]);
    // A URL with a variable's placeholder is no valid one.
    let is_url =
        |text: &&String| text.starts_with("http") && text.contains("://") && !text.contains(['{', '[', '|', '^', ' ']);
    let urls = Vec::from_iter(origins.iter().filter(is_url).map(|url| json!({ "type": "distribution", "url": url })));
    if !urls.is_empty() {
        component["externalReferences"] = urls.into();
    }
    origins.iter().map(|origin| property("from", origin)).collect()
}

fn property(name: &str, value: impl ToString) -> Value {
    json!({ "name": format!("sealift:{name}"), "value": value.to_string() })
}

impl Component {
    fn add(&mut self, route: &Route) {
        let (_, origins) =
            self.files.entry(route.content.blob).or_insert_with(|| (route.path.to_string(), BTreeSet::new()));
        origins.extend(origin(route).map(String::from));
        self.askers.extend(askers(route).map(String::from));
        self.spdx.extend(spdx(route).map(String::from));
        self.has_other_license |= license(route).is_some() && spdx(route).is_none();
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
        let is_told = !self.spdx.is_empty() && !self.has_other_license;
        if is_told {
            let part = |one: &String| if self.spdx.len() > 1 { format!("({one})") } else { one.clone() };
            let expression = Vec::from_iter(self.spdx.iter().map(part)).join(" AND ");
            component["licenses"] = json!([{ "expression": expression, "acknowledgement": "declared" }]);
        } else if !self.licenses.is_empty() {
            let declared = |name| json!({ "license": { "name": name, "acknowledgement": "declared" } });
            component["licenses"] = self.licenses.iter().map(declared).collect();
        }
        let mut properties =
            vec![property("size", self.files.keys().fold(0, |sum, blob| blob.size.saturating_add(sum)))];
        properties.extend(self.released.as_ref().map(|time| property("released", time)));
        properties.extend(self.askers.iter().map(|asker| property("asked-by", asker)));
        let is_reworded = |name: &&String| is_told && !self.spdx.contains(*name);
        properties.extend(self.licenses.iter().filter(is_reworded).map(|name| property("declared-license", name)));
        if let (1, Some((blob, (path, origins)))) = (self.files.len(), self.files.first_key_value()) {
            properties.push(property("path", path));
            properties.extend(describe_file(&mut component, *blob, origins));
        } else {
            let file = |(blob, (path, origins)): (&BlobRef, &(String, _))| {
                let mut file = json!({ "type": "file", "name": path });
                file["properties"] = describe_file(&mut file, *blob, origins).into();
                file
            };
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
    each_route(store, snapshot, "", |route| route.package.as_ref().map_or(Ok(()), |purl| visit(purl, route)))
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
