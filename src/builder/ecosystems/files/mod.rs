//! `[[file]]`: plain files, by URL or from the project's folder.

mod fingerprint;
mod names;
mod profile;
mod record;
mod rehearse;
mod render;

use std::collections::{BTreeSet, HashMap};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use toml::Spanned;

use crate::builder::ecosystem::{self, Ecosystem, Pinned, Resolver};
use crate::builder::fetch::{Fetcher, Wanted, Ways};
use crate::builder::model::{Artifact, Checksum, Fetched, Handover, Missing, Place, Profile, PublicUrl, Purl};
use crate::builder::project::folders::{self, LocalFile, files_under};
use crate::builder::project::{Bounds, InputFile, Project};
use crate::builder::routes::RouteTable;
use crate::builder::toolkit::pin;
use crate::console::{Error, Result};
use crate::format::{BlobRef, Digest, NameRule};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    url: Option<Spanned<String>>,
    path: Option<Spanned<String>>,
    sha256: Option<String>,
}

pub struct Files {
    remote: Vec<Remote>,
    local: Vec<Local>,
    dir: PathBuf,
}

struct Remote {
    url: PublicUrl,
    sha256: Option<Checksum>,
    facts: Facts,
    place: Place,
}

struct Local {
    path: String,
    blob: BlobRef,
    place: Place,
}

#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Facts {
    /// The path of a local file, from the manifest's folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    /// A few digits of the digest of a URL's query: enough to see it change, and too few to give it away.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    query: Option<String>,
    /// Only a recorded file has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    served: Option<Served>,
}

/// What a task asked for besides a path, and what it was told of the file.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Served {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    query: String,
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    media_type: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    disposition: Option<String>,
}

/// A path without the parts that climb out of the manifest's folder.
fn served_as(path: &str) -> String {
    let parts = Path::new(path).components().filter_map(|part| match part {
        Component::Normal(name) => name.to_str(),
        _ => None,
    });
    format!("local/{}", parts.collect::<Vec<_>>().join("/"))
}

fn local_files(project: &Project, pattern: &Spanned<String>, pin: Option<Checksum>) -> Result<Vec<Local>> {
    let (manifest, place) = (&project.manifest, project.manifest.place(pattern));
    let mut paths = Vec::new();
    for named in manifest.expand(pattern)? {
        let top = manifest.dir().join(&named);
        paths.extend(folders::rebase(&files_under(&top)?, &top, &named));
    }
    // The lock cannot pin itself.
    let lock = manifest.lock_path();
    let included: Vec<_> = manifest.included_locks().collect();
    paths.retain(|path| {
        Some(path.as_os_str()) != lock.file_name() && !included.contains(&manifest.file.sibling(path).path)
    });
    if paths.is_empty() || (pin.is_some() && paths.len() > 1) {
        let problem =
            if paths.is_empty() { "holds no file" } else { "names several files, so it cannot have one `sha256`" };
        return Err(Error::bad_input(format!("`{}` {problem}", pattern.get_ref())).context(place));
    }
    let bounds = Bounds::new(manifest.dir_of(pattern), pattern.get_ref())?;
    for path in &paths {
        bounds.check(&manifest.dir().join(path)).map_err(|error| error.context(&place))?;
    }
    let mut locals = Vec::new();
    for LocalFile { path, blob } in folders::hash(project, &paths, &place)? {
        if let Some(pin) = pin.filter(|pin| pin.sha256() != Some(blob.sha256)) {
            let problem =
                format!("{path} does not match its digest: {pin} is pinned, but it has sha256:{}", blob.sha256);
            return Err(Error::refused(problem).context(place));
        }
        locals.push(Local { path, blob, place: place.clone() });
    }
    Ok(locals)
}

impl Remote {
    fn artifact(&self, checksum: Checksum, size: Option<u64>) -> Result<(Artifact, Facts)> {
        let name = Some(self.url.file_name()).filter(|name| !name.is_empty()).unwrap_or_else(|| self.url.host().into());
        let purl = Purl::new("generic", &name, "", &[("download_url", &self.url.to_string())])?;
        Ok((
            Artifact { url: Some(self.url.clone()), size, ..Artifact::new(purl, name, checksum, &self.place) },
            self.facts.clone(),
        ))
    }
}

impl Ecosystem for Files {
    const NAME: &'static str = "file";
    const PROFILE: &'static Profile = &profile::PROFILE;
    type Facts = Facts;
    type Shared = Option<Vec<record::Redirect>>;

    fn read(project: &Project, _locks: &[InputFile], _handover: &mut Handover) -> Result<Option<Self>> {
        let entries = project.manifest.get::<Vec<Spanned<Entry>>>(Self::NAME)?;
        let Some(entries) = entries.or(project.records.have(Self::NAME).then(Vec::new)) else { return Ok(None) };
        let mut files = Self { remote: Vec::new(), local: Vec::new(), dir: project.manifest.dir().into() };
        // The query is no part of the path that is served, or of what the fetcher is asked for.
        let mut queries = HashMap::new();
        for entry in &entries {
            let place = project.manifest.place(entry);
            let fault = |what: &str| Error::bad_input(what).context(&place);
            let Entry { url, path, sha256 } = entry.get_ref();
            let pin = |digits: &String| {
                Checksum::from_hex("sha256", digits.trim().trim_start_matches("sha256:"))
                    .ok_or_else(|| fault("`sha256` is not 64 hexadecimal digits"))
            };
            let sha256 = sha256.as_ref().map(pin).transpose()?;
            match (url, path) {
                (Some(url), None) => {
                    let whole = url.get_ref().split_once('?').map(|(_, query)| query);
                    let query = whole.filter(|_| sha256.is_none());
                    let query = query.map(|query| Digest::of(query.as_bytes()).short()[..6].to_owned());
                    let url = project.url(url)?;
                    if let Some((earlier, pin)) = queries.insert(url.clone(), (whole, sha256))
                        && earlier != whole
                        && (pin.is_none() || pin != sha256)
                    {
                        return Err(fault(&format!("{url} is named twice, with different queries"))
                            .hint("download one of them, and carry it by `path`"));
                    }
                    files.remote.push(Remote { url, sha256, facts: Facts { query, ..Facts::default() }, place });
                }
                (None, Some(pattern)) => files.local.extend(local_files(project, pattern, sha256)?),
                _ => return Err(fault("a `[[file]]` needs either `url` or `path`")),
            }
        }
        Ok(Some(files))
    }

    fn resolve(&self, resolver: &mut Resolver<'_>, previous: Pinned<Self>) -> Result<Pinned<Self>> {
        let earlier =
            previous.artifacts.iter().filter_map(|(artifact, facts)| Some(((artifact.url.as_ref()?, facts), artifact)));
        let earlier: HashMap<_, _> = earlier.collect();
        let mut pinned = Pinned::<Self>::default();
        let mut unpinned = Vec::new();
        for remote in &self.remote {
            match (remote.sha256, earlier.get(&(&remote.url, &remote.facts))) {
                (Some(checksum), _) => pinned.artifacts.push(remote.artifact(checksum, None)?),
                (None, Some(earlier)) => pinned.artifacts.push(remote.artifact(earlier.checksum, earlier.size)?),
                (None, None) => unpinned.push(remote),
            }
        }
        for (remote, outcome) in
            pin::fetch(resolver.fetcher, unpinned, |_| Wanted::default(), |one| Ok((&one.url).into()))?
        {
            match outcome {
                Ok(blob) => pinned.artifacts.push(remote.artifact(Checksum::Sha256(blob.sha256), Some(blob.size))?),
                Err(reason) => resolver.missing.push(Missing::new(&remote.url, [&remote.place], reason)),
            }
        }
        for Local { path, blob, place } in &self.local {
            let name = path.rsplit('/').next().unwrap_or(path);
            let artifact = Artifact::of_blob(Purl::new("generic", &served_as(path), "", &[])?, name, *blob, place);
            pinned.artifacts.push((artifact, Facts { path: Some(path.clone()), ..Facts::default() }));
        }
        Ok(pinned)
    }

    fn caches(&self, _artifact: &Artifact, facts: &Facts) -> Vec<PathBuf> {
        facts.path.iter().map(|path| self.dir.join(path)).collect()
    }

    fn add_recorded(&self, resolver: &Resolver<'_>, pinned: &mut Pinned<Self>) -> Result<()> {
        pinned.artifacts.extend(resolver.project.records.files(Self::NAME)?);
        let redirects =
            BTreeSet::from_iter(resolver.project.records.entries(Self::NAME)?.into_iter().map(|(one, _)| one));
        pinned.shared = Some(redirects.into_iter().collect());
        Ok(())
    }

    fn origin(_shared: &Self::Shared, _artifact: &Artifact, facts: &Facts) -> Option<String> {
        facts.path.clone()
    }

    fn name_rules() -> Vec<NameRule> {
        names::rules()
    }

    fn locate(&self, artifact: &Artifact, facts: &Facts, _fetcher: &Fetcher<'_>) -> Result<Ways> {
        let mut url = artifact.url.as_ref().ok_or_else(ecosystem::nowhere)?.as_url().clone();
        url.set_query(facts.served.as_ref().map(|served| served.query.as_str()).filter(|query| !query.is_empty()));
        Ok(url.into())
    }

    fn place(artifact: &Artifact, facts: &Facts) -> String {
        match &artifact.url {
            Some(url) => {
                format!("{}/{} {}", url.host(), url.path(), facts.served.as_ref().map_or("", |served| &served.query))
            }
            None => served_as(facts.path.as_ref().unwrap_or(&artifact.name)),
        }
    }

    fn render(redirects: &Self::Shared, files: &[Fetched<'_, Facts>], table: &mut RouteTable<'_>) -> Result<()> {
        render::render(redirects.as_deref().unwrap_or_default(), files, table)
    }
}
