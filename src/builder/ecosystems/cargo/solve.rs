//! Loose specs, solved by cargo in an empty project. Solving builds nothing.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;
use std::{fmt, fs};

use super::allowed::Allowed;
use super::lockfile::Contents;
use super::project::Unlocked;
use super::registry::{Registry, is_crate_name};
use super::upstream::Upstreams;
use super::{Crate, lockfile};
use crate::builder::ecosystem::Resolver;
use crate::builder::model::Checksum;
use crate::builder::project::InputFile;
use crate::builder::toolkit::tool;
use crate::console::{Error, IoContext, Result};
use crate::format::text_type;

const PURPOSE: &str = "solve a loose crate spec";

/// `name`, `name@1.2`, or `name[feature,other]@1.2`.
#[derive(Clone)]
pub struct Spec {
    pub name: String,
    features: Vec<String>,
    requirement: Option<semver::VersionReq>,
}

impl FromStr for Spec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || format!("`{text}` is not a crate spec like serde, serde@1.0 or serde[derive]@1.0");
        let (named, requirement) = text.split_once('@').map_or((text, None), |(named, rest)| (named, Some(rest)));
        let (name, features) = match named.trim().split_once('[') {
            Some((name, features)) => (name.trim(), features.strip_suffix(']').ok_or_else(wrong)?),
            None => (named.trim(), ""),
        };
        let features =
            features.split(',').map(str::trim).filter(|feature| !feature.is_empty()).map(Into::into).collect();
        let requirement = requirement.map(str::parse).transpose().map_err(|_| wrong())?;
        is_crate_name(name).then(|| Self { name: name.into(), features, requirement }).ok_or_else(wrong)
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        if !self.features.is_empty() {
            write!(f, "[{}]", self.features.join(","))?;
        }
        self.requirement.as_ref().map_or(Ok(()), |requirement| write!(f, "@{requirement}"))
    }
}

text_type!(Spec);

impl Spec {
    /// The Cargo.toml of a project that depends on this alone.
    pub fn project(&self) -> String {
        format!(
            "[package]\nname = \"sealift-solve\"\nversion = \"0.0.0\"\nedition = \"2021\"\n[lib]\npath = \"none.rs\"\n[workspace]\n\
             [dependencies.{}]\nversion = {}\nfeatures = {}\n",
            self.name,
            toml::Value::from(self.requirement.clone().unwrap_or_default().to_string()),
            toml::Value::from(self.features.clone()),
        )
    }
}

/// Each spec is solved alone, as `cargo add` or `cargo install` would meet it.
pub fn solve(spec: &Spec, upstreams: &Upstreams, resolver: &Resolver<'_>) -> Result<Vec<(Crate, Option<Checksum>)>> {
    let scratch = tool::scratch()?;
    let manifest = scratch.path().join("Cargo.toml");
    fs::write(&manifest, spec.project()).cannot("write", &manifest)?;
    let solution = within_policy(scratch.path(), &[manifest], upstreams, resolver)?;
    Ok(solution.crates.into_iter().map(|locked| (locked.id, locked.checksum)).collect())
}

pub fn solve_project(project: &Unlocked, upstreams: &Upstreams, resolver: &Resolver<'_>) -> Result<Contents> {
    let scratch = tool::scratch()?;
    within_policy(scratch.path(), &project.lay_out(&scratch.path().join("tree"))?, upstreams, resolver)
}

/// Solves the first of some manifests. Its lock may appear beside any of them.
fn within_policy(
    scratch: &Path,
    manifests: &[PathBuf],
    upstreams: &Upstreams,
    resolver: &Resolver<'_>,
) -> Result<Contents> {
    let manifest = &manifests[0];
    let solution = || {
        let lock = manifests.iter().map(|path| path.with_file_name("Cargo.lock")).find(|path| path.exists());
        lockfile::read(&InputFile::named(&lock.ok_or_else(|| Error::failed("cargo wrote no lock"))?), None)
    };
    tool::run(&mut with_upstream(manifest, upstreams, resolver)?, PURPOSE)?;
    let (freely, allowed) = (solution()?, Allowed { upstreams, resolver });
    let Some(breach) = allowed.breach(freely.crates.iter().map(|locked| &locked.id))? else { return Ok(freely) };

    let solved = allowed.serve_to(|index| {
        // With a home of its own, cargo keeps nothing of that index and uses no proxy for it.
        let mut cargo = generate_lockfile(manifest);
        cargo.env("CARGO_HOME", scratch).env("no_proxy", "*");
        tool::run(replace_default(&mut cargo, index), PURPOSE)
    })?;
    match solved {
        Ok(_) => solution(),
        Err(error) => {
            Err(error.details().iter().fold(breach.context("no solution keeps to the policy"), Error::detail))
        }
    }
}

fn replace_default<'a>(cargo: &'a mut Command, index: &str) -> &'a mut Command {
    cargo.args(["--config", "source.crates-io.replace-with=\"sealift-upstream\""]);
    cargo.env("CARGO_REGISTRIES_SEALIFT_UPSTREAM_INDEX", index)
}

fn generate_lockfile(manifest: &Path) -> Command {
    // From the root, where no other user can have left settings for cargo to find.
    let mut cargo = Command::new("cargo");
    cargo.current_dir("/").args(["generate-lockfile", "--quiet", "--manifest-path"]).arg(manifest);
    cargo
}

fn with_upstream(manifest: &Path, upstreams: &Upstreams, resolver: &Resolver<'_>) -> Result<Command> {
    let mut cargo = generate_lockfile(manifest);
    cargo.args(resolver.fetcher.options.offline.then_some("--offline"));
    if let (Some(url), token) =
        upstreams.effective(&Registry::default()).map(|(registry, token)| (index_url(&registry), token))?
    {
        replace_default(&mut cargo, &url);
        if let Some(token) = token {
            cargo
                .env("CARGO_REGISTRIES_SEALIFT_UPSTREAM_TOKEN", token)
                .env("CARGO_REGISTRIES_SEALIFT_UPSTREAM_CREDENTIAL_PROVIDER", "cargo:token");
        }
    }
    Ok(cargo)
}

/// Cargo insists on a sparse index's final slash.
fn index_url(registry: &Registry) -> Option<String> {
    let url = registry.url()?;
    Some(registry.sparse_url().map_or_else(|| url.into(), |sparse| format!("sparse+{sparse}")))
}
