//! Loose specs, which npm solves with scripts and git off.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;
use std::str::FromStr;
use std::{env, fmt, fs};

use nodejs_semver::{Range, Version};
use serde_json::{Value, json};

use super::entry::{Entry, Source, is_name, is_tag, is_usual, split_name};
use super::lockfile::{Text, package_lock};
use super::project::TABLES;
use super::record::Tag;
use super::settings::Settings;
use super::upstream::{Upstreams, npm};
use crate::builder::ecosystem::Resolver;
use crate::builder::model::{Place, PublicUrl, Rule};
use crate::builder::project::InputFile;
use crate::builder::toolkit::tool;
use crate::console::{Error, IoContext, Result};
use crate::format::text_type;

/// How often npm is asked again, each time without one more run of denied versions.
const MOST_ROUNDS: usize = 32;
const PURPOSE: &str = "solve a loose package spec";
const NEEDS_LOCK: &str = "a package with git dependencies needs a lock file";

/// `name`, `name@range` or `name@tag`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spec {
    pub name: String,
    wanted: Option<String>,
}

impl FromStr for Spec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, wanted) = split_name(text.trim()).unwrap_or((text, ""));
        let wanted = Some(wanted.trim()).filter(|wanted| !wanted.is_empty());
        let spec = Self { name: name.trim().into(), wanted: wanted.map(Into::into) };
        let is_range = |text: &str| !text.contains([':', '/']) && Range::parse(text).is_ok();
        if is_name(&spec.name) && (spec.tag().is_some() || wanted.is_none_or(is_range)) {
            return Ok(spec);
        }
        Err(format!("`{text}` is not a package spec like esbuild, esbuild@^0.25 or @scope/name@next"))
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.wanted.as_ref().map_or(Ok(()), |wanted| write!(f, "@{wanted}"))
    }
}

text_type!(Spec);

impl Spec {
    pub fn tag(&self) -> Option<&str> {
        self.wanted.as_deref().filter(|word| is_tag(word))
    }

    /// Each spec is solved alone, as `npm install` or `npx` would meet it.
    pub fn manifest(&self) -> Value {
        json!({ "dependencies": { &self.name: self.wanted.as_deref().unwrap_or("*") } })
    }
}

pub struct Solver<'a> {
    pub upstreams: &'a Upstreams,
    /// The settings beside the manifest.
    pub settings: &'a Settings,
}

impl Solver<'_> {
    /// Solves a package.json, with the others as its workspaces. What the first asks for comes first.
    pub fn solve(
        &self,
        manifests: &[Value],
        place: &Place,
        resolver: &Resolver<'_>,
    ) -> Result<(Vec<Entry>, BTreeSet<Tag>)> {
        let policy = &resolver.project.policy;
        let (mut top, members) = (manifests[0].clone(), &manifests[1..]);
        let is_direct = |name: &str| TABLES.iter().any(|key| manifests[0][key].get(name).is_some());
        let mut overrides = BTreeMap::new();
        let (mut entries, mut tags) = (Vec::new(), BTreeSet::new());
        let registries = self.registries()?;
        let secrets = resolver.project.secrets.in_answers_of(registries.values());
        for round in 0..MOST_ROUNDS {
            let scratch = tool::scratch()?;
            top["workspaces"] = (0..members.len()).map(|number| number.to_string()).collect();
            for (key, range) in &overrides {
                top["overrides"][key] = Value::from(String::clone(range));
            }
            let folders = (0..members.len()).map(|number| scratch.path().join(number.to_string()));
            for (folder, manifest) in folders.zip(members).chain([(scratch.path().into(), &top)]) {
                let written = fs::create_dir_all(&folder)
                    .and_then(|()| fs::write(folder.join("package.json"), manifest.to_string()));
                written.cannot("write in", &folder)?;
            }
            match tool::run(&mut command(scratch.path(), &registries, resolver)?, PURPOSE) {
                Ok(_) => {}
                // There is no way round the denied version, which the policy will now report.
                Err(_) if round > 0 => break,
                Err(error) if error.details().iter().any(|line| line.contains("git")) => {
                    return Err(error.hint(NEEDS_LOCK));
                }
                Err(error) => return Err(error),
            }
            let lock = InputFile::named(&scratch.path().join("package-lock.json"));
            let text = Text::read(&lock, &secrets)?;
            (entries, tags) = (package_lock::read(&text)?, package_lock::tags(&text)?);
            entries.retain(|entry| !matches!(entry.source, Source::Included));
            // npm writes the shallowest copy of a name first.
            entries.sort_by_key(|entry| (!is_direct(&entry.name), entry.place.line));
            let avoidable = entries.iter().filter(|one| policy.rule_against_all("npm", &one.name).is_none());
            let mut with_rules =
                avoidable.filter_map(|one| Some((one, policy.rule_against("npm", &one.name, &one.version)?)));
            let Some((denied, rule)) = with_rules.next() else { break };
            let earlier = overrides
                .iter()
                .filter(|(key, _): &(&String, &String)| split_name(key).is_some_and(|(name, _)| name == denied.name));
            let (keys, mut ranges): (Vec<_>, Vec<_>) = earlier.map(|(key, range)| (key.clone(), range.clone())).unzip();
            ranges.extend(package_lock::ranges_for(&text, &denied.name)?);
            // Without the registry's list, as under `--offline`, versions are ruled out one by one.
            let listed = match self.upstreams.versions(&denied.name, self.settings, resolver.fetcher) {
                Err(error) if error.is_passing() => return Err(error),
                listed => listed.unwrap_or_default(),
            };
            let Some(narrower) = without(denied, rule, &listed, &ranges) else { break };
            let allows = |range: &Value| {
                let range = Range::parse(range.as_str().unwrap_or_default()).ok();
                range.zip(Version::parse(&denied.version).ok()).is_none_or(|(range, version)| range.satisfies(&version))
            };
            let direct: Vec<_> = TABLES.iter().filter(|key| top[**key].get(&denied.name).is_some_and(allows)).collect();
            for key in &direct {
                top[**key][&denied.name] = narrower.as_str().into();
            }
            if direct.is_empty() {
                let keys = keys.into_iter().chain([format!("{}@{}", denied.name, denied.version)]);
                overrides.extend(keys.map(|key| (key, narrower.clone())));
            }
        }
        Ok((entries.into_iter().map(|entry| portable(entry, place)).collect::<Result<_>>()?, tags))
    }

    /// The registries, by the name of npm's setting for each.
    fn registries(&self) -> Result<BTreeMap<String, PublicUrl>> {
        let default = self.upstreams.default_registry(&self.settings.registry)?;
        let scopes = self.upstreams.user_scopes().iter().chain(&self.settings.scopes);
        let scopes = scopes.map(|(scope, url)| (format!("{scope}:registry"), url.clone()));
        Ok(scopes.chain([("registry".into(), default)]).collect())
    }
}

fn command(folder: &Path, registries: &BTreeMap<String, PublicUrl>, resolver: &Resolver<'_>) -> Result<Command> {
    // npm runs a git dependency's `prepare` even with scripts off. Where it is too old to refuse
    // those, it is kept from git, and from the forges' tarballs by asking only the registry.
    let can_refuse = tool::run(npm().args(["config", "get", "allow-git"]), PURPOSE)?.trim_ascii() != b"undefined";
    let mut npm = npm();
    // `--force` lets it pick a package that is not for this machine.
    // With `--prefix` it looks for no workspace above, where another user could have left one.
    npm.current_dir(folder)
        .arg("--prefix=.")
        .args(["install", "--package-lock-only", "--force", "--ignore-scripts", "--git=false"])
        .arg(if can_refuse { "--allow-git=none" } else { "--replace-registry-host=always" })
        .args(["--package-lock=true", "--lockfile-version=3", "--omit-lockfile-registry-resolved=false"])
        .args(["--global=false", "--legacy-peer-deps=false", "--audit=false", "--fund=false", "--loglevel=error"])
        .args(resolver.fetcher.options.offline.then_some("--offline"))
        .args(resolver.project.policy.released_before.map(|time| {
            // npm allows the very moment that it is given.
            format!("--before={}", jiff::Timestamp::from_second(time.unix().cast_signed() - 1).unwrap_or_default())
        }));
    // Other users can read arguments, so addresses and credentials go in a file and in variables.
    let (secrets, mut npmrc) = (&resolver.project.secrets, String::new());
    for (setting, url) in registries {
        let url = secrets.reveal(url.as_url())?;
        npmrc += &format!("{setting}={}\n", json!(url.as_str()));
        // An inherited variable would win over the file.
        for (name, _) in env::vars_os().filter(|(name, _)| name.eq_ignore_ascii_case(format!("npm_config_{setting}"))) {
            npm.env_remove(name);
        }
        let credential = secrets.authorization(&url);
        if let Some((kind, secret)) = credential.as_ref().and_then(|value| value.to_str().ok()?.split_once(' ')) {
            let field = if kind == "Basic" { "_auth" } else { "_authToken" };
            npm.env(format!("npm_config_//{}{}:{field}", url.authority(), url.path()), secret);
        }
    }
    let path = folder.join(".npmrc");
    fs::write(&path, npmrc).cannot("write", &path)?;
    Ok(npm)
}

/// What all the ranges that allow a version have in common, less that version and the `listed` ones next to it that
/// the same rule denies. For a tag, it is all before them.
fn without(entry: &Entry, rule: &Rule, listed: &[String], ranges: &[String]) -> Option<String> {
    let denied = Version::parse(&entry.version).ok()?;
    // A prerelease as a bound would let npm pick other prereleases.
    let mut listed: Vec<_> = listed.iter().filter_map(|text| Version::parse(text).ok()).collect();
    listed.retain(|version| denied.is_prerelease() || !version.is_prerelease());
    listed.sort();
    let (below, above) = listed.split_at(listed.partition_point(|version| *version < denied));
    let is_denied = |version: &&Version| rule.denies("npm", &entry.name, &version.to_string());
    let lowest = below.iter().rev().take_while(is_denied).last().unwrap_or(&denied);
    let highest = above.iter().take_while(is_denied).last().unwrap_or(&denied);
    let ranges = ranges.iter().filter_map(|range| Range::parse(range).or(Range::parse(format!("<={denied}"))).ok());
    let others = Range::parse(format!("<{lowest} || >{highest}")).ok()?;
    let common = ranges.filter(|range| range.satisfies(&denied)).try_fold(others, |all, range| all.intersect(&range));
    common.map(|range| range.to_string())
}

/// Leaves out which mirror this machine solved with.
fn portable(mut entry: Entry, place: &Place) -> Result<Entry> {
    match &mut entry.source {
        Source::Registry(url) => drop(url.take_if(|url| is_usual(url, &entry.name, &entry.version))),
        Source::Git(_) => {
            return Err(Error::failed(format!("it needs {} from git", entry.name)).hint(NEEDS_LOCK));
        }
        _ => {}
    }
    Ok(Entry { place: place.clone(), declared: None, ..entry })
}
