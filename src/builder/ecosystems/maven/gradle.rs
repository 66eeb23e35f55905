//! Gradle's verification-metadata.xml, and its module metadata.

use roxmltree::Node;
use serde::Deserialize;

use super::layout::Coordinates;
use crate::builder::model::{Checksum, Place};
use crate::builder::project::{InputFile, Lines};
use crate::builder::toolkit::xml;
use crate::console::Result;

#[derive(Clone)]
pub struct Locked {
    /// Its file has Gradle's name for it, which is not always the repository's.
    pub id: Coordinates,
    /// `None` if there is only an MD5 or a signing key.
    pub checksum: Option<Checksum>,
    pub place: Place,
}

pub struct Metadata {
    pub files: Vec<Locked>,
    /// Where it asks Gradle to check signatures.
    pub signatures: Option<Place>,
}

pub fn read(file: &InputFile) -> Result<Metadata> {
    let text = file.read()?;
    let hint = "have Gradle write it again, with `gradle --write-verification-metadata sha256 build`";
    let body = text.trim_start();
    let lines = Lines::of(&text);
    let skipped = text.len() - body.len();
    let document = xml::parse(body).map_err(|cause| {
        file.error(Some(lines.at(skipped) - 1 + cause.pos().row as usize), format!("it is not XML: {cause}")).hint(hint)
    })?;
    let line = |node: Node<'_, '_>| Some(lines.at(skipped + node.range().start));
    let root = document.root_element();
    if root.tag_name().name() != "verification-metadata" {
        return Err(file.error(line(root), "it is not Gradle's verification metadata").hint(hint));
    }
    let mut files = Vec::new();
    for component in xml::all(root, "components/component") {
        let [group, name, version] =
            ["group", "name", "version"].map(|key| component.attribute(key).unwrap_or_default());
        for artifact in xml::all(component, "artifact") {
            let fault = |what: String| file.error(line(artifact), what).hint(hint);
            let file_name = artifact.attribute("name").unwrap_or_default();
            let id = Coordinates::new(group, name, version, file_name).ok_or_else(|| {
                fault(format!("`{group}:{name}:{version}` with `{file_name}` names no file of a Maven repository"))
            })?;
            let stated = ["sha256", "sha512", "sha1"]
                .into_iter()
                .find_map(|algorithm| Some((algorithm, xml::all(artifact, algorithm).first()?.attribute("value")?)));
            let checksum = stated.map(|(algorithm, digits)| {
                Checksum::from_hex(algorithm, digits)
                    .ok_or_else(|| fault(format!("the {algorithm} of {file_name} is malformed")))
            });
            files.push(Locked { id, checksum: checksum.transpose()?, place: file.place(line(artifact)) });
        }
    }
    let signatures = (xml::text(root, "configuration/verify-signatures") == Some("true")).then(|| file.place(None));
    Ok(Metadata { files, signatures })
}

#[derive(Deserialize)]
struct Module {
    #[serde(default)]
    variants: Vec<Variant>,
}

#[derive(Deserialize)]
struct Variant {
    #[serde(default)]
    files: Vec<VariantFile>,
    #[serde(default)]
    attributes: Attributes,
}

#[derive(Default, Deserialize)]
struct Attributes {
    #[serde(rename = "org.gradle.category")]
    category: Option<String>,
}

#[derive(Deserialize)]
struct VariantFile {
    name: String,
    url: String,
}

/// Where a `.module` file says that Gradle's name for a file leads.
pub fn true_place(id: &Coordinates, module: &[u8]) -> Option<Coordinates> {
    let Module { variants } = serde_json::from_slice(module).ok()?;
    let listed = variants.into_iter().flat_map(|variant| variant.files).find(|file| file.name == id.file)?;
    place_of(id, &listed)
}

/// The files of a `.module`, without sources and documentation.
pub fn files_of(id: &Coordinates, module: &[u8]) -> Option<Vec<Coordinates>> {
    let Module { variants } = serde_json::from_slice(module).ok()?;
    let wanted = variants.iter().filter(|variant| variant.attributes.category.as_deref() != Some("documentation"));
    Some(wanted.flat_map(|variant| &variant.files).filter_map(|file| place_of(id, file)).collect())
}

fn place_of(id: &Coordinates, listed: &VariantFile) -> Option<Coordinates> {
    let path = id.path();
    let mut parts: Vec<_> = path.rsplit_once('/')?.0.split('/').collect();
    for part in listed.url.split('/').filter(|part| *part != ".") {
        if part == ".." {
            parts.pop()?;
        } else {
            parts.push(part);
        }
    }
    Coordinates::from_path(&parts)
}
