//! A project that has no lock: pyproject.toml or setup.cfg, with the folders that it depends on.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::declared::Declared;
use super::settings::{self, Indexes};
use super::unmarked::{allows, marker_of};
use super::{Reader, git_pin, is_remote, poetry, requirements};
use crate::builder::ecosystems::pypi::pep::{self, Marker, Name, Requirement, Specifiers};
use crate::builder::ecosystems::pypi::pyproject::{Pyproject, strings};
use crate::builder::ecosystems::pypi::settings::Environment;
use crate::builder::ecosystems::pypi::target::{Python, narrow, patches};
use crate::builder::ecosystems::pypi::wants::{Loose, Source, Unlocked};
use crate::builder::project::{InputFile, workspace};
use crate::console::{Error, Result};

pub const FILES: [&str; 2] = ["pyproject.toml", "setup.cfg"];
/// Settings of uv with which it picks other versions than it does here.
const NOT_FOLLOWED: [&str; 5] =
    ["resolution", "index-strategy", "fork-strategy", "dependency-metadata", "exclude-dependencies"];
/// How deep extras and folders may ask for each other.
const MOST_LEVELS: usize = 32;
const MOST_FOLDERS: usize = 2000;

struct Folder {
    /// Its pyproject.toml, which need not exist.
    file: InputFile,
    pyproject: Pyproject,
    declared: Declared,
}

/// Which part of a project asks for something.
#[derive(Clone, Copy)]
enum Part<'a> {
    Main,
    Extra(&'a str),
    Group(&'a str),
}

struct Walk<'r, 'a> {
    reader: &'r mut Reader<'a>,
    /// `[tool.uv.sources]` of the top folder, which holds for the others too.
    sources: Table,
    indexes: Indexes,
    members: BTreeMap<Name, InputFile>,
    /// The lists that have been followed for the present choice.
    seen: HashSet<(PathBuf, Option<Name>, Option<String>)>,
    built: HashSet<PathBuf>,
    depth: usize,
    found: Vec<Loose>,
}

impl Folder {
    fn beside(file: &InputFile) -> Result<Self> {
        let file = file.sibling("pyproject.toml");
        let pyproject = Pyproject(if file.path.is_file() { super::toml(&file, &file.read()?)? } else { Table::new() });
        Ok(Self { declared: Declared::beside(&file, &pyproject)?, pyproject, file })
    }

    fn members(&self) -> Vec<InputFile> {
        let listed = |key| strings(self.pyproject.get(&["tool", "uv", "workspace", key]));
        workspace::members(&self.file, &listed("members"), &listed("exclude"))
    }

    fn key(&self) -> PathBuf {
        let folder = self.file.path.with_file_name(".");
        folder.canonicalize().unwrap_or(folder)
    }
}

/// A file that cannot be read counts, so that its fault is reported.
pub fn has_dependencies(file: &InputFile) -> bool {
    Folder::beside(file).map_or(true, |folder| !folder.declared.is_empty() || !folder.members().is_empty())
}

/// The project files that a lock or another such file stands for.
pub fn covered_by(input: &InputFile) -> Vec<InputFile> {
    let members = Folder::beside(input).map(|folder| folder.members()).unwrap_or_default();
    members.iter().chain([input]).flat_map(|file| FILES.map(|name| file.sibling(name))).collect()
}

pub fn read(reader: &mut Reader<'_>, file: &InputFile) -> Result<()> {
    let top = Folder::beside(file)?;
    let place = file.place(None);
    reader.allow(|target| allows(&top.declared.python, target.python))?;
    let (uv, uv_place) = settings::uv_table(file, &top.pyproject)?;
    let mut walk = Walk::new(reader, &top, &uv).map_err(|error| error.context(&uv_place))?;
    walk.reader.input.sources = match top.pyproject.get(&["tool", "pdm", "source"]) {
        Some(_) => poetry::pdm_sources(walk.reader, &top.pyproject, &place).map_err(|error| error.context(&place))?,
        None => walk.indexes.in_order(&Source::Default),
    };
    walk.reader.input.loose = walk.choice(&top, Part::Main, &top.declared.requires)?;

    let mut choices = Vec::new();
    let members = top.members().iter().map(Folder::beside).collect::<Result<Vec<_>>>()?;
    for folder in std::iter::once(&top).chain(&members) {
        let Declared { requires, extras, groups, .. } = &folder.declared;
        let of = if folder.key() == top.key() { String::new() } else { format!(" of {}", folder.file.place(None)) };
        let main = (!of.is_empty()).then(|| (format!("the dependencies{of}"), Part::Main, requires));
        let extras = extras.iter().map(|(name, lines)| (format!("the extra `{name}`{of}"), Part::Extra(name), lines));
        let groups = groups.iter().map(|(name, lines)| (format!("the group `{name}`{of}"), Part::Group(name), lines));
        for (label, part, lines) in main.into_iter().chain(extras).chain(groups) {
            choices.push((label, walk.choice(folder, part, lines)?));
        }
    }
    choices.retain(|(_, loose)| !loose.is_empty());

    let listed = |key| settings::requirements(reader, uv.get(key), &uv_place).map_err(|error| error.context(&uv_place));
    let (constraints, overrides) = (listed("constraint-dependencies")?, listed("override-dependencies")?);
    if let Some(one) = constraints.iter().chain(&overrides).find(|one| one.requirement.url.is_some()) {
        return Err(Error::bad_input(format!("it overrides or constrains {} with a URL", one.requirement.name))
            .context(uv_place)
            .hint("make a lock with `uv lock`, and list that instead"));
    }
    let range = top.declared.python.parse::<Specifiers>().ok().filter(|range| !range.is_empty());
    let mut versions = Python::all().flat_map(|python| patches().map(move |patch| (python, python.with_patch(patch))));
    let oldest = versions.find(|(python, version)| match &range {
        Some(range) => range.contains(version),
        None => !top.declared.python.is_empty() && allows(&top.declared.python, *python),
    });
    let is_lockable =
        [&["project"][..], &["tool", "poetry"], &["tool", "uv"]].iter().any(|path| top.pyproject.get(path).is_some());
    let input = &mut reader.input;
    input.unlocked =
        Some(Unlocked { choices, overrides, is_lockable, oldest_python: oldest.map(|(_, version)| version) });
    (input.constraints, input.is_open) = (constraints, true);
    input.allows_prereleases = uv.get("prerelease").and_then(Value::as_str) == Some("allow");
    for key in NOT_FOLLOWED.iter().filter(|key| uv.contains_key(**key)) {
        input.warnings.push(format!(
            "{place} is solved without uv's setting `{key}`, so uv may want other versions; list a uv.lock instead"
        ));
    }
    Ok(())
}

/// What installing a folder with some extras takes, for a line such as `-e ./repo[test]`.
pub fn needs(reader: &mut Reader<'_>, file: &InputFile, extras: &[Name], marker: Marker) -> Result<Vec<Loose>> {
    let folder = Folder::beside(file)?;
    // Folders may name each other by path, in a circle.
    if reader.open_folders.contains(&folder.key()) {
        return Ok(Vec::new());
    }
    reader.folders_read += 1;
    if reader.open_folders.len() == MOST_LEVELS || reader.folders_read > MOST_FOLDERS {
        return Err(file.error(
            None,
            format!("folders depend on each other over {MOST_LEVELS} deep, or over {MOST_FOLDERS} times"),
        ));
    }
    reader.open_folders.push(folder.key());
    let (uv, place) = settings::uv_table(file, &folder.pyproject)?;
    let mut walk = Walk::new(reader, &folder, &uv).map_err(|error| error.context(place))?;
    walk.folder(&folder, extras, marker)?;
    walk.reader.open_folders.pop();
    Ok(walk.found)
}

impl<'r, 'a> Walk<'r, 'a> {
    fn new(reader: &'r mut Reader<'a>, top: &Folder, uv: &Table) -> Result<Self> {
        let (mut indexes, mut sources) = (settings::indexes(reader, uv)?, Table::new());
        let poetrys = top.pyproject.get(&["tool", "poetry"]);
        for source in poetrys.and_then(|poetry| poetry.get("source")?.as_array()).into_iter().flatten() {
            let text = |key| source.get(key).and_then(Value::as_str);
            let Some(url) = text("url").filter(|url| is_remote(url)) else { continue };
            let url = reader.url(url)?.below("");
            indexes.named.extend(text("name").map(|name| (name.to_owned(), url.clone())));
            indexes.sources.extend((text("priority") != Some("explicit")).then_some(Source::Index(url)));
        }
        let groups = poetrys.and_then(|poetry| poetry.get("group")?.as_table()).into_iter().flat_map(Table::values);
        let lists =
            groups.chain(poetrys).flat_map(|holder| [holder.get("dependencies"), holder.get("dev-dependencies")]);
        for (name, value) in lists.flatten().filter_map(Value::as_table).flatten() {
            let tie = |option: &Value| {
                let index = option.get("source")?.as_str().filter(|index| !index.eq_ignore_ascii_case("pypi"))?;
                Some(Table::from_iter([("index".into(), index.into()), ("marker".into(), marker_of(option).into())]))
            };
            let ties: Vec<_> =
                value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(tie).collect();
            sources.extend((!ties.is_empty()).then(|| (name.clone(), ties.into())));
        }
        sources.extend(uv.get("sources").and_then(Value::as_table).cloned().unwrap_or_default());
        let named = |file: InputFile| Some((Folder::beside(&file).ok()?.declared.name?, file));
        let members = top.members().into_iter().chain([top.file.clone()]).filter_map(named).collect();
        let (seen, built, depth, found) = Default::default();
        Ok(Self { reader, sources, indexes, members, seen, built, depth, found })
    }

    fn choice(&mut self, folder: &Folder, part: Part<'_>, lines: &[String]) -> Result<Vec<Loose>> {
        self.seen.clear();
        self.build(folder);
        self.list(folder, part, lines, Marker::default())?;
        Ok(std::mem::take(&mut self.found))
    }

    /// Notes, once, that a folder is installed.
    fn build(&mut self, Folder { file, pyproject, declared }: &Folder) {
        let input = &mut self.reader.input;
        if !self.built.insert(file.path.clone()) {
            return;
        }
        input.provided.extend(declared.name.clone());
        let (system, place) = (pyproject.build_system(), file.place(None));
        if !declared.for_setup.is_empty() {
            let (purpose, requires) = ("set up the project".into(), declared.for_setup.clone());
            input.settings.environments.push(Environment { purpose, requires, place: place.clone() });
        }
        if declared.is_partial {
            input.warnings.push(format!(
                "the project of {place} may have dependencies that cannot be read without running it; \
                 list them in a requirements file, or use `sealift record`"
            ));
        }
        input.builds.push(super::Build { system, place });
    }

    fn folder(&mut self, folder: &Folder, extras: &[Name], marker: Marker) -> Result<()> {
        self.build(folder);
        let is_asked = |name: &&String| name.parse().is_ok_and(|name| extras.contains(&name));
        let lists = folder.declared.extras.iter().filter(|(name, _)| is_asked(name));
        let lists = lists.map(|(name, lines)| (name.parse().ok(), Part::Extra(name), lines));
        for (extra, part, lines) in lists.chain([(None, Part::Main, &folder.declared.requires)]) {
            if self.seen.insert((folder.key(), extra, marker.text())) {
                self.list(folder, part, lines, marker)?;
            }
        }
        Ok(())
    }

    fn list(&mut self, folder: &Folder, part: Part<'_>, lines: &[String], marker: Marker) -> Result<()> {
        if self.depth == MOST_LEVELS {
            return Err(folder
                .file
                .error(None, format!("extras and folders ask for each other over {MOST_LEVELS} deep")));
        }
        self.depth += 1;
        for line in lines {
            self.line(folder, part, line, marker).map_err(|error| error.context(folder.file.place(None)))?;
        }
        self.depth -= 1;
        Ok(())
    }

    fn line(&mut self, folder: &Folder, part: Part<'_>, line: &str, condition: Marker) -> Result<()> {
        // PDM's and Hatch's words for the project's own folder.
        let line = ["file:///${PROJECT_ROOT}", "{root:uri}"]
            .iter()
            .fold(line.to_owned(), |line, root| line.replace(root, "."));
        let line = line.trim_start_matches("-e ");
        let requirement = match Requirement::read(line) {
            Ok(requirement) if requirement.url.is_none() => requirement,
            Err(error) if !line.contains(['@', '/']) => return Err(error),
            _ => return self.elsewhere(folder, line),
        };
        let mut rest = requirement.marker.and(condition);
        if Some(&requirement.name) == folder.declared.name.as_ref() {
            return self.folder(folder, &requirement.extras, rest);
        }
        let own = folder.pyproject.get(&["tool", "uv", "sources"]).and_then(Value::as_table).into_iter().flatten();
        let mut listed = own.chain(&self.sources);
        let stated =
            listed.find(|(name, _)| name.parse().as_ref() == Ok(&requirement.name)).map(|(_, value)| value.clone());
        for source in stated.iter().flat_map(|one| one.as_array().map_or(std::slice::from_ref(one), Vec::as_slice)) {
            let text = |key| source.get(key).and_then(Value::as_str);
            let applies = match (text("extra"), text("group"), part) {
                (Some(own), _, Part::Extra(asking)) | (_, Some(own), Part::Group(asking)) => own == asking,
                (extra, group, _) => extra.or(group).is_none(),
            };
            if applies {
                let marker = Marker::read(text("marker").unwrap_or_default())?;
                self.source(folder, Requirement { marker: rest.and(marker), ..requirement.clone() }, source)?;
                rest = rest.and(marker.not());
            }
        }
        if !rest.is_false() {
            let requirement = Requirement { marker: rest, ..requirement };
            self.found.push(Loose::new(requirement, &self.reader.input.targets, &folder.file.place(None)));
        }
        Ok(())
    }

    /// A line with a URL or a path.
    fn elsewhere(&mut self, folder: &Folder, line: &str) -> Result<()> {
        let before = self.reader.input.loose.len();
        requirements::read_lines(self.reader, [(&folder.file, line, folder.file.place(None))], false)?;
        self.found.extend(self.reader.input.loose.drain(before..));
        Ok(())
    }

    fn source(&mut self, folder: &Folder, requirement: Requirement, source: &Value) -> Result<()> {
        let (text, place) = (|key| source.get(key).and_then(Value::as_str), folder.file.place(None));
        let Requirement { name, extras, marker, .. } = &requirement;
        let condition = marker.text().map(|text| format!(" ; {text}")).unwrap_or_default();
        if let Some(url) = text("git") {
            let revision = text("rev").or(text("tag")).or(text("branch")).map(Into::into);
            let needed = narrow(&self.reader.input.targets, *marker);
            self.reader.add_git(name.clone(), None, git_pin(url, revision, place), &needed);
        } else if let Some(path) = text("path").filter(|path| folder.file.sibling(path).path.is_dir()) {
            let other = Folder::beside(&folder.file.sibling(Path::new(path).join("pyproject.toml")))?;
            self.folder(&other, extras, *marker)?;
        } else if let Some(address) = text("url").or(text("path")) {
            self.elsewhere(folder, &format!("{} @ {address}{condition}", pep::with_extras(name, extras)))?;
        } else if source.get("workspace").is_some() {
            let member = self.members.get(name).ok_or_else(|| {
                Error::bad_input(format!("{name} is in a workspace whose top is another folder"))
                    .hint("list the pyproject.toml of the workspace's top instead")
            })?;
            self.folder(&Folder::beside(member)?, extras, *marker)?;
        } else {
            let own = settings::indexes(self.reader, &settings::uv_table(&folder.file, &folder.pyproject)?.0)?;
            let index = text("index").unwrap_or_default();
            let home = own.named.get(index).or(self.indexes.named.get(index)).cloned();
            // Another index must not stand in for it.
            if home.is_none() && !self.indexes.flat.iter().any(|flat| flat == index) {
                return Err(Error::bad_input(format!(
                    "{name} is tied to the index `{index}`, which has no http or https URL here"
                ))
                .hint("list the project's lock instead"));
            }
            self.found.push(Loose { home, ..Loose::new(requirement, &self.reader.input.targets, &place) });
        }
        Ok(())
    }
}
