//! The little that is read from POMs, settings and plugin descriptors.

use std::io::{BufReader, Read, Seek};

use roxmltree::{Document, Node, ParsingOptions};

use crate::builder::license;

const DOCUMENT_BYTES: u64 = 16 << 20;

pub fn parse(text: &str) -> Result<Document<'_>, roxmltree::Error> {
    // The parser expands an entity as often as it is used, so a small file could fill any memory.
    let allow_dtd = !text.contains("<!ENTITY");
    Document::parse_with_options(text, ParsingOptions { allow_dtd, ..ParsingOptions::default() })
}

/// The elements at a path of names, in any namespace.
pub fn all<'a, 'input>(node: Node<'a, 'input>, path: &str) -> Vec<Node<'a, 'input>> {
    path.split('/').fold(vec![node], |nodes, name| {
        nodes.iter().flat_map(Node::children).filter(|child| child.tag_name().name() == name).collect()
    })
}

pub fn text<'a>(node: Node<'a, '_>, path: &str) -> Option<&'a str> {
    all(node, path).first()?.text().map(str::trim)
}

/// Old POMs are often Latin-1, and what is wanted from them is nearly always ASCII.
pub fn read(reader: impl Read) -> Option<String> {
    let mut bytes = Vec::new();
    reader.take(DOCUMENT_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}

pub fn read_in_jar(jar: impl Read + Seek, name: &str) -> Option<String> {
    read(zip::ZipArchive::new(BufReader::new(jar)).ok()?.by_name(name).ok()?)
}

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[derive(Default)]
pub struct Pom {
    pub group: Option<String>,
    pub license: Option<String>,
    pub is_plugin: bool,
}

impl Pom {
    /// One that cannot be read says nothing. It is still served, for the client to judge.
    pub fn read(reader: impl Read) -> Option<Self> {
        let content = read(reader)?;
        let document = parse(&content).ok()?;
        let project = document.root_element();
        let licenses = all(project, "licenses/license").into_iter().filter_map(|license| text(license, "name"));
        Some(Self {
            group: text(project, "groupId").or_else(|| text(project, "parent/groupId")).map(Into::into),
            license: license::named(&Vec::from_iter(licenses).join(" OR ")),
            is_plugin: text(project, "packaging") == Some("maven-plugin"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Pom;

    #[test]
    fn a_pom_may_have_a_doctype_but_no_entities_or_endless_licence() {
        let license = |head: &str, name: &str| {
            let text = format!("{head}<project><licenses><license><name>{name}</name></license></licenses></project>");
            Pom::read(text.as_bytes())?.license
        };
        assert_eq!(license("<!DOCTYPE project>", "MIT").as_deref(), Some("MIT"));
        assert_eq!(license("<!DOCTYPE project [<!ENTITY a 'MIT'>]>", "&a;"), None);
        assert_eq!(license("", &"MIT".repeat(1000)), None);
    }
}
