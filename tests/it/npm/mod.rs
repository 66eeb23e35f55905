//! JavaScript, with npm, pnpm, yarn and bun.

mod clients;
mod deno;
mod formats;
mod loose;
mod platforms;
mod projects;
mod services;
mod sources;

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::sync::{Arc, Mutex};

use base64::Engine;
use serde_json::{Value, json};
use sha2::Digest;

use crate::support::{Reply, Seen, Upstream, World, tools_dir};

/// When a package was released, unless its package.json has a `released` of its own.
const LONG_AGO: &str = "2021-02-03T04:05:06.789Z";

/// A tarball whose index.js gives its name and version, and those of its dependencies.
pub fn pack(manifest: &Value, more: &[(&str, &str)]) -> Vec<u8> {
    let needs = manifest["dependencies"].as_object().into_iter().flatten();
    let needs: String = needs.map(|(name, _)| format!(" + ' ' + require('{name}')")).collect();
    let index = format!("const own = require('./package.json'); module.exports = own.name + '@' + own.version{needs}");
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (path, text) in [("package.json", manifest.to_string().as_str()), ("index.js", &index)].iter().chain(more) {
        let mut header = tar::Header::new_ustar();
        header.set_size(text.len() as u64);
        header.set_mode(0o755);
        header.set_entry_type(tar::EntryType::Regular);
        archive.append_data(&mut header, format!("package/{path}"), text.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

pub fn package(name: &str, version: &str) -> Vec<u8> {
    pack(&json!({ "name": name, "version": version }), &[])
}

pub fn integrity(tarball: &[u8]) -> String {
    format!("sha512-{}", base64::engine::general_purpose::STANDARD.encode(sha2::Sha512::digest(tarball)))
}

fn manifest_of(tarball: &[u8]) -> Value {
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(tarball));
    let mut files = archive.entries().unwrap().map(Result::unwrap);
    let mut text = String::new();
    files.find(|file| *file.path_bytes() == *b"package/package.json").unwrap().read_to_string(&mut text).unwrap();
    serde_json::from_str(&text).unwrap()
}

/// Each tarball with its package.json, by its path in the registry.
type Published = BTreeMap<String, (Value, Vec<u8>)>;

pub struct Registry {
    upstream: Upstream,
    /// With its final slash.
    pub url: String,
    published: Arc<Mutex<Published>>,
}

impl Registry {
    pub fn start() -> Self {
        Self::under("/", None)
    }

    /// At a path, and wanting a token if one is given.
    fn under(root: &'static str, token: Option<&'static str>) -> Self {
        let published = Arc::<Mutex<Published>>::default();
        let shared = published.clone();
        let upstream = Upstream::start(move |seen| match token {
            Some(token) if seen.header("authorization") != Some(&format!("Bearer {token}")) => Reply::status(401),
            _ => answer(seen, root, &shared.lock().unwrap()).unwrap_or(Reply::status(404)),
        });
        Self { url: format!("{}{root}", upstream.url), upstream, published }
    }

    /// The real packages. esbuild's programs for other systems are empty stand-ins.
    pub fn real() -> Self {
        let registry = Self::start();
        let files = fs::read_dir(tools_dir().join("npm/packages")).expect("tests/run fetches these");
        let tarballs: Vec<_> = files.map(|file| fs::read(file.unwrap().path()).unwrap()).collect();
        for manifest in tarballs.iter().map(|tarball| manifest_of(tarball)) {
            for (name, version) in manifest["optionalDependencies"].as_object().into_iter().flatten() {
                let (os, cpu) = name.trim_start_matches("@esbuild/").split_once('-').unwrap();
                registry.publish(pack(&json!({ "name": name, "version": version, "os": [os], "cpu": [cpu] }), &[]));
            }
        }
        tarballs.into_iter().for_each(|tarball| drop(registry.publish(tarball)));
        registry
    }

    /// Gives its entry for a package-lock.json.
    pub fn publish(&self, tarball: Vec<u8>) -> Value {
        let manifest = manifest_of(&tarball);
        let [name, version] = ["name", "version"].map(|key| manifest[key].as_str().unwrap());
        let path = format!("{name}/-/{}-{version}.tgz", name.rsplit('/').next().unwrap());
        let entry =
            json!({ "version": version, "resolved": format!("{}{path}", self.url), "integrity": integrity(&tarball) });
        self.published.lock().unwrap().insert(path, (manifest, tarball));
        entry
    }

    pub fn as_upstream(&self) -> String {
        format!("[npm]\nupstream = \"{}\"", self.url)
    }
}

fn answer(seen: &Seen, root: &str, published: &Published) -> Option<Reply> {
    let asked = seen.path().strip_prefix(root)?.to_owned();
    if let Some((_, tarball)) = published.get(&asked) {
        return Some(Reply::ok(tarball.clone()));
    }
    let mut packument = json!({ "name": asked });
    for (path, (manifest, tarball)) in published.iter().filter(|(_, (manifest, _))| manifest["name"] == asked) {
        let version = manifest["version"].as_str()?;
        let url = format!("http://{}{root}{path}", seen.header("host")?);
        packument["versions"][version] = manifest.clone();
        packument["versions"][version]["dist"] = json!({ "tarball": url, "integrity": integrity(tarball) });
        packument["versions"][version]["hasInstallScript"] = manifest["scripts"]["postinstall"].is_string().into();
        packument["time"][version] = manifest["released"].as_str().unwrap_or(LONG_AGO).into();
        packument["dist-tags"][if version.contains('-') { "next" } else { "latest" }] = version.into();
    }
    packument.get("versions")?;
    Some(Reply::ok(packument.to_string()).header("Content-Type", "application/json"))
}

/// Writes a project and its lock, version 3. `packages` are by their folders in node_modules.
fn project(world: &World, folder: &str, dependencies: Value, packages: Value) {
    let manifest = json!({ "name": "app", "dependencies": dependencies });
    let mut lock = json!({ "name": "app", "lockfileVersion": 3, "packages": { "": manifest } });
    for (path, entry) in packages.as_object().unwrap() {
        lock["packages"][format!("node_modules/{path}")] = entry.clone();
    }
    world.write(format!("{folder}/package.json"), manifest.to_string());
    world.write(format!("{folder}/package-lock.json"), format!("{lock:#}\n"));
}

/// The purls in sealift.lock.
fn pinned(world: &World) -> Vec<String> {
    let lock = world.read("sealift.lock");
    let lines = lock.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter_map(|line| Some(line["purl"].as_str()?.trim_start_matches("pkg:npm/").to_owned())).collect()
}

/// The original URLs that the depot's one snapshot knows, each with its prefix.
fn origins(world: &World) -> BTreeMap<String, String> {
    let blobs = walkdir::WalkDir::new(world.path("depot/blobs")).into_iter().flatten();
    let mut documents = blobs.filter_map(|blob| serde_json::from_slice::<Value>(&fs::read(blob.path()).ok()?).ok());
    let origins = documents.find_map(|document| document["origins"].as_array().cloned()).unwrap();
    origins.iter().map(|origin| ["url", "prefix"].map(|key| origin[key].as_str().unwrap().to_owned()).into()).collect()
}
