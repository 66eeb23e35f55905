//! `[ECOSYSTEM.library]`: the keys that every library has.

use std::collections::BTreeSet;

use glob::Pattern;
use serde::Deserialize;
use toml::Spanned;

use crate::builder::model::Place;
use crate::builder::model::fingerprint::{Fingerprint, Json};
use crate::builder::project::{Project, values};
use crate::console::{Error, Result};
use crate::format::Time;

const LONGEST_NAME: usize = 256;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Section {
    names: Vec<Spanned<String>>,
    names_from: Option<Spanned<String>>,
    exclude: Vec<Spanned<String>>,
    versions: Option<Spanned<toml::Value>>,
    #[serde(deserialize_with = "values::date_or_time")]
    since: Option<Time>,
    #[serde(deserialize_with = "values::size")]
    max_file_size: Option<u64>,
    extras: Option<bool>,
}

/// Names, and patterns in which `*` stands for any text.
#[derive(Default)]
pub struct Names {
    pub exact: BTreeSet<String>,
    patterns: BTreeSet<Pattern>,
}

pub struct Settings {
    pub names: Names,
    pub exclude: Names,
    /// How many of the newest. `None` means all.
    pub versions: Option<usize>,
    pub since: Option<Time>,
    pub max_file_size: Option<u64>,
    /// Whether what the named packages' optional parts need is carried too.
    pub extras: bool,
    pub place: Place,
}

impl Names {
    fn add(&mut self, text: &str, place: Place, spell: impl Fn(&str) -> Option<String>) -> Result<()> {
        // A wildcard passes through an ecosystem's rules for names as letters do.
        const WILDCARD: &str = "0wildcard0";

        let text = text.trim();
        let spelled = spell(&text.replace('*', WILDCARD)).filter(|_| text.len() <= LONGEST_NAME);
        let Some(name) = spelled else {
            let shown: String = text.chars().take(LONGEST_NAME).collect();
            return Err(Error::bad_input(format!("`{shown}` is not a package's name"))
                .context(place)
                .hint("give one name at a time, with no version; `*` stands for any text"));
        };
        if !name.contains(WILDCARD) {
            self.exact.insert(name);
            return Ok(());
        }
        let mut pattern = Vec::from_iter(name.split(WILDCARD).map(Pattern::escape)).join("*");
        while pattern.contains("**") {
            pattern = pattern.replace("**", "*");
        }
        self.patterns.insert(Pattern::new(&pattern).map_err(|cause| Error::bad_input(cause.msg).context(place))?);
        Ok(())
    }

    pub fn has_patterns(&self) -> bool {
        !self.patterns.is_empty()
    }

    pub fn contains(&self, name: &str) -> bool {
        self.exact.contains(name)
            || self.patterns.iter().any(|pattern| pattern.as_str() == "*" || pattern.matches(name))
    }
}

impl Settings {
    /// `spell` gives a name as the ecosystem's index has it, or `None` for what is no name.
    pub fn read(
        section: &Spanned<Section>,
        project: &Project,
        (usual_versions, usual_extras): (usize, bool),
        spell: impl Fn(&str) -> Option<String> + Copy,
    ) -> Result<Self> {
        let manifest = &project.manifest;
        let Section { names: listed, names_from, exclude: excluded, versions, since, max_file_size, extras } =
            section.get_ref();
        let (mut names, mut exclude) = (Names::default(), Names::default());
        listed.iter().try_for_each(|name| names.add(name.get_ref(), manifest.place(name), spell))?;
        excluded.iter().try_for_each(|name| exclude.add(name.get_ref(), manifest.place(name), spell))?;
        for path in names_from.as_ref().map(|pattern| manifest.expand(pattern)).transpose()?.unwrap_or_default() {
            let file = manifest.file.sibling(path);
            for (number, line) in (1..).zip(file.read()?.lines()) {
                let name = line.split('#').next().unwrap_or_default().trim();
                if !name.is_empty() {
                    names.add(name, file.place(Some(number)), spell)?;
                }
            }
        }
        if names.exact.is_empty() && !names.has_patterns() {
            return Err(manifest
                .error_at(section, "the library names no package")
                .hint("list some in `names`, or in a file that `names-from` names; `names = [\"*\"]` is all"));
        }
        let versions = match versions.as_ref().map(|value| (value, value.get_ref())) {
            None => Some(usual_versions),
            Some((_, toml::Value::String(word))) if word.trim().eq_ignore_ascii_case("all") => None,
            Some((_, toml::Value::Integer(count @ 1..))) => Some(usize::try_from(*count).unwrap_or(usize::MAX)),
            Some((value, _)) => return Err(manifest.error_at(value, "`versions` must be a number from 1, or \"all\"")),
        };
        let (since, max_file_size, extras) = (*since, *max_file_size, extras.unwrap_or(usual_extras));
        Ok(Self { names, exclude, versions, since, max_file_size, extras, place: manifest.place(section) })
    }
}

impl Fingerprint for Names {
    fn fingerprint(&self) -> Json {
        let Self { exact, patterns } = self;
        Json::list(exact.iter().map(String::as_str).chain(patterns.iter().map(Pattern::as_str)))
    }
}

/// It has no place, so that a manifest and one that includes it have the same library.
impl Fingerprint for Settings {
    fn fingerprint(&self) -> Json {
        let Self { names, exclude, versions, since, max_file_size, extras, place: _ } = self;
        Json::object()
            .and("names", names)
            .and("exclude", exclude)
            .and("versions", versions.map(|count| count as u64))
            .and("since", since)
            .and("max-file-size", max_file_size)
            .and("extras", extras)
            .end()
    }
}
