//! What pyproject.toml says about building a project, and about its dependencies.

use toml::{Table, Value};

/// What installers assume of a project that names no backend (PEP 517).
const LEGACY_REQUIREMENT: &str = "setuptools>=40.8.0";

/// What a backend asks for once it runs, beyond `[build-system]`.
const ASKED_LATER: [(&str, &[&str]); 5] = [
    ("setuptools", &["wheel"]),
    ("hatchling", &["editables~=0.3"]),
    ("pdm", &["editables"]),
    ("scikit_build_core", &["cmake", "ninja"]),
    ("mesonpy", &["ninja", "patchelf; sys_platform == 'linux'"]),
];

#[derive(Clone)]
pub struct BuildSystem {
    pub requires: Vec<String>,
    /// Wanted by some versions of the backend, or on some machines.
    pub likely: Vec<String>,
}

#[derive(Default)]
pub struct Pyproject(pub Table);

pub fn strings(list: Option<&Value>) -> Vec<String> {
    list.and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).map(Into::into).collect()
}

impl Pyproject {
    pub fn get(&self, path: &[&str]) -> Option<&Value> {
        let (first, rest) = path.split_first()?;
        rest.iter().try_fold(self.0.get(*first)?, |value, key| value.get(key))
    }

    pub fn names_its_backend(&self) -> bool {
        self.get(&["build-system", "build-backend"]).is_some()
    }

    pub fn has_build_system(&self) -> bool {
        self.get(&["build-system", "requires"]).is_some()
    }

    pub fn build_system(&self) -> BuildSystem {
        let mut requires = strings(self.get(&["build-system", "requires"]));
        let backend = self.get(&["build-system", "build-backend"]).and_then(Value::as_str);
        if backend.is_none() {
            requires.push(LEGACY_REQUIREMENT.into());
        }
        let module = backend.unwrap_or("setuptools").split(['.', ':']).next();
        let later = ASKED_LATER.iter().filter(|(name, _)| Some(*name) == module).flat_map(|(_, asked)| *asked);
        BuildSystem { requires, likely: later.map(ToString::to_string).collect() }
    }

    /// The project's dependencies, as `Requires-Dist` would list them. `None` if only the backend can tell.
    pub fn dependencies(&self) -> Option<Vec<String>> {
        let project = self.0.get("project")?;
        if strings(project.get("dynamic")).iter().any(|field| field.ends_with("dependencies")) {
            return None;
        }
        let mut all = strings(project.get("dependencies"));
        for (extra, list) in project.get("optional-dependencies").and_then(Value::as_table).into_iter().flatten() {
            all.extend(strings(Some(list)).iter().map(|line| under(line, &format!("extra == '{extra}'"))));
        }
        Some(all)
    }
}

/// A requirement with a further condition.
pub fn under(requirement: &str, condition: &str) -> String {
    match requirement.split_once(';') {
        Some((plain, marker)) => format!("{plain} ; ({marker}) and ({condition})"),
        None => format!("{requirement} ; {condition}"),
    }
}
