//! One run of `uv pip compile`, in a folder that holds nothing of the project's.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use base64::Engine;
use toml::{Table, Value};
use url::Url;

use super::catalog::{Catalog, Location};
use super::solve::{Learnt, Problem, Scope};
use crate::builder::ecosystems::pypi::pep::Requirement;
use crate::builder::ecosystems::pypi::wants::{Loose, Source};
use crate::builder::ecosystems::pypi::{pep, upstream};
use crate::builder::model::PublicUrl;
use crate::builder::toolkit::tool;
use crate::console::{IoContext, Result, Upstream};

/// Gives uv's answer: a line for each package, with those that need it in a comment.
pub fn run(catalog: &Catalog<'_>, problem: &Problem<'_>, learnt: &Learnt, kept: &BTreeSet<String>) -> Result<String> {
    let scratch = tool::scratch()?;
    let write = |name: &str, lines: Vec<String>| {
        let path = scratch.path().join(name);
        fs::write(&path, lines.join("\n")).cannot("write", &path)
    };
    let line = |requirement: &Requirement| match (&problem.scope, requirement.marker.with_any_extras().text()) {
        (Scope::Everywhere(_), Some(marker)) => format!("{requirement} ; {marker}"),
        _ => requirement.to_string(),
    };
    let (tied, free): (Vec<_>, Vec<_>) = problem.loose.iter().partition(|one| one.home.is_some());
    let mut wanted: Vec<_> = free.iter().map(|one| line(&one.requirement)).collect();
    for stub in problem.pinned {
        wanted.push(format!(
            "{} @ {}",
            pep::with_extras(&stub.name, &stub.extras),
            file_url(&stub.write(scratch.path())?)
        ));
    }
    let offered = scratch.path().join("offered");
    fs::create_dir(&offered).cannot("create", &offered)?;
    learnt.sdists.values().try_for_each(|(stub, _)| stub.write(&offered).map(drop))?;
    write(
        "constraints.in",
        problem.constraints.iter().copied().map(line).chain(learnt.barred.iter().cloned()).collect(),
    )?;
    let provided = problem.provided.iter().map(|name| format!("{name}; python_version < '0'"));
    write("provided.in", provided.chain(problem.overrides.iter().copied().map(line)).collect())?;
    // uv keeps the versions that its output file has, wherever they still fit.
    write("solved.txt", kept.iter().cloned().collect())?;

    let mut uv = upstream::uv();
    upstream::without_settings(&mut uv)
        .current_dir(scratch.path())
        .args([
            "wanted.in",
            "-c",
            "constraints.in",
            "--override",
            "provided.in",
            "-o",
            "solved.txt",
            "--find-links",
            "offered",
        ])
        .args(["--no-build", "--annotation-style=line", "--config-file", "indexes.toml", "--python-version"])
        .args(match &problem.scope {
            Scope::Patch(patch) => {
                vec![
                    problem.target.python.with_patch(*patch).to_string(),
                    "--python-platform".into(),
                    problem.target.triple(),
                ]
            }
            Scope::Everywhere(oldest) => vec![oldest.to_string(), "--universal".into()],
        })
        .args(problem.allows_prereleases.then_some("--prerelease=allow"))
        // A secret that is broken over two lines would not be known for one.
        .env("UV_NO_WRAP", "1")
        .env("MACOSX_DEPLOYMENT_TARGET", "14.0");
    let (links, indexes) = add_sources(&mut uv, &mut wanted, catalog, problem.sources, learnt)?;
    write("wheelhouses.html", links)?;
    write("indexes.toml", vec![format!("index = {}", Value::from(indexes))])?;
    write("wanted.in", wanted)?;
    if !tied.is_empty() {
        // Only a project can tie a package to an index.
        let (mut sources, mut indexes) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for Loose { requirement, home, .. } in &tied {
            let Some(home) = home else { continue };
            let mut index = name_index(&mut uv, catalog, home, &format!("home{}", indexes.len()))?;
            let mut source = Table::from_iter([("index".into(), index["name"].clone())]);
            source.extend(line(requirement).split_once(';').map(|(_, marker)| ("marker".into(), marker.into())));
            let own = sources.entry(requirement.name.to_string()).or_default();
            if own.iter().all(|earlier: &Table| earlier.get("marker") != source.get("marker")) {
                own.push(source);
                index.insert("explicit".into(), true.into());
                indexes.push(index);
            }
        }
        let lines = Value::from(Vec::from_iter(tied.iter().map(|one| line(&one.requirement))));
        let (sources, indexes) = (Value::from(sources), Value::from(indexes));
        let project = format!("project = {{ name = 'sealift-wanted', version = '0', dependencies = {lines} }}");
        write("pyproject.toml", vec![project, format!("tool.uv = {{ sources = {sources}, index = {indexes} }}")])?;
        uv.arg("pyproject.toml");
    }
    tool::run(uv.args(["--find-links", "wheelhouses.html"]), "solve loose requirements").map_err(|error| {
        // Whatever else stops it may have kept it from versions that do exist.
        let has_judged =
            error.details().is_empty() || error.details().iter().any(|line| line.contains("No solution found"));
        if has_judged { error } else { error.because(Upstream::Unanswered) }
    })?;
    let solved = scratch.path().join("solved.txt");
    fs::read_to_string(&solved).cannot("read", &solved)
}

fn file_url(path: &Path) -> String {
    std::path::absolute(path).ok().and_then(|path| Url::from_file_path(path).ok()).map(String::from).unwrap_or_default()
}

/// Adds web pages of links to the lines of `wanted`. Gives links to the files on this machine, and uv's `index` setting.
fn add_sources(
    uv: &mut Command,
    wanted: &mut Vec<String>,
    catalog: &Catalog<'_>,
    sources: &[Source],
    learnt: &Learnt,
) -> Result<(Vec<String>, Vec<Table>)> {
    let (mut indexes, mut links) = (Vec::new(), Vec::new());
    for location in catalog.locations(sources, false) {
        match location {
            Location::Wheelhouse(wheelhouse) => {
                let paths = wheelhouse.files().filter_map(|(_, file)| file.path.as_deref());
                links.extend(paths.map(|path| format!("<a href=\"{}\"></a>", file_url(path).replace('&', "%26"))));
            }
            _ if catalog.fetcher.options.offline => {
                uv.env("UV_OFFLINE", "1");
            }
            Location::Index(listing) => {
                let (url, name) = (catalog.wants.upstreams.address(&listing)?, format!("index{}", indexes.len()));
                let index = indexes.push_mut(name_index(uv, catalog, url, &name)?);
                if learnt.forbidding.contains(&listing) {
                    index.insert("ignore-error-codes".into(), vec![403].into());
                }
            }
            Location::Links(url) => {
                wanted.push(format!("--find-links {}", catalog.project.secrets.reveal(url.as_url())?))
            }
        }
    }
    match indexes.last_mut() {
        Some(last) => drop(last.insert("default".into(), true.into())),
        None => {
            uv.arg("--no-index");
        }
    }
    Ok((links, indexes))
}

/// An index as uv's settings have it. Its login goes in the environment, where other users cannot read it.
fn name_index(uv: &mut Command, catalog: &Catalog<'_>, index: &PublicUrl, name: &str) -> Result<Table> {
    let url = catalog.project.secrets.reveal(index.as_url())?;
    let header = catalog.project.secrets.authorization(&url);
    let pair = header.as_ref().and_then(|value| match value.to_str().ok()?.split_once(' ')? {
        ("Basic", encoded) => String::from_utf8(base64::engine::general_purpose::STANDARD.decode(encoded).ok()?).ok(),
        (_, token) => Some(format!("__token__:{token}")),
    });
    if let Some((user, password)) = pair.as_ref().and_then(|pair| pair.split_once(':')) {
        let variable = |part| format!("UV_INDEX_{}_{part}", name.to_uppercase());
        uv.env(variable("USERNAME"), user).env(variable("PASSWORD"), password);
    }
    Ok(Table::from_iter([("name".into(), name.into()), ("url".into(), url.as_str().into())]))
}
