//! The settings of uv, Poetry and PDM that lie beside an input.

use std::collections::BTreeMap;

use toml::{Table, Value};

use super::{Format, Reader, declared, is_remote};
use crate::builder::ecosystems::pypi::pep::{Name, Requirement};
use crate::builder::ecosystems::pypi::pyproject::{Pyproject, strings};
use crate::builder::ecosystems::pypi::settings::{CutOff, CutOffs, Environment};
use crate::builder::ecosystems::pypi::wants::{Loose, Source};
use crate::builder::model::{Place, PublicUrl};
use crate::builder::project::InputFile;
use crate::console::Result;

/// What `[tool.uv]` and uv.toml say about indexes.
#[derive(Default)]
pub struct Indexes {
    /// In the order in which they are tried, without the default one.
    pub sources: Vec<Source>,
    pub default: Option<PublicUrl>,
    pub has_no_default: bool,
    pub named: BTreeMap<String, PublicUrl>,
    /// The names of those that are one page of links.
    pub flat: Vec<String>,
    /// Those that are only used for the packages that are tied to them.
    pub explicit: Vec<PublicUrl>,
}

pub fn read(reader: &mut Reader<'_>, input: &InputFile, format: Format) -> Result<()> {
    if reader.project.is_none() {
        return Ok(());
    }
    let pyproject = reader.pyproject(input, ".")?.map(|(own, _)| own).unwrap_or_default();
    let place = input.sibling("pyproject.toml").place(None);
    let has_own_project = !input.name().ends_with(".py.lock");
    let (mut uv, uv_place) = uv_table(input, &pyproject)?;
    let outcome = match format {
        Format::Uv if has_own_project => of_uv(reader, &uv, &uv_place).and_then(|()| build_sources(reader, &uv)),
        Format::Project => of_uv(reader, &uv, &uv_place),
        Format::Requirements | Format::Pylock => {
            uv.extend(uv.get("pip").and_then(Value::as_table).cloned().unwrap_or_default());
            of_uv(reader, &uv, &uv_place)
        }
        _ => Ok(()),
    };
    outcome.map_err(|error| error.context(&uv_place))?;
    reader.input.settings.bind_one_client = matches!(format, Format::Requirements | Format::Pylock | Format::Project);
    if matches!(format, Format::Poetry | Format::Project) {
        of_poetry(reader, input, &pyproject, &place)?;
    }
    if matches!(format, Format::Pdm | Format::Project) {
        let listed = pyproject.get(&["tool", "pdm", "resolution", "no-binary"]);
        reader.input.settings.from_source.extend(names(listed).map_err(|error| error.context(&place))?);
    }
    Ok(())
}

fn table(file: &InputFile) -> Result<Option<Table>> {
    file.path.is_file().then(|| super::toml(file, &file.read()?)).transpose()
}

/// uv.toml wins over pyproject.toml.
pub fn uv_table(input: &InputFile, pyproject: &Pyproject) -> Result<(Table, Place)> {
    let mut settings = pyproject.get(&["tool", "uv"]).and_then(Value::as_table).cloned().unwrap_or_default();
    let file = input.sibling("uv.toml");
    let Some(own) = table(&file)? else { return Ok((settings, input.sibling("pyproject.toml").place(None))) };
    settings.extend(own);
    Ok((settings, file.place(None)))
}

/// From a project's settings, or from the `[options]` of its lock.
pub fn cut_offs(settings: &Table) -> Result<CutOffs> {
    let read = |value: Option<&Value>| match value {
        Some(Value::String(text)) => CutOff::read(text).map(Some),
        Some(Value::Datetime(time)) => CutOff::read(&time.to_string()).map(Some),
        _ => Ok(None),
    };
    let mut own = BTreeMap::new();
    for (name, value) in settings.get("exclude-newer-package").and_then(Value::as_table).into_iter().flatten() {
        own.insert(Name::read(name)?, read(value.get("span").or(value.get("timestamp")).or(Some(value)))?);
    }
    Ok(CutOffs { usual: read(settings.get("exclude-newer-span").or(settings.get("exclude-newer")))?, own })
}

/// `true` or `:all:` for every package, or else some names.
fn names(value: Option<&Value>) -> Result<Vec<Option<Name>>> {
    let words = match value {
        Some(Value::Boolean(true)) => vec![":all:".into()],
        Some(Value::String(list)) => list.split(',').map(|word| word.trim().to_owned()).collect(),
        list => strings(list),
    };
    let words = words.iter().filter(|word| !["", ":none:", "false"].contains(&word.as_str()));
    words.map(|word| (![":all:", "true"].contains(&word.as_str())).then(|| Name::read(word)).transpose()).collect()
}

pub fn requirements(reader: &Reader<'_>, list: Option<&Value>, place: &Place) -> Result<Vec<Loose>> {
    let lines = list.and_then(Value::as_array).into_iter().flatten();
    let lines = lines.filter_map(|line| line.get("requirement").unwrap_or(line).as_str());
    lines.map(|line| Ok(Loose::new(Requirement::read(line)?, &reader.input.targets, place))).collect()
}

fn of_uv(reader: &mut Reader<'_>, uv: &Table, place: &Place) -> Result<()> {
    let constraints = requirements(reader, uv.get("build-constraint-dependencies"), place)?;
    let (stated, input) = (cut_offs(uv)?, &mut reader.input);
    // A lock repeats these two, with its own reading of a date.
    if input.settings.cut_offs.usual.is_none() && input.settings.cut_offs.own.is_empty() {
        input.settings.cut_offs = stated;
    }
    if input.settings.build_constraints.is_empty() {
        input.settings.build_constraints = constraints;
    }
    for key in ["no-binary", "no-binary-package"] {
        input.settings.from_source.extend(names(uv.get(key))?);
    }
    for (name, list) in uv.get("extra-build-dependencies").and_then(Value::as_table).into_iter().flatten() {
        let (name, mut requires) = (Name::read(name)?, Vec::new());
        for item in list.as_array().into_iter().flatten() {
            let Some(line) = item.get("requirement").unwrap_or(item).as_str() else { continue };
            let wanted = Requirement::read(line)?.name;
            // It is then the version that is installed anyway.
            let matches_runtime = item.get("match-runtime").and_then(Value::as_bool) == Some(true);
            if !(matches_runtime && input.entries.iter().any(|entry| entry.name == wanted)) {
                requires.push(line.to_owned());
            }
        }
        if input.provided.contains(&name) {
            let purpose = format!("build {name}");
            input.settings.environments.push(Environment { purpose, requires, place: place.clone() });
        } else {
            input.settings.build_extras.insert(name, requires);
        }
    }
    Ok(())
}

pub fn indexes(reader: &Reader<'_>, uv: &Table) -> Result<Indexes> {
    let mut found = Indexes { has_no_default: uv.get("no-index") == Some(&true.into()), ..Indexes::default() };
    for page in strings(uv.get("find-links")).iter().filter(|page| is_remote(page)) {
        found.sources.push(Source::Links(reader.url(page)?));
    }
    for index in uv.get("index").and_then(Value::as_array).into_iter().flatten() {
        let (text, is) = (|key| index.get(key).and_then(Value::as_str), |key| index.get(key) == Some(&true.into()));
        let Some(url) = text("url").filter(|url| is_remote(url)) else { continue };
        let url = reader.url(url)?;
        if text("format") == Some("flat") {
            found.sources.push(Source::Links(url));
            found.flat.extend(text("name").map(Into::into));
            continue;
        }
        found.named.extend(text("name").map(|name| (name.to_owned(), url.below(""))));
        match (is("explicit"), is("default")) {
            (true, is_default) => {
                found.explicit.push(url.below(""));
                found.has_no_default |= is_default;
            }
            (false, true) => found.default = found.default.or(Some(url.below(""))),
            (false, false) => found.sources.push(Source::index(&url)),
        }
    }
    for url in strings(uv.get("extra-index-url")).iter().filter(|url| is_remote(url)) {
        found.sources.push(Source::index(&reader.url(url)?));
    }
    let default = uv.get("index-url").and_then(Value::as_str).filter(|url| is_remote(url));
    found.default = found.default.or(default.map(|url| reader.url(url)).transpose()?.map(|url| url.below("")));
    Ok(found)
}

impl Indexes {
    pub fn in_order(&self, usual: &Source) -> Vec<Source> {
        let default = self.default.clone().map(Source::Index).or_else(|| (!self.has_no_default).then(|| usual.clone()));
        self.sources.iter().cloned().chain(default).collect()
    }
}

/// The index that gave most of a lock may be one that uv would not ask for a build requirement.
fn build_sources(reader: &mut Reader<'_>, uv: &Table) -> Result<()> {
    let indexes = indexes(reader, uv)?;
    if indexes.sources.is_empty() && indexes.default.is_none() && indexes.explicit.is_empty() {
        return Ok(());
    }
    let address = |source: &Source| match source {
        Source::Index(url) | Source::Links(url) => Some(url.below("")),
        _ => None,
    };
    let declared: Vec<_> = indexes.sources.iter().filter_map(address).chain(indexes.explicit.clone()).collect();
    let mut locked = reader.input.entries.iter().filter_map(|entry| entry.source.as_ref());
    let usual = locked.find(|source| address(source).is_some_and(|url| !declared.contains(&url)));
    reader.input.settings.build_sources = indexes.in_order(usual.unwrap_or(&Source::Default));
    Ok(())
}

fn of_poetry(reader: &mut Reader<'_>, input: &InputFile, pyproject: &Pyproject, place: &Place) -> Result<()> {
    let lines = |table: &Value| -> Vec<String> {
        table.as_table().into_iter().flatten().flat_map(|(name, value)| declared::from_poetry(name, value)).collect()
    };
    let settings = &mut reader.input.settings;
    if let Some(plugins) = pyproject.get(&["tool", "poetry", "requires-plugins"]) {
        let purpose = "give Poetry its plug-ins".into();
        settings.environments.push(Environment { purpose, requires: lines(plugins), place: place.clone() });
    }
    // Requiring what is only constrained carries little more.
    let constraints = pyproject.get(&["tool", "poetry", "build-constraints"]).and_then(Value::as_table);
    for (name, table) in constraints.into_iter().flatten() {
        let name = Name::read(name).map_err(|error| error.context(place))?;
        settings.build_extras.entry(name).or_default().extend(lines(table));
    }
    let file = input.sibling("poetry.toml");
    let local = Pyproject(table(&file)?.unwrap_or_default());
    let from_source = names(local.get(&["installer", "no-binary"])).map_err(|error| error.context(file.place(None)))?;
    settings.from_source.extend(from_source);
    Ok(())
}
