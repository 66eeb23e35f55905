//! A file's requirements, as needs on a library's targets.

use std::collections::{BTreeSet, HashMap};

use crate::builder::ecosystems::pypi::archive::Needs;
use crate::builder::ecosystems::pypi::pep::{Name, Requirement};
use crate::builder::ecosystems::pypi::target::Target;
use crate::builder::library::{Kind, Need, Targets, all_targets};
use crate::console::Result;

/// How many requirements are remembered. Most are repeated by every version of a project, and by other projects.
const REMEMBERED: usize = 50_000;

pub struct Reader<'a> {
    targets: &'a [Target],
    known: HashMap<String, Result<Vec<Need>>>,
}

pub fn those(targets: &[Target], holds: impl Fn(Target) -> bool) -> Targets {
    targets.iter().enumerate().filter(|(_, target)| holds(**target)).fold(0, |all, (number, _)| all | 1 << number)
}

impl<'a> Reader<'a> {
    pub fn new(targets: &'a [Target]) -> Self {
        Self { targets, known: HashMap::new() }
    }

    fn read(&self, line: &str) -> Result<Vec<Need>> {
        let Requirement { name, extras, specifiers, url, marker } = Requirement::read(line)?;
        // No version has this, which is right for what is on no index.
        let range = if url.is_some() { "@ a URL".into() } else { specifiers.to_string().replace(' ', "") };
        let need = Need {
            features: extras.iter().map(Name::to_string).collect(),
            ..Need::new(Kind::Required, name.as_str(), range)
        };
        let on = |chosen: &[Name]| those(self.targets, |target| target.meets(marker, chosen));
        let (always, all) = (on(&[]), all_targets(self.targets.len()));
        // An extra is one of the marker's quoted words.
        let words =
            line.split_once(';').into_iter().flat_map(|(_, marker)| marker.split(['"', '\'']).skip(1).step_by(2));
        let words: BTreeSet<Name> =
            words.filter(|_| line.contains("extra")).filter_map(|word| word.parse().ok()).collect();
        let with_extras =
            words.into_iter().map(|extra| (on(std::slice::from_ref(&extra)) & !always, Some(extra.to_string())));
        let cases = [(always, None)].into_iter().chain(with_extras).filter(|(targets, _)| *targets != 0);
        Ok(cases.map(|(targets, when)| Need { when, except: all & !targets, ..need.clone() }).collect())
    }

    /// What an sdist is built with counts as a requirement of it.
    pub fn of(&mut self, Needs { requires, build, .. }: &Needs) -> Result<Vec<Need>> {
        if self.known.len() > REMEMBERED {
            self.known.clear();
        }
        let required =
            requires.iter().chain(build.iter().flat_map(|system| &system.requires)).map(|line| (line, Kind::Required));
        let mut needs = Vec::new();
        for (line, kind) in
            required.chain(build.iter().flat_map(|system| &system.likely).map(|line| (line, Kind::Wanted)))
        {
            if !self.known.contains_key(line) {
                self.known.insert(line.clone(), self.read(line));
            }
            needs.extend(self.known[line].clone()?.into_iter().map(|need| Need { kind, ..need }));
        }
        Ok(needs)
    }
}
