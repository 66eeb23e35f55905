//! What a registry says of a version, derived from its tarball.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::ControlFlow;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::entry::Declared;
use super::lockfile::package_lock;
use super::platform::Limits;
use crate::builder::model::PublicUrl;
use crate::builder::toolkit::archive::{Archive, Compression};
use crate::builder::toolkit::parsing;
use crate::console::{Error, Result};

const GZIP_START: [u8; 2] = [0x1f, 0x8b];
/// How far a tarball is decompressed.
const SCANNED_BYTES: u64 = 8 << 30;
/// The limit on all the files' paths together.
const LISTED_BYTES: usize = 64 << 20;
const INSTALL_SCRIPTS: [&str; 3] = ["preinstall", "install", "postinstall"];
/// Maps from names to strings. Old packages have other things there, which strict clients cannot parse.
const TABLES: [&str; 5] = ["dependencies", "optionalDependencies", "peerDependencies", "engines", "scripts"];
/// The other fields that matter here. One such as `exports` can take megabytes.
const READ: [&str; 14] = [
    "name",
    "version",
    "description",
    "license",
    "licenses",
    "bin",
    "directories",
    "gypfile",
    "bundleDependencies",
    "bundledDependencies",
    "peerDependenciesMeta",
    "os",
    "cpu",
    "libc",
];

pub struct Contents {
    /// Those fields of its package.json.
    manifest: Value,
    /// Without the top folder, whatever that is called.
    files: Vec<String>,
    /// The name, version and address of each package in its own npm-shrinkwrap.json, which npm obeys.
    pub shrinkwrapped: Vec<(String, String, PublicUrl)>,
}

impl Contents {
    pub fn read(tarball: impl Read) -> Result<Self> {
        let (mut manifest, mut files, mut listed) = (None, Vec::new(), 0);
        let mut shrinkwrapped = Vec::new();
        let walked = open(tarball).and_then(|archive| {
            archive.visit(
                |_| true,
                |mut member| {
                    let path = without_top_folder(&member.path);
                    if path == "package.json" {
                        manifest = Some(member.bytes()?);
                    } else if path == "npm-shrinkwrap.json" {
                        let bytes = member.bytes().unwrap_or_default();
                        shrinkwrapped =
                            parsing::JSON.parse(&bytes, || package_lock::addresses(&bytes)).unwrap_or_default();
                    }
                    listed += path.len() + size_of::<String>();
                    if listed <= LISTED_BYTES {
                        files.push(path);
                    }
                    Ok(ControlFlow::Continue(()))
                },
            )
        });
        // Like npm, this forgives what follows the files in a sloppy archive.
        let bytes = manifest.ok_or_else(|| match walked {
            Ok(()) => Error::failed("it holds no package.json"),
            Err(cause) => Error::failed(format!("it is not a tarball: {cause}")),
        })?;
        Ok(Self { files, shrinkwrapped, ..Self::of_manifest(&bytes)? })
    }

    /// From a package.json alone, or a registry's copy of one.
    pub fn of_manifest(bytes: &[u8]) -> Result<Self> {
        let text = encoding_rs::UTF_8.decode_with_bom_removal(bytes).0;
        let malformed = |cause| Error::failed(format!("its package.json is malformed: {cause}"));
        let too_large = |error: Error| error.context("its package.json");
        let needed = || {
            let all: BTreeMap<String, &RawValue> = serde_json::from_str(&text)?;
            serde_json::to_vec(&BTreeMap::from_iter(
                READ.iter().chain(&TABLES).filter_map(|key| all.get_key_value(*key)),
            ))
        };
        let needed = parsing::INDEX.parse(bytes, needed).map_err(too_large)?.map_err(malformed)?;
        let manifest = parsing::JSON.parse(&needed, || serde_json::from_slice(&needed));
        Ok(Self {
            manifest: manifest.map_err(too_large)?.map_err(malformed)?,
            files: Vec::new(),
            shrinkwrapped: Vec::new(),
        })
    }

    /// The name and version, as publishing would have tidied them.
    pub fn id(&self) -> (&str, &str) {
        let field = |key| self.manifest[key].as_str().unwrap_or_default().trim();
        (field("name"), field("version").trim_start_matches(['v', '=']).split('+').next().unwrap_or_default())
    }

    fn has(&self, file: &str) -> bool {
        self.files.iter().any(|path| path == file)
    }

    fn table(&self, key: &str) -> Map<String, Value> {
        let pairs = self.manifest[key].as_object().into_iter().flatten().filter(|(_, value)| value.is_string());
        let mut table: Map<_, _> = pairs.map(|(name, value)| (name.clone(), value.clone())).collect();
        let is_built_by_default = key == "scripts"
            && self.has("binding.gyp")
            && self.manifest["gypfile"] != false
            && !table.contains_key("preinstall");
        if is_built_by_default {
            table.entry("install").or_insert("node-gyp rebuild".into());
        }
        table
    }

    pub fn declared(&self) -> Declared {
        let (scripts, optional) = (self.table("scripts"), self.table("optionalDependencies").into_iter());
        Declared {
            has_install_script: INSTALL_SCRIPTS.iter().any(|script| scripts.contains_key(*script)),
            optional: optional.filter_map(|(name, range)| Some((name, range.as_str()?.into()))).collect(),
            limits: Limits::deserialize(&self.manifest).unwrap_or_default(),
        }
    }

    pub fn license(&self) -> Option<&str> {
        let spellings = [&self.manifest["license"], &self.manifest["licenses"][0]];
        spellings.into_iter().find_map(|license| license.as_str().or(license["type"].as_str()))
    }

    fn programs(&self, name: &str) -> Map<String, Value> {
        let last = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
        match (&self.manifest["bin"], self.manifest["directories"]["bin"].as_str()) {
            (Value::String(path), _) => Map::from_iter([(last(name), path.as_str().into())]),
            (Value::Array(paths), _) => {
                paths.iter().filter_map(|path| Some((last(path.as_str()?), path.clone()))).collect()
            }
            (Value::Null, Some(folder)) => {
                let folder = format!("{}/", folder.trim_start_matches("./").trim_end_matches('/'));
                let inside = self.files.iter().filter(|path| path.starts_with(&folder) && !path.contains("/."));
                inside.map(|path| (last(path), path.as_str().into())).collect()
            }
            _ => self.table("bin"),
        }
    }

    fn bundled(&self) -> Value {
        match self.manifest.get("bundleDependencies").unwrap_or(&self.manifest["bundledDependencies"]) {
            Value::Bool(true) => self.table("dependencies").keys().cloned().collect(),
            Value::Array(names) => names.iter().filter(|name| name.is_string()).cloned().collect(),
            _ => Value::Null,
        }
    }

    /// The version's object in a packument, without `dist`.
    pub fn version_object(&self, name: &str, version: &str) -> Value {
        let declared = self.declared();
        let peers = self.manifest["peerDependenciesMeta"].as_object().into_iter().flatten();
        let optional_peers = peers.filter(|(_, meta)| meta["optional"] == true);
        let mut fields = Map::from_iter(TABLES.map(|key| (key.into(), self.table(key).into())));
        let others = json!({
            "name": name,
            "version": version,
            "description": self.manifest["description"].as_str(),
            "license": self.license(),
            "bin": self.programs(name),
            "bundleDependencies": self.bundled(),
            "peerDependenciesMeta": Value::from_iter(optional_peers.map(|(peer, _)| (peer, json!({ "optional": true })))),
            "hasInstallScript": declared.has_install_script,
            "_hasShrinkwrap": self.has("npm-shrinkwrap.json"),
        });
        for more in [others, json!(declared.limits)] {
            fields.extend(more.as_object().cloned().unwrap_or_default());
        }
        fields.retain(|_, value| ![Value::Null, json!(false), json!([]), json!({})].contains(value));
        fields.into()
    }
}

/// npm takes a tarball with or without gzip, whatever its name.
fn open<'a>(tarball: impl Read + 'a) -> io::Result<Archive<'a>> {
    let mut tarball = BufReader::new(tarball);
    let compression = if tarball.fill_buf()?.starts_with(&GZIP_START) { Compression::Gzip } else { Compression::None };
    Archive::tar(tarball, compression, SCANNED_BYTES)
}

fn without_top_folder(path: &str) -> String {
    Vec::from_iter(path.split(['/', '\\']).skip(1).filter(|part| !matches!(*part, "" | "."))).join("/")
}
