//! A package.json without a lock, reduced to what npm needs in order to solve it.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::settings::Settings;
use super::workspace::Workspace;
use crate::builder::model::Place;
use crate::builder::project::{InputFile, Secrets, workspace};
use crate::console::Result;
use crate::format::{Digest, encode_line};

pub const TABLES: [&str; 4] = ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies"];
const MOST_FOLDERS: usize = 10_000;

pub struct Unlocked {
    pub place: Place,
    /// The top's first. The others are its workspaces, and the folders that it depends on.
    pub manifests: Vec<Value>,
    pub settings: Settings,
    pub warnings: Vec<String>,
}

fn read_json(file: &InputFile) -> Result<Value> {
    let fields = serde_json::from_str::<Map<_, _>>(&file.read()?);
    fields.map(Value::Object).map_err(|cause| file.error(Some(cause.line()), "it is not a JSON object"))
}

fn members(top: &InputFile, manifest: &Value, pnpm: &Workspace) -> Vec<InputFile> {
    let own = manifest["workspaces"].as_array().or(manifest["workspaces"]["packages"].as_array());
    let globs =
        own.into_iter().flatten().filter_map(Value::as_str).chain(pnpm.packages.iter().flatten().map(String::as_str));
    let (excluded, included): (Vec<_>, Vec<_>) = globs.map(String::from).partition(|glob| glob.starts_with('!'));
    workspace::members(top, &included, &Vec::from_iter(excluded.iter().map(|glob| glob[1..].to_owned())))
}

pub fn covered_by(input: &InputFile) -> Vec<InputFile> {
    let top = input.sibling("package.json");
    let (manifest, pnpm) = (read_json(&top).unwrap_or_default(), Workspace::of_pnpm(&top).map(|(own, _)| own));
    let denos =
        ["deno.json", "deno.jsonc"].map(|name| input.sibling(name)).into_iter().filter(|_| input.name() == "deno.lock");
    members(&top, &manifest, &pnpm.unwrap_or_default()).into_iter().chain(denos).chain([top]).collect()
}

pub fn has_dependencies(file: &InputFile) -> bool {
    let asks =
        |manifest: Value| TABLES.iter().any(|key| manifest[key].as_object().is_some_and(|table| !table.is_empty()));
    read_json(file).map_or(true, asks) || covered_by(file).len() > 1
}

impl Unlocked {
    pub fn read(top: &InputFile, secrets: &Secrets) -> Result<Self> {
        let (own, (pnpm, _), place) = (read_json(top)?, Workspace::of_pnpm(top)?, top.place(None));
        let mut project = Self {
            place: place.clone(),
            manifests: Vec::new(),
            settings: Settings::beside(top, secrets)?,
            warnings: Vec::new(),
        };
        let mut files: Vec<_> = [top.clone()].into_iter().chain(members(top, &own, &pnpm)).collect();
        let (member_count, mut seen, mut at) = (files.len(), BTreeSet::new(), 0);
        while let Some(file) = files.get(at).cloned() {
            at += 1;
            if at > MOST_FOLDERS {
                return Err(top.error(None, format!("it leads to over {MOST_FOLDERS} other folders")));
            }
            if seen.insert(file.path.canonicalize().unwrap_or(file.path.clone())) {
                files.extend(project.add(&file, at <= member_count, &pnpm)?);
            }
        }
        project.manifests[0]["overrides"] =
            own.get("overrides").filter(|it| it.is_object()).cloned().unwrap_or(json!({}));
        if !own["resolutions"].is_null() || !own["pnpm"]["overrides"].is_null() {
            project.warnings.push(format!(
                "{place} is solved by npm, which does not read the overrides of yarn or pnpm; list their lock instead, if agents use them"
            ));
        }
        Ok(project)
    }

    /// Gives the further folders that it depends on.
    fn add(&mut self, file: &InputFile, is_member: bool, pnpm: &Workspace) -> Result<Vec<InputFile>> {
        let (own, mut folders) = (read_json(file)?, Vec::new());
        // Members are found by name, and other folders by path.
        let name = own["name"]
            .as_str()
            .filter(|_| is_member)
            .map_or(format!("sealift-folder-{}", self.manifests.len()), Into::into);
        let mut manifest = json!({ "name": name, "version": own["version"].as_str().unwrap_or("0.0.0") });
        manifest["peerDependenciesMeta"] = own.get("peerDependenciesMeta").cloned().unwrap_or(json!({}));
        for key in TABLES.iter().filter(|key| is_member || **key != "devDependencies") {
            for (name, wanted) in own[key].as_object().into_iter().flatten() {
                let wanted =
                    wanted.as_str().ok_or_else(|| file.error(None, format!("the range of {name} is not a string")))?;
                let path = ["file:", "link:", "portal:"].iter().find_map(|start| wanted.strip_prefix(start));
                if let Some(path) = path.or(Some(wanted).filter(|path| path.starts_with(['.', '/']))) {
                    let other = file.sibling(Path::new(path).join("package.json"));
                    if other.path.is_file() {
                        folders.push(other);
                    } else {
                        self.warnings.push(format!(
                            "what {path} needs is not carried for {}, since it is no folder with a package.json",
                            file.place(None)
                        ));
                    }
                } else if let Some(catalog) = wanted.strip_prefix("catalog:") {
                    let ranges = pnpm
                        .catalogs
                        .get(if catalog.is_empty() { "default" } else { catalog })
                        .unwrap_or(&pnpm.catalog);
                    let range = ranges
                        .get(name)
                        .ok_or_else(|| file.error(None, format!("no catalog in pnpm-workspace.yaml has {name}")))?;
                    manifest[key][name] = range.as_str().map_or_else(|| range.to_string(), Into::into).into();
                } else if !wanted.starts_with("workspace:") {
                    manifest[key][name] = wanted.into();
                }
            }
        }
        self.manifests.push(manifest);
        Ok(folders)
    }

    pub fn digest(&self) -> Digest {
        Digest::of(&encode_line(&self.manifests))
    }
}
