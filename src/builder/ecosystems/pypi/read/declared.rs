//! The dependencies that a project's folder declares, in any of the forms that can be read without running it.

use std::collections::BTreeMap;

use toml::{Table, Value};

use super::lines::logical_lines;
use super::unmarked::{alternatives, marker_of};
use crate::builder::ecosystems::pypi::pep::Name;
use crate::builder::ecosystems::pypi::pyproject::{Pyproject, strings};
use crate::builder::project::InputFile;
use crate::console::Result;

/// How deep groups may include each other.
const MOST_INCLUDES: usize = 8;

/// Requirements are lines, as in a requirements file.
#[derive(Default)]
pub struct Declared {
    pub name: Option<Name>,
    pub python: String,
    pub requires: Vec<String>,
    pub extras: BTreeMap<String, Vec<String>>,
    pub groups: BTreeMap<String, Vec<String>>,
    /// setup.cfg's `setup_requires`.
    pub for_setup: Vec<String>,
    /// Whether running the project's code could give further requirements.
    pub is_partial: bool,
}

impl Declared {
    /// `file` is any file in the folder.
    pub fn beside(file: &InputFile, pyproject: &Pyproject) -> Result<Self> {
        let (mut declared, cfg, script) = (Self::default(), file.sibling("setup.cfg"), file.sibling("setup.py"));
        if cfg.path.is_file() {
            declared.add_setup_cfg(&cfg)?;
        }
        let dynamic = strings(pyproject.get(&["project", "dynamic"]));
        let is_static = pyproject.get(&["project"]).is_some() && !dynamic.iter().any(|key| key == "dependencies");
        declared.add_poetry(pyproject, is_static);
        declared.add_pyproject(file, pyproject)?;
        let may_say_more = |text: String| text.contains("install_requires") || text.contains("**");
        declared.is_partial = !is_static
            && match script.path.is_file() {
                true => script.read().map_or(true, may_say_more),
                false => pyproject.get(&["project"]).is_some() && declared.requires.is_empty(),
            };
        Ok(declared)
    }

    pub fn is_empty(&self) -> bool {
        self.requires.is_empty() && self.extras.values().chain(self.groups.values()).all(Vec::is_empty)
    }

    fn add_pyproject(&mut self, file: &InputFile, pyproject: &Pyproject) -> Result<()> {
        let text = |key| pyproject.get(&["project", key]).and_then(Value::as_str);
        let tables = |path: &[&str]| pyproject.get(path).and_then(Value::as_table).into_iter().flatten();
        self.name = text("name").and_then(|name| name.parse().ok()).or(self.name.take());
        self.python = text("requires-python").unwrap_or(&self.python).into();
        self.requires.extend(strings(pyproject.get(&["project", "dependencies"])));
        self.extras.extend(
            tables(&["project", "optional-dependencies"]).map(|(name, list)| (name.clone(), strings(Some(list)))),
        );

        let in_files = |setting: &Value| {
            let one = setting.get("file").and_then(Value::as_str).map(String::from);
            lines_of(file, one.into_iter().chain(strings(setting.get("file"))))
        };
        if let Some(setting) = pyproject.get(&["tool", "setuptools", "dynamic", "dependencies"]) {
            self.requires.extend(in_files(setting)?);
        }
        for (name, setting) in tables(&["tool", "setuptools", "dynamic", "optional-dependencies"]) {
            self.extras.insert(name.clone(), in_files(setting)?);
        }

        let groups: Table = tables(&["dependency-groups"]).map(|(name, list)| (name.clone(), list.clone())).collect();
        for name in groups.keys() {
            let (mut included, mut lines) = (vec![name.as_str()], Vec::new());
            for _ in 0..MOST_INCLUDES {
                let items = included.iter().filter_map(|name| groups.get(*name)?.as_array()).flatten();
                let (own, others): (Vec<_>, Vec<_>) = items.partition(|item| item.is_str());
                lines.extend(own.iter().filter_map(|item| item.as_str()).map(String::from));
                included = others.iter().filter_map(|item| item.get("include-group")?.as_str()).collect();
                included.sort_unstable();
                included.dedup();
            }
            self.groups.entry(name.clone()).or_default().extend(lines);
        }
        let of_uv = pyproject.get(&["tool", "uv", "dev-dependencies"]).map(|list| ("dev", list));
        for (name, list) in
            tables(&["tool", "pdm", "dev-dependencies"]).map(|(name, list)| (&**name, list)).chain(of_uv)
        {
            self.groups.entry(name.into()).or_default().extend(strings(Some(list)));
        }
        Ok(())
    }

    /// Beside a `[project]` that lists them itself, Poetry's own list of dependencies only says where they come from.
    fn add_poetry(&mut self, pyproject: &Pyproject, has_own_list: bool) {
        let Some(poetry) = pyproject.get(&["tool", "poetry"]) else { return };
        let entries = |table: Option<&Value>| table.and_then(Value::as_table).cloned().unwrap_or_default();
        let lines = |table: &Table| table.iter().flat_map(|(name, value)| from_poetry(name, value)).collect::<Vec<_>>();
        self.name = poetry.get("name").and_then(|name| name.as_str()?.parse().ok()).or(self.name.take());
        let mut all = entries(poetry.get("dependencies"));
        if let Some(Value::String(range)) = all.remove("python") {
            self.python = range;
        }
        let (optional, required): (Table, Table) =
            all.into_iter().partition(|(_, value)| value.get("optional") == Some(&true.into()));
        self.requires.extend(lines(&required).into_iter().filter(|_| !has_own_list));
        for (extra, names) in entries(poetry.get("extras")) {
            let names: Vec<Name> = strings(Some(&names)).iter().filter_map(|name| name.parse().ok()).collect();
            let is_named = |(name, _): &(String, Value)| name.parse().is_ok_and(|name| names.contains(&name));
            self.extras.insert(extra, lines(&optional.clone().into_iter().filter(is_named).collect()));
        }
        let groups =
            entries(poetry.get("group")).into_iter().map(|(name, group)| (name, entries(group.get("dependencies"))));
        for (name, table) in groups.chain([("dev".into(), entries(poetry.get("dev-dependencies")))]) {
            self.groups.entry(name).or_default().extend(lines(&table));
        }
    }

    fn add_setup_cfg(&mut self, file: &InputFile) -> Result<()> {
        for (section, key, value) in ini(&file.read()?) {
            let list = || match value.trim().strip_prefix("file:") {
                Some(paths) => lines_of(file, paths.split(',').map(|path| path.trim().to_owned())),
                // On one line, a semicolon parts requirements. On several, it starts a marker.
                None if !value.contains('\n') => {
                    Ok(logical_lines(&value.replace(';', "\n")).into_iter().map(|(_, line)| line).collect())
                }
                None => Ok(logical_lines(&value).into_iter().map(|(_, line)| line).collect()),
            };
            match (section.as_str(), key.replace('-', "_").as_str()) {
                ("metadata", "name") => self.name = value.parse().ok(),
                ("options", "python_requires") => self.python = value.trim().into(),
                ("options", "install_requires") => self.requires = list()?,
                ("options", "setup_requires") => self.for_setup = list()?,
                ("options.extras_require", _) => drop(self.extras.insert(key, list()?)),
                _ => {}
            }
        }
        // `%(name)s` stands for another extra's list.
        let written = self.extras.clone();
        for lines in self.extras.values_mut() {
            let expand = |line: String| match line.strip_prefix("%(").and_then(|rest| rest.strip_suffix(")s")) {
                Some(other) => written.get(other).cloned().unwrap_or_default(),
                None => vec![line],
            };
            *lines = lines.drain(..).flat_map(expand).flat_map(expand).filter(|line| !line.starts_with("%(")).collect();
        }
        Ok(())
    }
}

fn lines_of(beside: &InputFile, paths: impl Iterator<Item = String>) -> Result<Vec<String>> {
    let texts = paths.map(|path| beside.sibling(path).read()).collect::<Result<Vec<_>>>()?;
    Ok(texts.iter().flat_map(|text| logical_lines(text)).map(|(_, line)| line).collect())
}

/// Each section, key and value, as Python's `configparser` reads them.
fn ini(text: &str) -> Vec<(String, String, String)> {
    let (mut section, mut entries) = (String::new(), Vec::<(String, String, String)>::new());
    let mut indent = None;
    for line in text.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with(['#', ';'])) {
        let own = line.len() - line.trim_start().len();
        if let (true, Some((.., value))) = (indent.is_some_and(|indent| own > indent), entries.last_mut()) {
            value.extend(["\n", line.trim()]);
        } else if let Some((name, _)) = line.trim().strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            (section, indent) = (name.trim().into(), None);
        } else if let Some((key, value)) = line.split_once(['=', ':']) {
            entries.push((section.clone(), key.trim().to_lowercase(), value.trim().into()));
            indent = Some(own);
        }
    }
    entries
}

/// One of Poetry's dependencies, as a line for each of its options.
pub fn from_poetry(name: &str, value: &Value) -> Vec<String> {
    let line = |option: &Value| {
        let text = |key: &str| option.get(key).and_then(Value::as_str);
        let extras = Some(strings(option.get("extras")).join(",")).filter(|list| !list.is_empty());
        let extras = extras.map(|list| format!("[{list}]")).unwrap_or_default();
        let revision =
            text("rev").or(text("tag")).or(text("branch")).map(|name| format!("@{name}")).unwrap_or_default();
        let wanted = match (text("git"), text("url").or(text("path"))) {
            (Some(url), _) => format!(" @ git+{}{revision}", url.trim_start_matches("git+")),
            (None, Some(address)) => format!(" @ {address}"),
            (None, None) => specifiers(text("version").or(option.as_str()).unwrap_or("*")),
        };
        match marker_of(option) {
            marker if marker.is_empty() => format!("{name}{extras}{wanted}"),
            marker => format!("{name}{extras}{wanted} ; {marker}"),
        }
    };
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(line).collect()
}

/// PEP 440 has no "or", so the last alternative is taken, which as a rule is the newest.
fn specifiers(range: &str) -> String {
    let clause = |(operator, version): (String, String)| {
        let parts: Vec<_> = version
            .split('.')
            .map(|part| part.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default())
            .collect();
        let up_to = |kept: usize| format!(">={version},=={}.*", parts[..kept.min(parts.len())].join("."));
        match operator.as_str() {
            "^" => up_to(parts.iter().position(|part| *part != "0").unwrap_or(parts.len()) + 1),
            "~" => up_to(2),
            "" | "=" => format!("=={version}"),
            _ => format!("{operator}{version}"),
        }
    };
    Vec::from_iter(alternatives(range).pop().unwrap_or_default().into_iter().map(clause)).join(",")
}

#[cfg(test)]
mod tests {
    #[test]
    fn poetrys_ranges_become_specifiers() {
        for (range, expected) in [
            ("^1.2.3", ">=1.2.3,==1.*"),
            ("^0.2.3", ">=0.2.3,==0.2.*"),
            ("^0.0", ">=0.0,==0.0.*"),
            ("~1.2.3", ">=1.2.3,==1.2.*"),
            ("~=1.2", "~=1.2"),
            ("1.2.*", "==1.2.*"),
            ("^1 || >= 2 < 3", ">=2,<3"),
            ("*", ""),
        ] {
            assert_eq!(super::specifiers(range), expected, "{range}");
        }
    }
}
