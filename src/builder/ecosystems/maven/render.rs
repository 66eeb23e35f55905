//! One Maven repository: the files, a SHA-1 beside each, and the lists of versions and plugins.

use std::collections::{BTreeMap, BTreeSet};

use sha1::{Digest, Sha1};

use super::layout::{Coordinates, compare_versions};
use super::pom::{self, Pom};
use crate::builder::fetch::Blobs;
use crate::builder::model::{Fetched, PublicUrl};
use crate::builder::routes::{BINARY, RouteTable, TEXT};
use crate::builder::toolkit::xml::{self, escape};
use crate::console::Result;
use crate::format::{BlobRef, Headers, hex};
use crate::parallel;

const XML: &str = "text/xml";

/// What clients try without needing it. Group-level metadata is asked of every group that might have a plugin.
const PROBES: [&str; 9] = [
    ".md5",
    ".sha256",
    ".sha512",
    "-sources.jar",
    "-javadoc.jar",
    "-SNAPSHOT/maven-metadata.xml",
    "org/apache/maven/plugins/maven-metadata.xml",
    "org/codehaus/mojo/maven-metadata.xml",
    ".meta/prefixes.txt",
];

/// One `maven-metadata.xml`. A folder can be both an artifact's and a group's.
#[derive(Default)]
struct Listing<'a> {
    artifact: Option<&'a Coordinates>,
    /// Whether each has more than its description.
    versions: BTreeMap<&'a str, bool>,
    /// Each prefix with its plugin.
    plugins: BTreeSet<(String, &'a str)>,
}

fn element(name: &str, text: &str) -> String {
    format!("<{name}>{}</{name}>", escape(text))
}

impl Listing<'_> {
    fn to_xml(&self) -> String {
        let mut lines = vec![r#"<?xml version="1.0" encoding="UTF-8"?>"#.into(), "<metadata>".into()];
        if let Some(id) = self.artifact {
            // A build fetches the POMs of versions that it then passes over. A range must not choose those.
            let has_content = self.versions.values().any(|has_content| *has_content);
            let usable = self.versions.iter().filter(|(_, own)| **own == has_content);
            let mut versions: Vec<_> = usable.map(|(version, _)| *version).collect();
            versions.sort_by(|a, b| compare_versions(a, b));
            lines.extend([element("groupId", &id.group), element("artifactId", &id.artifact), "<versioning>".into()]);
            lines.extend(versions.last().map(|version| element("latest", version)));
            let release = versions.iter().rfind(|version| !version.ends_with("-SNAPSHOT"));
            lines.extend(release.map(|version| element("release", version)));
            lines.push("<versions>".into());
            lines.extend(versions.iter().map(|version| element("version", version)));
            lines.push("</versions>\n</versioning>".into());
        }
        if !self.plugins.is_empty() {
            lines.push("<plugins>".into());
            lines.extend(self.plugins.iter().map(|(prefix, artifact)| {
                format!("<plugin>{}{}</plugin>", element("prefix", prefix), element("artifactId", artifact))
            }));
            lines.push("</plugins>".into());
        }
        lines.join("\n") + "\n</metadata>\n"
    }
}

/// The short name by which a plugin is called, as in `mvn compiler:compile`.
fn goal_prefix(jar: BlobRef, blobs: Blobs<'_>) -> Option<String> {
    let read = |file| {
        let descriptor = pom::read_in_jar(file, "META-INF/maven/plugin.xml")?;
        xml::text(xml::parse(&descriptor).ok()?.root_element(), "goalPrefix").map(Into::into)
    };
    blobs.noted("goal prefix", jar, || blobs.open(jar).map(read)).ok()?
}

pub fn render(
    repositories: &[PublicUrl],
    files: &[Fetched<'_, Coordinates>],
    table: &mut RouteTable<'_>,
) -> Result<()> {
    let blobs = table.blobs;
    let sums = blobs.sha1_of_each(&Vec::from_iter(files.iter().map(|file| file.blob)))?;
    let poms: Vec<_> = files.iter().filter(|file| *file.facts == file.facts.with_extension("pom")).collect();
    let poms = parallel::map(&poms, |file| {
        Some((file.facts, blobs.noted("pom", file.blob, || Ok(Pom::read(blobs.open(file.blob)?))).ok()??))
    });
    let poms: BTreeMap<_, _> = poms.into_iter().flatten().collect();

    let mut listings: BTreeMap<_, Listing<'_>> = BTreeMap::new();
    for (file, sha1) in files.iter().zip(sums) {
        let id = file.facts;
        let (path, pom) = (format!("maven/{}", id.path()), poms.get(&id.with_extension("pom")));
        let license = pom.and_then(|pom| pom.license.as_deref());
        table.artifact(&path, if id.file.ends_with(".pom") { XML } else { BINARY }, file, license)?;
        table.document(&format!("{path}.sha1"), TEXT, hex(&sha1))?;

        let listing = listings.entry(format!("{}/{}", id.group_folder(), id.artifact)).or_default();
        listing.artifact = Some(id);
        let is_description = [".pom", ".module", ".asc"].iter().any(|end| id.file.ends_with(end));
        *listing.versions.entry(&id.version).or_default() |= !is_description;
        if pom.is_some_and(|pom| pom.is_plugin) && *id == id.with_extension("jar") {
            let plugin = goal_prefix(file.blob, blobs).map(|prefix| (prefix, id.artifact.as_str()));
            listings.entry(id.group_folder()).or_default().plugins.extend(plugin);
        }
    }
    for (folder, listing) in listings {
        let (path, text) = (format!("maven/{folder}/maven-metadata.xml"), listing.to_xml());
        table.document(&format!("{path}.sha1"), TEXT, hex(&Sha1::digest(&text)))?;
        table.document(&path, XML, text)?;
    }
    table.misses("maven/", Headers::default(), &PROBES)?;
    repositories.iter().try_for_each(|repository| table.origin(&repository.below(""), "maven/"))?;
    table.setup(include_str!("setup.sh"));
    Ok(())
}
