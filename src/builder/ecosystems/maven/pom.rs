//! The little that is read from POMs, and from the XML inside jars.

use std::fs::File;
use std::io::Read;

use crate::builder::toolkit::archive::{Archive, MEMBER_BYTES};
use crate::builder::toolkit::{license, xml};

/// Old POMs are often Latin-1, and what is wanted from them is nearly always ASCII.
fn read_text(reader: impl Read) -> Option<String> {
    let mut bytes = Vec::new();
    reader.take(MEMBER_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}

pub fn read_in_jar(jar: File, name: &str) -> Option<String> {
    let bytes = Archive::zip(jar, MEMBER_BYTES).ok()?.find(|path| path == name).ok()??;
    Some(String::from_utf8_lossy(&bytes).into())
}

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Pom {
    pub group: Option<String>,
    pub license: Option<String>,
    pub is_plugin: bool,
}

impl Pom {
    /// One that cannot be read says nothing. It is still served, for the client to judge.
    pub fn read(reader: impl Read) -> Option<Self> {
        let content = read_text(reader)?;
        let document = xml::parse(&content).ok()?;
        let project = document.root_element();
        let licenses =
            xml::all(project, "licenses/license").into_iter().filter_map(|license| xml::text(license, "name"));
        Some(Self {
            group: xml::text(project, "groupId").or_else(|| xml::text(project, "parent/groupId")).map(Into::into),
            license: license::named(&Vec::from_iter(licenses).join(" OR ")),
            is_plugin: xml::text(project, "packaging") == Some("maven-plugin"),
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
