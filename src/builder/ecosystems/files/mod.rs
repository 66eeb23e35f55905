//! `[[file]]`: plain files, by URL or from the project's folder.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use toml::Spanned;

use crate::builder::ecosystem::{Ecosystem, Fetched, Handover, Pinned, Resolver};
use crate::builder::fetch::{Bounds, Wanted, files_under};
use crate::builder::input::InputFile;
use crate::builder::model::{Artifact, Checksum, Missing, Place, PublicUrl, Purl};
use crate::builder::parallel;
use crate::builder::project::Project;
use crate::builder::rehearse::{Install, Miss, Remedy};
use crate::builder::site::{BINARY, Site};
use crate::console::{Error, Result};
use crate::format::{BlobRef, Digest};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    url: Option<Spanned<String>>,
    path: Option<Spanned<String>>,
    sha256: Option<String>,
}

#[derive(Serialize)]
pub struct Files {
    remote: Vec<Remote>,
    local: Vec<Local>,
    #[serde(skip)]
    dir: PathBuf,
}

#[derive(Serialize)]
struct Remote {
    url: PublicUrl,
    sha256: Option<Checksum>,
    facts: Facts,
    place: Place,
}

#[derive(Serialize)]
struct Local {
    path: String,
    blob: BlobRef,
    place: Place,
}

#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Facts {
    /// Of a local file, from the manifest's folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    /// A few digits of the digest of a URL's query: enough to see it change, and too few to give it away.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    query: Option<String>,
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
        let found = files_under(&top)?;
        paths.extend(
            found
                .iter()
                .map(|file| named.join(file.strip_prefix(&top).unwrap_or(file)).components().collect::<PathBuf>()),
        );
    }
    // The lock cannot pin itself.
    let lock = manifest.lock_path();
    paths.retain(|path| Some(path.as_os_str()) != lock.file_name());
    if paths.is_empty() || (pin.is_some() && paths.len() > 1) {
        let problem =
            if paths.is_empty() { "holds no file" } else { "names several files, so it cannot have one `sha256`" };
        return Err(Error::bad_input(format!("`{}` {problem}", pattern.get_ref())).context(place));
    }
    let bounds = Bounds::new(manifest.dir(), pattern.get_ref())?;
    let read = parallel::read(&paths, |path| {
        let on_disk = manifest.dir().join(path);
        bounds.check(&on_disk)?;
        let blob = project.hints.scan(&on_disk, false)?;
        if let Some(pin) = pin.filter(|pin| pin.sha256() != Some(blob.sha256)) {
            let found = blob.sha256;
            return Err(Error::refused(format!(
                "{} does not match its digest: {pin} is pinned, but it has sha256:{found}",
                path.display()
            )));
        }
        let path =
            path.to_str().ok_or_else(|| Error::bad_input(format!("the name {} is not UTF-8", path.display())))?;
        Ok(Local { path: path.into(), blob, place: place.clone() })
    });
    read.into_iter().collect::<Result<_>>().map_err(|error| error.context(place))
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
    type Facts = Facts;
    type Shared = ();

    fn read(project: &Project, _locks: &[InputFile], _handover: &mut Handover) -> Result<Option<Self>> {
        let Some(entries) = project.manifest.get::<Vec<Spanned<Entry>>>(Self::NAME)? else { return Ok(None) };
        let mut files = Self { remote: Vec::new(), local: Vec::new(), dir: project.manifest.dir().into() };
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
                    let query = url.get_ref().split_once('?').filter(|_| sha256.is_none());
                    let query = query.map(|(_, query)| Digest::of(query.as_bytes()).short()[..6].to_owned());
                    files.remote.push(Remote {
                        url: project.url(url)?,
                        sha256,
                        facts: Facts { path: None, query },
                        place,
                    });
                }
                (None, Some(pattern)) => files.local.extend(local_files(project, pattern, sha256)?),
                _ => return Err(fault("a `[[file]]` needs either `url` or `path`")),
            }
        }
        // The query is no part of the path that is served, or of what the fetcher is asked for.
        let mut queries = HashMap::new();
        if let Some(twin) = files.remote.iter().find(|one| *queries.entry(&one.url).or_insert(&one.facts) != &one.facts)
        {
            return Err(Error::bad_input(format!("{} is named twice, with different queries", twin.url))
                .context(&twin.place)
                .hint("download one of them, and carry it by `path`"));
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
        let obtained = resolver
            .fetcher
            .obtain(&vec![Wanted::default(); unpinned.len()], |index| Ok((&unpinned[index].url).into()))?;
        for (remote, outcome) in unpinned.into_iter().zip(obtained) {
            match outcome {
                Ok(blob) => pinned.artifacts.push(remote.artifact(Checksum::Sha256(blob.sha256), Some(blob.size))?),
                Err(reason) => resolver.missing.push(Missing::new(&remote.url, [&remote.place], reason)),
            }
        }
        for Local { path, blob, place } in &self.local {
            let name = path.rsplit('/').next().unwrap_or(path);
            let artifact = Artifact::new(
                Purl::new("generic", &served_as(path), "", &[])?,
                name,
                Checksum::Sha256(blob.sha256),
                place,
            );
            pinned.artifacts.push((
                Artifact { size: Some(blob.size), ..artifact },
                Facts { path: Some(path.clone()), query: None },
            ));
        }
        Ok(pinned)
    }

    fn caches(&self, _artifact: &Artifact, facts: &Facts) -> Vec<PathBuf> {
        facts.path.iter().map(|path| self.dir.join(path)).collect()
    }

    /// Import has checked each file, and there is nothing to install.
    fn install_section(_project: &Project) -> Result<Vec<Install>> {
        Ok(Vec::new())
    }

    fn remedy(miss: &Miss) -> Option<Remedy> {
        let Some(path) = &miss.path else { return Remedy::file(miss.url.as_ref()?) };
        let address = path.strip_prefix("files/").filter(|address| !address.starts_with("local/"))?;
        Remedy::file(miss.url.as_ref().unwrap_or(&format!("https://{address}")))
    }

    fn render((): &(), artifacts: &[Fetched<'_, Facts>], site: &mut Site<'_>) -> Result<()> {
        for file in artifacts {
            match (&file.artifact.url, &file.facts.path) {
                (Some(url), _) => site.file_at(url, file)?,
                (None, path) => site.artifact(
                    &format!("files/{}", served_as(path.as_ref().unwrap_or(&file.artifact.name))),
                    BINARY,
                    file,
                )?,
            };
        }
        Ok(())
    }
}
