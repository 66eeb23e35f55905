//! Works out where each package is needed in the older locks of Poetry and PDM, which give it no marker.

use std::collections::{HashMap, HashSet};

use toml::{Spanned, Table, Value};

use super::graph::{self, Edge};
use super::poetry::Package;
use crate::builder::ecosystems::pypi::pep::{Marker, Name, Requirement};
use crate::builder::ecosystems::pypi::pyproject::{Pyproject, strings};
use crate::builder::ecosystems::pypi::target::{Python, Targets};

/// Poetry's ranges are PEP 440's with `||`, `^`, `~`, spaces for commas, and bare versions. Gives the clauses of each
/// alternative, as an operator and a version.
pub fn alternatives(range: &str) -> Vec<Vec<(String, String)>> {
    let clause = |clause: &str| {
        let (operator, version) = clause.split_at(clause.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
        (operator.trim_end_matches('v').to_owned(), version.to_owned())
    };
    let clauses = |option: &str| {
        let tight = ["<", ">", "=", "^", "~"]
            .iter()
            .fold(option.to_owned(), |text, sign| text.replace(&format!("{sign} "), sign));
        tight.split([',', ' ']).filter(|part| !["", "*"].contains(part)).map(clause).collect()
    };
    range.replace("||", "|").split('|').map(clauses).collect()
}

pub fn allows(range: &str, python: Python) -> bool {
    let clause = |(operator, version): &(String, String)| match operator.as_str() {
        "^" => format!(">={version},=={}.*", version.split('.').next().unwrap_or(version)),
        "~" => format!(">={version},=={}.*", version.split('.').take(2).collect::<Vec<_>>().join(".")),
        "" | "=" => {
            format!("=={}.*", version.split('.').take(2).filter(|part| *part != "*").collect::<Vec<_>>().join("."))
        }
        _ => format!("{operator}{version}"),
    };
    alternatives(range).iter().any(|clauses| clauses.iter().all(|one| python.is_in(&clause(one))))
}

/// The conditions of one of Poetry's dependencies, as a marker. It is empty if there are none.
pub fn marker_of(option: &Value) -> String {
    let text = |key: &str| option.get(key).and_then(Value::as_str);
    let python = text("python").map(|range| {
        let allowed = Python::usual().filter(|python| allows(range, *python));
        allowed.fold("python_version < '3'".to_owned(), |any, python| format!("{any} or python_version == '{python}'"))
    });
    let conditions =
        [text("markers").map(Into::into), text("platform").map(|name| format!("sys_platform == '{name}'")), python];
    conditions.iter().flatten().map(|condition| format!("({condition})")).collect::<Vec<_>>().join(" and ")
}

/// The names in a list of PEP 508 lines or in one of Poetry's tables. A condition that cannot be read counts as true.
fn dependencies(list: &Value) -> Vec<(Name, Marker)> {
    let lines = strings(Some(list)).into_iter().filter_map(|line| Requirement::read(&line).ok());
    let mut found: Vec<_> = lines.map(|line| (line.name, line.marker)).collect();
    for (name, value) in list.as_table().into_iter().flatten() {
        for option in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            found.extend(name.parse().ok().map(|name| (name, Marker::read(&marker_of(option)).unwrap_or_default())));
        }
    }
    found
}

fn own_dependencies(pyproject: &Pyproject) -> Vec<(Name, Marker)> {
    let lists: [&[&str]; 3] =
        [&["project", "dependencies"], &["tool", "poetry", "dependencies"], &["tool", "poetry", "dev-dependencies"]];
    let groups: [&[&str]; 4] = [
        &["project", "optional-dependencies"],
        &["dependency-groups"],
        &["tool", "pdm", "dev-dependencies"],
        &["tool", "poetry", "group"],
    ];
    let groups = groups.iter().filter_map(|path| pyproject.get(path)?.as_table()).flat_map(Table::values);
    let groups = groups.map(|group| group.get("dependencies").unwrap_or(group));
    lists.iter().filter_map(|path| pyproject.get(path)).chain(groups).flat_map(dependencies).collect()
}

/// Where each package is needed, where else it may be, and where it may be with a usual kernel.
pub fn follow(packages: &[Spanned<Package>], pyproject: Option<&Pyproject>, targets: &Targets) -> Vec<[Targets; 3]> {
    let packages: Vec<_> = packages.iter().map(Spanned::get_ref).collect();
    let mut by_name = HashMap::<_, Vec<_>>::new();
    packages.iter().enumerate().for_each(|(at, package)| by_name.entry(&package.name).or_default().push(at));
    let edges_to = |wanted: Vec<(Name, Marker)>| -> Vec<Edge> {
        wanted
            .iter()
            .flat_map(|(name, marker)| by_name.get(name).into_iter().flatten().map(|at| (*at, *marker)))
            .collect()
    };
    let edges: Vec<_> =
        packages.iter().map(|package| edges_to(package.dependencies.iter().flat_map(dependencies).collect())).collect();
    let mut roots = edges_to(pyproject.map(own_dependencies).unwrap_or_default());
    let from_others = edges.iter().enumerate().flat_map(|(from, edges)| edges.iter().map(move |(to, _)| (from, *to)));
    let wanted: HashSet<_> = from_others
        .filter(|(from, to)| packages[*from].name != packages[*to].name)
        .map(|(_, to)| to)
        .chain(roots.iter().map(|(at, _)| *at))
        .collect();
    roots.extend((0..packages.len()).filter(|at| !wanted.contains(at)).map(|at| (at, Marker::default())));

    let reached = packages.iter().zip(graph::needed(&edges, &roots, targets));
    reached
        .map(|(package, (reached, perhaps))| {
            let has_siblings = by_name[&package.name].iter().any(|at| packages[*at].version != package.version);
            // Without the project's own list, any package may be on it.
            let possible = |reached: &Targets| {
                let among = if pyproject.is_some() { reached } else { targets };
                among.iter().copied().filter(|target| allows(&package.python, target.python)).collect()
            };
            let (at_all, usually) = (possible(&(&reached | &perhaps)), possible(&reached));
            [if has_siblings { Targets::new() } else { reached }, at_all, usually]
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::{Python, allows};

    #[test]
    fn poetrys_ranges_allow_the_right_pythons() {
        for (range, expected) in [
            ("^3.13", "3.13 3.14 3.15"),
            ("~3.9", "3.9"),
            (">= 3.9 < 3.11", "3.9 3.10"),
            ("~2.7 || >=3.10.2,!=3.11.*,<3.13", "3.10 3.12"),
            ("3.11.4", "3.11"),
            ("*", "3.8 3.9 3.10 3.11 3.12 3.13 3.14 3.15"),
        ] {
            let allowed: Vec<_> =
                Python::usual().filter(|python| allows(range, *python)).map(|python| python.to_string()).collect();
            assert_eq!(allowed.join(" "), expected, "{range}");
        }
    }
}
