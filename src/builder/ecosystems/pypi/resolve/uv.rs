//! One run of `uv pip compile`, in a folder that holds nothing of the project's.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use base64::Engine;
use url::Url;

use super::catalog::{Catalog, Location};
use super::solve::{Learnt, Problem};
use crate::builder::ecosystems::pypi::wants::Source;
use crate::builder::ecosystems::pypi::{pep, upstream};
use crate::builder::model::PublicUrl;
use crate::builder::toolkit::tool;
use crate::console::{IoContext, Result};

/// Gives uv's answer: a line for each package, with those that need it in a comment.
pub fn run(catalog: &Catalog<'_>, problem: &Problem<'_>, learnt: &Learnt, kept: &BTreeSet<String>) -> Result<String> {
    let scratch = tool::scratch()?;
    let write = |name: &str, lines: Vec<String>| {
        let path = scratch.path().join(name);
        fs::write(&path, lines.join("\n")).cannot("write", &path)
    };
    let mut wanted: Vec<_> = problem.loose.iter().map(ToString::to_string).collect();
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
        problem.constraints.iter().map(ToString::to_string).chain(learnt.barred.iter().cloned()).collect(),
    )?;
    write("provided.in", problem.provided.iter().map(|name| format!("{name}; python_version < '0'")).collect())?;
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
        .args([
            "--no-build",
            "--annotation-style=line",
            "--python-platform",
            &problem.target.triple(),
            "--python-version",
        ])
        .arg(format!("{}.{}", problem.target.python, learnt.patch))
        .args(problem.allows_prereleases.then_some("--prerelease=allow"))
        // A secret that is broken over two lines would not be known for one.
        .env("UV_NO_WRAP", "1")
        .env("MACOSX_DEPLOYMENT_TARGET", "14.0");
    write("wheelhouses.html", add_sources(&mut uv, &mut wanted, catalog, problem.sources)?)?;
    write("wanted.in", wanted)?;
    tool::run(uv.args(["--find-links", "wheelhouses.html"]), "solve loose requirements")?;
    let solved = scratch.path().join("solved.txt");
    fs::read_to_string(&solved).cannot("read", &solved)
}

fn file_url(path: &Path) -> String {
    std::path::absolute(path).ok().and_then(|path| Url::from_file_path(path).ok()).map(String::from).unwrap_or_default()
}

/// Names the indexes to uv, adds web pages of links to the lines of `wanted`, and gives links to the files on this machine.
fn add_sources(
    uv: &mut Command,
    wanted: &mut Vec<String>,
    catalog: &Catalog<'_>,
    sources: &[Source],
) -> Result<Vec<String>> {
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
                indexes.push(with_credentials(catalog, catalog.wants.upstreams.address(&listing)?)?)
            }
            Location::Links(url) => {
                wanted.push(format!("--find-links {}", catalog.project.secrets.reveal(url.as_url())?))
            }
        }
    }
    // In the environment, where other users cannot read a credential.
    match indexes.pop() {
        Some(last) => {
            uv.env("UV_DEFAULT_INDEX", last).envs((!indexes.is_empty()).then(|| ("UV_INDEX", indexes.join(" "))))
        }
        None => uv.arg("--no-index"),
    };
    Ok(links)
}

fn with_credentials(catalog: &Catalog<'_>, index: &PublicUrl) -> Result<String> {
    let mut url = catalog.project.secrets.reveal(index.as_url())?;
    let header = catalog.project.secrets.authorization(&url);
    let pair = header.as_ref().and_then(|value| match value.to_str().ok()?.split_once(' ')? {
        ("Basic", encoded) => String::from_utf8(base64::engine::general_purpose::STANDARD.decode(encoded).ok()?).ok(),
        (_, token) => Some(format!("__token__:{token}")),
    });
    if let Some((user, password)) = pair.as_ref().and_then(|pair| pair.split_once(':')) {
        let encode = |text| percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string();
        // Only a URL without a host can refuse these.
        let _ = url.set_username(&encode(user)).and(url.set_password(Some(&encode(password))));
    }
    Ok(url.into())
}
