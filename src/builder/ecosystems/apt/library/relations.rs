//! Fields such as `Depends`, from chapter 7 of the Debian Policy Manual.

use std::collections::HashMap;

use deb822_fast::Paragraph;

use crate::builder::ecosystems::apt::version::Version;
use crate::builder::library::{Kind, Need};
use crate::builder::model::VersionOrder;

/// By virtual name: each package that provides it, with its own version and the one that it provides.
#[derive(Default)]
pub struct Providers(HashMap<String, Vec<(String, String, Option<Version>)>>);

/// `NAME:ARCHITECTURE (RANGE)`, of which the last two may be empty.
fn parts(relation: &str) -> (&str, &str, &str) {
    let (name, range) = relation.split_once('(').unwrap_or((relation, ""));
    let (name, architecture) = name.trim().split_once(':').unwrap_or((name.trim(), ""));
    (name, architecture, range.split(')').next().unwrap_or_default().trim())
}

pub fn allows(range: &str, version: Option<&Version>) -> bool {
    let (operator, bound) = range.split_at(range.find(|c| !"<=>".contains(c)).unwrap_or(range.len()));
    let Some(order) = version.zip(Version::read(bound.trim())).map(|(version, bound)| version.compare(&bound)) else {
        return range.is_empty();
    };
    match operator {
        "<<" => order.is_lt(),
        "<=" | "<" => order.is_le(),
        "=" | "" => order.is_eq(),
        ">=" | ">" => order.is_ge(),
        ">>" => order.is_gt(),
        _ => false,
    }
}

impl Providers {
    pub fn add(&mut self, name: &str, version: &str, paragraph: &Paragraph) {
        let provided = paragraph.get("Provides").into_iter().flat_map(|list| list.split(',')).map(parts);
        let mut provided =
            Vec::from_iter(provided.map(|(name, _, range)| (name.to_owned(), range.trim_start_matches('=').trim())));
        if paragraph.get("Multi-Arch") == Some("allowed") {
            let own = provided.iter().map(|(name, version)| (name.as_str(), *version)).chain([(name, version)]);
            provided.extend(Vec::from_iter(own.map(|(name, version)| (format!("{name}:any"), version))));
        }
        for (provided, its_version) in provided {
            let providers = self.0.entry(provided).or_default();
            if !providers.iter().any(|(known, own, _)| known == name && own == version) {
                providers.push((name.into(), version.into(), Version::read(its_version)));
            }
        }
    }

    /// The real package first, then those that provide it. Nothing meets a relation on another architecture, and only a
    /// package that allows it meets a need of `NAME:any`.
    fn options(&self, relation: &str, kind: Kind, own_architecture: &str) -> Vec<(String, String)> {
        let (name, architecture, range) = parts(relation);
        let is_plain =
            ["", "native", own_architecture].contains(&architecture) || (architecture, kind) == ("any", Kind::Conflict);
        let name = if is_plain { name.into() } else { format!("{name}:{architecture}") };
        let providers =
            self.0.get(&name).into_iter().flatten().filter(|(.., provided)| allows(range, provided.as_ref()));
        let providers = providers.map(|(name, version, _)| (name.clone(), format!("= {version}")));
        [(name, range.into())].into_iter().chain(providers).collect()
    }

    pub fn needs(&self, name: &str, architecture: &str, paragraph: &Paragraph, recommends: bool) -> Vec<Need> {
        let required = [("Pre-Depends", Kind::Required), ("Depends", Kind::Required)];
        let fields = required.into_iter().chain([("Conflicts", Kind::Conflict), ("Breaks", Kind::Conflict)]);
        let mut needs = Vec::new();
        for (field, kind) in fields.chain(recommends.then_some(("Recommends", Kind::Wanted))) {
            for alternatives in
                paragraph.get(field).into_iter().flat_map(|list| list.split(',')).filter(|text| !text.trim().is_empty())
            {
                let options = alternatives.split('|').flat_map(|relation| self.options(relation, kind, architecture));
                // A package may conflict with what it provides itself.
                let options: Vec<_> = options.filter(|(other, _)| kind != Kind::Conflict || other != name).collect();
                needs.extend((!options.is_empty()).then(|| Need { kind, options, ..Need::default() }));
            }
        }
        needs
    }
}
