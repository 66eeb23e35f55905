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

/// What the stubs ask for on some machine of a target, each with the package that asks and its extras. `asked` gives
/// some of them further extras.
pub fn requirements<'a>(
    stubs: &'a [Stub],
    asked: &[&Requirement],
    target: Target,
) -> Vec<(&'a Name, Requirement, Vec<Name>)> {
    let by_name: HashMap<_, _> = stubs.iter().map(|stub| (&stub.name, stub)).collect();
    let mut pending: Vec<_> = stubs.iter().map(|stub| (stub, stub.extras.clone())).collect();
    pending.extend(asked.iter().filter_map(|one| Some((*by_name.get(&one.name)?, one.extras.clone()))));
    let (mut seen, mut all) = (HashSet::new(), Vec::new());
    while let Some((stub, extras)) = pending.pop() {
        if !seen.insert((&stub.name, &stub.version, extras.clone())) {
            continue;
        }
        let requires: Vec<_> = stub.requirements().map(|(_, requirement)| requirement).collect();
        let holds = |marker, extras: &[Name]| target.may_meet(marker, extras);
        for wanted in pep::wanted(&requires, Some(&stub.name), extras.clone(), holds) {
            pending.extend(by_name.get(&wanted.name).map(|next| (*next, wanted.extras.clone())));
            all.push((&stub.name, wanted.clone(), extras.clone()));
        }
    }
    all
}

/// Those that are not among the stubs.
pub fn gaps(stubs: &[Stub], provided: &[Name], target: Target) -> Vec<(Name, Requirement)> {
    let names: HashSet<_> = stubs.iter().map(|stub| &stub.name).chain(provided).collect();
    let open = requirements(stubs, &[], target).into_iter().filter(|(_, wanted, _)| !names.contains(&wanted.name));
    open.map(|(needer, wanted, _)| (needer.clone(), wanted)).collect()
}
