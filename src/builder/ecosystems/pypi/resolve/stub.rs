//! Wheels that hold only metadata. They tell uv about packages that it may not build or choose.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::path::{Path, PathBuf};

use zip::write::SimpleFileOptions;

use crate::builder::ecosystems::pypi::pep::{self, Name, Requirement, Version};
use crate::builder::ecosystems::pypi::target::Target;
use crate::console::{IoContext, Result};

#[derive(Clone)]
pub struct Stub {
    pub name: Name,
    pub version: Version,
    pub extras: Vec<Name>,
    /// `Requires-Dist` lines.
    pub requires: Vec<String>,
}

impl Stub {
    fn requirements(&self) -> impl Iterator<Item = (&String, Requirement)> {
        self.requires.iter().filter_map(|line| Some((line, Requirement::read(line).ok()?)))
    }

    pub fn write(&self, folder: &Path) -> Result<PathBuf> {
        let stem = format!("{}-{}", self.name.as_str().replace('-', "_"), self.version);
        let mut metadata = format!("Metadata-Version: 2.1\nName: {}\nVersion: {}\n", self.name, self.version);
        // uv would fetch, and might build, a dependency with a URL.
        for (line, _) in self.requirements().filter(|(_, requirement)| requirement.url.is_none()) {
            metadata.extend(["Requires-Dist: ", &line.replace(['\n', '\r'], " "), "\n"]);
        }
        let path = folder.join(format!("{stem}-py3-none-any.whl"));
        let write = || {
            let mut zip = zip::ZipWriter::new(std::fs::File::create(&path)?);
            let stored = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
            zip.start_file(format!("{stem}.dist-info/METADATA"), stored)?;
            zip.write_all(metadata.as_bytes())?;
            zip.finish().map_err(std::io::Error::from)
        };
        write().cannot("write", &path)?;
        Ok(path)
    }
}

/// What the stubs need on a target that is not among them, each with the package that needs it.
pub fn gaps(stubs: &[Stub], provided: &[Name], target: Target) -> Vec<(Name, Requirement)> {
    let by_name: HashMap<_, _> = stubs.iter().map(|stub| (&stub.name, stub)).collect();
    let mut pending: Vec<_> = stubs.iter().map(|stub| (stub, stub.extras.clone())).collect();
    let (mut seen, mut gaps) = (HashSet::new(), Vec::new());
    while let Some((stub, extras)) = pending.pop() {
        if !seen.insert((&stub.name, &stub.version, extras.clone())) {
            continue;
        }
        let requires: Vec<_> = stub.requirements().map(|(_, requirement)| requirement).collect();
        for wanted in pep::wanted(&requires, Some(&stub.name), extras, |marker, extras| target.meets(marker, extras)) {
            match by_name.get(&wanted.name) {
                Some(next) => pending.push((next, wanted.extras.clone())),
                None if provided.contains(&wanted.name) => {}
                None => gaps.push((stub.name.clone(), wanted.clone())),
            }
        }
    }
    gaps
}
