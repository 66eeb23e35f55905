//! gradle.lockfile, which names versions and no files. Those follow from each version's POM and `.module`.

use std::collections::{BTreeMap, BTreeSet};

use roxmltree::Node;

use super::gradle::Locked;
use super::layout::Coordinates;
use crate::builder::project::InputFile;
use crate::builder::toolkit::xml;
use crate::console::Result;

/// A POM with this has a `.module` beside it, which Gradle reads instead.
const HAS_MODULE: &str = "published-with-gradle-metadata";
const MOST_PARENTS: usize = 32;
const REWRITE: &str = "have Gradle write it again, with `gradle dependencies --write-locks`";

pub fn is_name(name: &str) -> bool {
    name.ends_with("gradle.lockfile")
}

pub fn is_one(text: &str) -> bool {
    text.starts_with("# This is a Gradle generated file for dependency locking")
}

fn pom_of(group: &str, artifact: &str, version: &str) -> Option<Coordinates> {
    Some(Coordinates::new(group, artifact, version, "pom")?.with_extension("pom"))
}

/// Gives each version's POM.
pub fn read(file: &InputFile) -> Result<Vec<Locked>> {
    let (text, mut poms) = (file.read()?, Vec::new());
    // Gradle writes a heading even where there is nothing to lock.
    if text.trim().is_empty() {
        return Err(file.error(None, "it is empty").hint(REWRITE));
    }
    for (number, line) in (1..).zip(text.lines()) {
        let module = line.split('=').next().unwrap_or_default().trim();
        if module.is_empty() || module.starts_with('#') || module == "empty" {
            continue;
        }
        let id = if let [group, name, version] = module.split(':').collect::<Vec<_>>()[..] {
            pom_of(group, name, version)
        } else {
            None
        };
        let id = id
            .ok_or_else(|| file.error(Some(number), "the line does not start with GROUP:NAME:VERSION").hint(REWRITE))?;
        poms.push(Locked { id, checksum: None, place: file.place(Some(number)) });
    }
    Ok(poms)
}

/// What a POM says, before its properties are filled in.
#[derive(Default)]
pub struct Pom {
    pub parent: Option<Coordinates>,
    has_module: bool,
    packaging: String,
    properties: BTreeMap<String, String>,
    /// Each BOM's group, name and version.
    imports: Vec<[String; 3]>,
    /// Each group, name, classifier and type that a dependency with a classifier asks for.
    classified: Vec<[String; 4]>,
}

impl Pom {
    pub fn read(bytes: &[u8]) -> Option<Self> {
        // Old POMs have HTML's entities in people's names, which Gradle forgives.
        let text = String::from_utf8_lossy(bytes).replace('&', " ");
        let document = xml::parse(text.trim_start_matches('\u{feff}').trim_start()).ok()?;
        let project = document.root_element();
        let field = |node: Node<'_, '_>, name| xml::text(node, name).unwrap_or_default().to_owned();
        let [group, name, version] =
            ["parent/groupId", "parent/artifactId", "parent/version"].map(|path| field(project, path));
        let own = xml::all(project, "properties").into_iter().flat_map(|node| node.children()).filter(Node::is_element);
        let own =
            own.map(|node| (node.tag_name().name().to_owned(), node.text().unwrap_or_default().trim().to_owned()));
        let managed = xml::all(project, "dependencyManagement/dependencies/dependency").into_iter();
        let imports = managed.filter(|node| field(*node, "scope") == "import");
        let is_classified =
            |node: &Node<'_, '_>| !field(*node, "classifier").is_empty() && field(*node, "scope") != "test";
        let classified = xml::all(project, "dependencies/dependency").into_iter().filter(is_classified);
        Some(Self {
            parent: pom_of(&group, &name, &version),
            has_module: text.contains(HAS_MODULE),
            packaging: field(project, "packaging"),
            properties: own.collect(),
            imports: imports.map(|node| ["groupId", "artifactId", "version"].map(|key| field(node, key))).collect(),
            classified: classified
                .map(|node| ["groupId", "artifactId", "classifier", "type"].map(|key| field(node, key)))
                .collect(),
        })
    }
}

/// A POM, and after it its parents.
pub struct Lineage<'a> {
    id: &'a Coordinates,
    poms: Vec<&'a Pom>,
}

impl<'a> Lineage<'a> {
    pub fn of(id: &'a Coordinates, known: &'a BTreeMap<Coordinates, Pom>) -> Self {
        let poms = std::iter::successors(known.get(id), |pom| known.get(pom.parent.as_ref()?));
        Self { id, poms: poms.take(MOST_PARENTS).collect() }
    }

    /// `None` if a property is not known.
    fn fill(&self, text: &str) -> Option<String> {
        let mut text = text.to_owned();
        for _ in 0..MOST_PARENTS {
            let Some((before, rest)) = text.split_once("${") else { return Some(text) };
            let (name, after) = rest.split_once('}')?;
            let parent = self.poms.first()?.parent.as_ref();
            let value = match name.trim_start_matches("project.").trim_start_matches("pom.") {
                "version" => &self.id.version,
                "groupId" => &self.id.group,
                "artifactId" => &self.id.artifact,
                "parent.version" => &parent?.version,
                "parent.groupId" => &parent?.group,
                _ => self.poms.iter().find_map(|pom| pom.properties.get(name)).filter(|value| value.len() < 1000)?,
            };
            text = format!("{before}{value}{after}");
        }
        None
    }

    /// The BOMs that it or a parent imports, with its own values for their properties.
    pub fn imports(&self) -> impl Iterator<Item = Coordinates> {
        let all = self.poms.iter().flat_map(|pom| &pom.imports);
        all.filter_map(|[group, name, version]| pom_of(&self.fill(group)?, &self.fill(name)?, &self.fill(version)?))
    }

    pub fn module(&self) -> Option<Coordinates> {
        self.poms.first().filter(|pom| pom.has_module).map(|_| self.id.with_extension("module"))
    }

    /// The files that Gradle may take for it where it has no `.module`, the likeliest first, and whether it needs one.
    pub fn own_files(&self) -> (Vec<Coordinates>, bool) {
        let packaging = self.poms.first().and_then(|pom| self.fill(&pom.packaging)).unwrap_or_default();
        let is_jar =
            ["", "jar", "pom", "bundle", "ejb", "maven-plugin", "eclipse-plugin"].contains(&packaging.as_str());
        let other = (!is_jar && packaging.bytes().all(|b| b.is_ascii_alphanumeric())).then_some(packaging.as_str());
        (
            other.into_iter().chain(["jar"]).map(|extension| self.id.with_extension(extension)).collect(),
            packaging != "pom",
        )
    }

    /// The files with a classifier that it wants of locked versions.
    pub fn classified(&self, locked: &BTreeSet<&Coordinates>) -> Vec<Coordinates> {
        let mut files = Vec::new();
        for fields in self.poms.iter().flat_map(|pom| &pom.classified) {
            let [Some(group), Some(name), Some(classifier), Some(kind)] = fields.each_ref().map(|text| self.fill(text))
            else {
                continue;
            };
            let extension = if ["", "test-jar"].contains(&kind.as_str()) { "jar" } else { &kind };
            let versions = locked.iter().filter(|id| id.group == group && id.artifact == name).map(|id| &id.version);
            files.extend(versions.filter_map(|version| {
                Coordinates::new(&group, &name, version, &format!("{name}-{version}-{classifier}.{extension}"))
            }));
        }
        files
    }
}
