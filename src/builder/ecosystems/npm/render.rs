//! One registry, in which each scope is a prefix of its own, and the settings that point the clients at it.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use nodejs_semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::entry::{Declared, registry_of, scope, tarball_path};
use super::review::Review;
use super::tarball::Contents;
use super::{Elsewhere, Facts, Package, Shared};
use crate::builder::fetch::Blobs;
use crate::builder::model::{Artifact, Checksum, Fetched, MultiHasher, PublicUrl};
use crate::builder::routes::{BINARY, JSON, RouteTable, Setting, Template};
use crate::builder::toolkit::shell::quote;
use crate::console::Result;
use crate::format::{Headers, Time, hex};
use crate::parallel;

pub const PREFIX: &str = "npm/";
/// Clients refuse a version with no date, or a recent one.
const UNKNOWN_DATE: &str = "2020-01-01T00:00:00Z";
/// Corepack asks for one version of these, at `NAME/VERSION`.
pub const PACKAGE_MANAGERS: [&str; 4] = ["@yarnpkg/cli-dist", "npm", "pnpm", "yarn"];
const PROBES: [&str; 4] = ["/-/npm/v1/keys", "/-/npm/v1/user", "/-/ping", "/-/whoami"];

/// One version in a packument.
pub struct Listed<'a> {
    package: &'a Package,
    /// Its object, cut off where the tarball's address starts.
    opening: String,
    released: Option<Time>,
    is_carried: bool,
    /// Whether it is there for more than `keep`.
    is_current: bool,
}

/// What is read out of a tarball.
#[derive(Serialize, Deserialize)]
struct Derived {
    object: Value,
    checksums: Vec<Checksum>,
    license: Option<String>,
    declared: Declared,
    shrinkwrapped: Vec<(String, String, PublicUrl)>,
}

pub struct Release<'a> {
    file: &'a Fetched<'a, Facts>,
    package: &'a Package,
    pub listed: Listed<'a>,
    license: Option<String>,
    declared: Declared,
    shrinkwrapped: Vec<(String, String, PublicUrl)>,
}

impl<'a> Listed<'a> {
    pub fn new(package: &'a Package, object: &Value, checksums: impl IntoIterator<Item = Checksum>) -> Self {
        let digests = checksums.into_iter().map(|checksum| match checksum {
            Checksum::Sha512(bytes) => {
                format!(r#""integrity":"sha512-{}","#, base64::engine::general_purpose::STANDARD.encode(bytes))
            }
            Checksum::Sha1(bytes) => format!(r#""shasum":"{}","#, hex(&bytes)),
            Checksum::Sha256(_) => String::new(),
        });
        let mut opening = object.to_string();
        opening.pop();
        opening += &format!(r#","dist":{{{}"tarball":""#, digests.collect::<String>());
        Self { package, opening, released: None, is_carried: false, is_current: true }
    }

    pub fn carried(self, artifact: &Artifact) -> Self {
        Self { released: artifact.released, is_carried: true, is_current: artifact.dropped.is_none(), ..self }
    }

    pub fn elsewhere(Elsewhere { package, checksum, limits }: &'a Elsewhere) -> Self {
        let mut fields = json!(limits).as_object().cloned().unwrap_or_default();
        fields.retain(|_, list| *list != json!([]));
        fields.extend([("name".into(), json!(package.name)), ("version".into(), json!(package.version))]);
        Self::new(package, &fields.into(), *checksum)
    }

    pub fn path(&self) -> String {
        tarball_path(&self.package.name, &self.package.version)
    }

    fn write(&self, document: &mut Template) {
        document.push(&self.opening).url_of(PREFIX).push(self.path()).push("\"}}");
    }
}

impl<'a> Release<'a> {
    pub fn derive(file: &'a Fetched<'a, Facts>, package: &'a Package, blobs: Blobs<'_>) -> Result<Self> {
        let read = || {
            let contents = Contents::read(blobs.open(file.blob)?)?;
            Ok(Derived {
                object: contents.version_object(&package.name, &package.version),
                checksums: blobs.sums(file.blob, MultiHasher::all())?.others,
                license: contents.license().map(Into::into),
                declared: contents.declared(),
                shrinkwrapped: contents.shrinkwrapped,
            })
        };
        let Derived { object, checksums, license, declared, shrinkwrapped } =
            blobs.noted(&format!("{}@{}", package.name, package.version), file.blob, read)?;
        let listed = Listed::new(package, &object, checksums).carried(file.artifact);
        Ok(Self { file, package, listed, license, declared, shrinkwrapped })
    }
}

/// Serves a package's documents. Of two that are for one version, the later counts.
pub fn documents<'a>(
    name: &str,
    listed: impl IntoIterator<Item = &'a Listed<'a>>,
    upstream_tags: &[(&str, &str)],
    shared: &Shared,
    table: &mut RouteTable<'_>,
) -> Result<()> {
    let keyed = listed.into_iter().map(|one| ((Version::parse(&one.package.version).ok(), &one.package.version), one));
    let versions = Vec::from_iter(BTreeMap::from_iter(keyed).into_values());
    table.document(&format!("{PREFIX}{name}"), JSON, packument(name, &versions, upstream_tags, shared))?;
    for release in versions.iter().filter(|_| PACKAGE_MANAGERS.contains(&name)) {
        let mut document = Template::default();
        release.write(&mut document);
        table.document(&format!("{PREFIX}{name}/{}", release.package.version), JSON, document)?;
    }
    Ok(())
}

/// Only corepack needs variables, and only for a package manager that is carried.
pub fn set_up_corepack(table: &mut RouteTable<'_>) {
    table.variables(&[
        ("COREPACK_INTEGRITY_KEYS", Setting::Text("0")),
        ("COREPACK_NPM_REGISTRY", Setting::UrlOf("npm")),
    ]);
}

pub fn render(shared: &Shared, files: &[Fetched<'_, Facts>], table: &mut RouteTable<'_>) -> Result<()> {
    let blobs = table.blobs;
    let packages: Vec<_> = files.iter().filter_map(|file| Some((file, file.facts.package()?))).collect();
    let releases = parallel::map(&packages, |(file, package)| {
        Release::derive(file, package, blobs).map_err(|error| {
            error.context(&file.artifact.purl).hint("pin another version of it, or take it out of `folders`")
        })
    });
    let releases = releases.into_iter().collect::<Result<Vec<_>>>()?;

    let mut by_name: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for release in &releases {
        table.artifact(
            &format!("{PREFIX}{}", release.listed.path()),
            BINARY,
            release.file,
            release.license.as_deref(),
        )?;
    }
    let elsewhere: Vec<_> = shared.elsewhere.values().map(Listed::elsewhere).collect();
    for listed in elsewhere.iter().chain(releases.iter().map(|release| &release.listed)) {
        by_name.entry(listed.package.name.as_str()).or_default().push(listed);
    }
    by_name.iter().try_for_each(|(name, listed)| documents(name, listed.iter().copied(), &[], shared, table))?;
    let shrinkwrapped = shrinkwrapped(&releases);
    original_addresses(files, &shrinkwrapped, &by_name.into_keys().collect(), table)?;
    shared.default_registry.iter().try_for_each(|url| table.origin(url, PREFIX))?;
    table.misses(PREFIX, Headers::default(), &PROBES)?;
    for warning in warnings(shared, &releases) {
        table.warn(warning);
    }

    let default = shared.default_registry.as_ref().map(ToString::to_string).unwrap_or_default();
    let urls = releases.iter().map(|release| release.package);
    let urls = urls.flat_map(|one| one.registries.iter().chain(&one.scope_registry).chain(&one.urls));
    let urls: Vec<_> = urls.chain(shrinkwrapped.iter().map(|(url, _)| *url)).collect();
    let by_url = files
        .iter()
        .filter(|file| matches!(file.facts, Facts::Url { .. }))
        .filter_map(|file| file.artifact.url.as_ref());
    table.setup(script(&default, replaced_host(shared, &urls), &plain_hosts(urls.iter().copied().chain(by_url))));
    if releases.iter().any(|release| PACKAGE_MANAGERS.contains(&release.package.name.as_str())) {
        set_up_corepack(table);
    }
    Ok(())
}

pub fn absent(table: &mut RouteTable<'_>) -> Result<()> {
    table.system_setup(script("", "npmjs", ""));
    table.misses(PREFIX, Headers::default(), &PROBES)
}

fn script(default_registry: &str, replaced_host: &str, plain_hosts: &str) -> String {
    let [default, replaced, plain] = [default_registry, replaced_host, plain_hosts].map(quote);
    let script = include_str!("setup.sh");
    format!(
        "{script}\nsealift_npm {default} {replaced} {plain}\nunset -f sealift_npm sealift_npm_files sealift_npmrc\n"
    )
}

/// The hosts that locks name with `http:`, as the rest of a list in YAML.
fn plain_hosts<'a>(urls: impl Iterator<Item = &'a PublicUrl>) -> String {
    let hosts = urls.filter(|url| url.as_url().scheme() == "http").filter_map(|url| url.as_url().host_str());
    let hosts: BTreeSet<_> =
        hosts.filter(|host| host.bytes().all(|b| b.is_ascii_alphanumeric() || b".-_".contains(&b))).collect();
    hosts.iter().map(|host| format!("\"{host}\", ")).collect()
}

/// The carried files at the addresses by which packages' own shrinkwraps know them.
fn shrinkwrapped<'a>(releases: &'a [Release<'a>]) -> Vec<(&'a PublicUrl, &'a Fetched<'a, Facts>)> {
    let by_id: BTreeMap<_, _> =
        releases.iter().map(|one| ((&one.package.name, &one.package.version), one.file)).collect();
    // A package may not give a file any address that it likes.
    let listed = releases.iter().flat_map(|release| &release.shrinkwrapped).filter(|(name, version, url)| {
        registry_of(url, name).is_some() && url.file_name().ends_with(&format!("-{version}.tgz"))
    });
    listed.filter_map(|(name, version, url)| Some((url, *by_id.get(&(name, version))?))).collect()
}

/// npm's `replace-registry-host`. Before version 11, `always` also breaks git URLs, so one host is named where that is enough.
fn replaced_host<'a>(shared: &Shared, urls: &[&'a PublicUrl]) -> &'a str {
    let mut hosts = urls.iter().filter_map(|url| url.as_url().host_str());
    let first = hosts.next().unwrap_or("npmjs");
    if shared.has_git && hosts.all(|host| host == first) { first } else { "always" }
}

/// `versions` are in ascending order.
fn packument(name: &str, versions: &[&Listed<'_>], upstream_tags: &[(&str, &str)], shared: &Shared) -> Template {
    let numbers = || versions.iter().map(|release| release.package.version.as_str());
    let rank = |one: &&&Listed<'_>| (one.is_carried, one.is_current, !one.package.version.contains('-'));
    let latest = versions.iter().max_by_key(rank).map(|one| one.package.version.as_str());
    let tagged = shared.packages.iter().filter(|(spec, _)| spec.name == name);
    let tagged = tagged.filter_map(|(spec, solved)| Some((spec.tag()?, Some(solved.version.as_str()))));
    let solved = shared.packages.values().chain(shared.projects.values()).flat_map(|solved| &solved.tags);
    let recorded = solved.chain(&shared.tags).filter(|one| one.name == name);
    let recorded = recorded.map(|one| (one.tag.as_str(), Some(one.version.as_str())));
    let upstream = upstream_tags.iter().map(|(tag, version)| (*tag, Some(*version)));
    let tags = BTreeMap::from_iter([("latest", latest)].into_iter().chain(upstream).chain(recorded).chain(tagged));
    let date = |release: &&Listed| release.released.map_or(UNKNOWN_DATE.into(), |time| time.to_string());
    let (first, last) = (versions.iter().map(date).min(), versions.iter().map(date).max());
    let mut times: Map<_, _> = numbers().map(Into::into).zip(versions.iter().map(date).map(Value::from)).collect();
    times.extend([("created".into(), json!(first)), ("modified".into(), json!(last))]);

    let mut head = json!({ "name": name, "dist-tags": tags, "modified": last, "time": times }).to_string();
    head.pop();
    let mut document = Template::from(head + r#","versions":{"#);
    for (index, release) in versions.iter().enumerate() {
        document.push(if index == 0 { "" } else { "," }).push(format!("\"{}\":", release.package.version));
        release.write(&mut document);
    }
    document.push("}}\n");
    document
}

/// Makes the URLs in lock files work: as they are in stand-in mode, and otherwise as npm rewrites
/// them, which is by putting its registry in place of the host and keeping the whole path.
fn original_addresses<'a>(
    files: &'a [Fetched<'a, Facts>],
    shrinkwrapped: &[(&PublicUrl, &'a Fetched<'a, Facts>)],
    names: &BTreeSet<&str>,
    table: &mut RouteTable<'_>,
) -> Result<()> {
    let mut rewritten = Vec::new();
    let mut taken = BTreeMap::new();
    for file in files.iter().filter(|file| !matches!(file.facts, Facts::Module { .. })) {
        let package = file.facts.package();
        for url in package.map_or(Vec::from_iter(&file.artifact.url), |package| package.urls.iter().collect()) {
            table.file_at(url, file, None)?;
            rewritten.push((url.clone(), file));
        }
        let Some(Package { name, version, registries, scope_registry, .. }) = package else { continue };
        registries.iter().try_for_each(|url| table.origin(url, PREFIX))?;
        if let Some((url, scope)) = scope_registry.as_ref().zip(scope(name)) {
            table.origin(&url.below(scope).below(""), &format!("{PREFIX}{scope}/"))?;
        }
        let path = tarball_path(name, version);
        let with_paths = registries.iter().chain(scope_registry).filter(|url| url.as_url().path() != "/");
        rewritten.extend(with_paths.map(|url| (url.below(&path), file)));
        taken.insert(path, file.blob);
    }
    for (url, file) in shrinkwrapped {
        table.file_at(url, file, None)?;
        rewritten.push(((*url).clone(), file));
    }
    for (url, file) in rewritten {
        let path = url.path();
        if names.contains(path.as_str()) || *taken.entry(path.clone()).or_insert(file.blob) != file.blob {
            table.warn(format_args!("npm will find {url} only in stand-in mode, since another file has its path"));
        } else {
            table.artifact(&format!("{PREFIX}{path}"), BINARY, file, None)?;
        }
    }
    Ok(())
}

fn warnings(shared: &Shared, releases: &[Release<'_>]) -> BTreeSet<String> {
    let mut reviews = BTreeMap::new();
    for Release { file, package, .. } in releases {
        for input in &file.artifact.by {
            let review = reviews.entry(input).or_insert_with(|| Review::new(input, &shared.platforms));
            review.add(&package.name, &package.version);
        }
    }
    let mut warnings = BTreeSet::new();
    for Release { file, package, declared, .. } in releases.iter().filter(|release| !release.package.reviewed) {
        let id = format!("{}@{}", package.name, package.version);
        for review in file.artifact.by.iter().filter_map(|input| reviews.get(input)) {
            warnings.extend(review.dropped(&id, declared).into_iter().chain(review.script(&id, declared)));
        }
    }
    warnings
}
